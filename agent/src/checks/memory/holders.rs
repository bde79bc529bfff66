//! Reads what each pod holds whenever the node's memory has moved, and reports who keeps growing.

use forenode_proto::v1::{MemoryRise, MemoryUse};
use tokio::time::Instant;

use super::meter::Measurement;
use crate::{
    cgroups::{Cgroup, PodCgroup},
    growth::{Growth, Holder},
    worker::Worker,
};

pub struct Holders {
    reads_pods: bool,
    began: Instant,
    /// It stays out of the worker, so that a call that hangs loses no history.
    growth: Growth,
    rises: Vec<MemoryRise>,
    worker: Worker<Vec<(String, u64)>>,
    limits: Worker<Vec<MemoryRise>>,
}

impl Holders {
    pub fn new(reads_pods: bool) -> Self {
        Self {
            reads_pods,
            began: Instant::now(),
            growth: Growth::default(),
            rises: Vec::new(),
            worker: Worker::new("pod-memory"),
            limits: Worker::new("pod-limits"),
        }
    }

    pub fn with_rises(&self, used_by: MemoryUse) -> MemoryUse {
        MemoryUse { rises: self.rises.clone(), ..used_by }
    }

    pub async fn follow(&mut self, measured: &Measurement, all: Option<&Cgroup>, now: Instant) {
        let (at, level) = (now.saturating_duration_since(self.began), measured.level());
        if !self.growth.is_due(at, level) {
            return;
        }
        let all = all.filter(|_| self.reads_pods).cloned();
        let Some(pods) = self.read_pods(all.clone()).await else { return self.rises.clear() };
        let others = [
            (Holder::Processes, measured.used_by.processes_bytes),
            (Holder::Kernel, measured.used_by.kernel_bytes),
        ];
        let pods = pods.into_iter().map(|(uid, held)| (Holder::Pod(uid), held));
        self.rises = self.growth.record(at, level, pods.chain(others));
        if let Some(all) = all.filter(|_| self.rises.iter().any(|it| !it.pod_uid.is_empty())) {
            let rises = std::mem::take(&mut self.rises);
            self.rises = self.limits.call(move || with_room(&all, rises)).await.unwrap_or_default();
        }
    }

    async fn read_pods(&mut self, all: Option<Cgroup>) -> Option<Vec<(String, u64)>> {
        let Some(all) = all else { return Some(Vec::new()) };
        let held = |PodCgroup { uid, cgroup }| Some((uid, cgroup.memory().ok()?.held));
        self.worker.call(move || all.pods().into_iter().filter_map(held).collect()).await.ok()
    }
}

/// The call can block.
fn with_room(all: &Cgroup, mut rises: Vec<MemoryRise>) -> Vec<MemoryRise> {
    for PodCgroup { uid, cgroup } in all.pods() {
        if let Some(rise) = rises.iter_mut().find(|rise| rise.pod_uid == uid) {
            rise.room_bytes = room(&cgroup, rise);
        }
    }
    rises
}

/// A pod's cgroup has a limit only if all its containers have. So the limits of those that are
/// large enough to be behind the rise count too, unless one of them has none.
fn room(pod: &Cgroup, rise: &MemoryRise) -> Option<u64> {
    let under_limit =
        |cgroup: &Cgroup, held| Some(cgroup.memory_limit().ok()??.saturating_sub(held));
    let containers = pod.children().filter_map(|(_, it)| Some((it.memory().ok()?.held, it)));
    let suspects = containers.filter(|(held, _)| *held >= rise.grown_bytes / 2);
    let rooms: Option<Vec<_>> = suspects.map(|(held, it)| under_limit(&it, held)).collect();
    let in_containers = rooms.and_then(|rooms| rooms.into_iter().max());
    in_containers.into_iter().chain(under_limit(pod, rise.held_bytes)).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cgroups::{self, Controller},
        fixtures::Tree,
    };

    /// The room of a pod that has grown by 400 of its 1000 bytes.
    fn room_of(pod_limit: &str, containers: &[(u64, &str)]) -> Option<u64> {
        let tree = Tree::with(&[("/sys/fs/cgroup/cgroup.controllers", "memory\n")]);
        let write = |cgroup: &str, held: u64, limit: &str| {
            let path = |file| format!("/sys/fs/cgroup/kubepods/poda/{cgroup}/memory.{file}");
            tree.write(&path("current"), &(held + 50).to_string());
            tree.write(&path("stat"), "inactive_file 20\nactive_file 30\n");
            tree.write(&path("max"), limit);
        };
        write(".", 1000, pod_limit);
        for (number, &(held, limit)) in containers.iter().enumerate() {
            write(&format!("c{number}"), held, limit);
        }
        let all = cgroups::kubepods(&tree.host(), Controller::Memory).unwrap().unwrap();
        let (pod_uid, held_bytes, grown_bytes) = ("a".to_owned(), 1000, 400);
        let rise = MemoryRise { pod_uid, held_bytes, grown_bytes, ..MemoryRise::default() };
        with_room(&all, vec![rise])[0].room_bytes
    }

    #[test]
    fn a_pods_room_ends_at_the_limit_of_the_container_that_grows() {
        assert_eq!(room_of("max", &[(1000, "max")]), None);
        assert_eq!(room_of("1500", &[]), Some(500));
        assert_eq!(room_of("max", &[(990, "1100"), (10, "max")]), Some(110));
        assert_eq!(room_of("9000", &[(990, "1100"), (10, "7900")]), Some(110));
        assert_eq!(room_of("max", &[(550, "600"), (450, "max")]), None);
    }
}
