//! The latest reading of each check, and the snapshot made from them.

use std::time::Duration;

use forenode_proto::v1::{self, Sight, sight::State};
use tokio::{sync::watch, time::Instant};

use crate::{clock, wire};

/// Allows for a busy machine before a reading counts as stale.
const SLACK: Duration = Duration::from_secs(2);

/// A check's part of the snapshot.
pub trait Reading: Clone {
    fn slot(readings: &mut Readings) -> &mut Slot<Self>;

    /// What is reported when there is no measurement.
    fn unmeasured(sight: Sight) -> Self;

    /// What is reported in place of this reading once it is too old.
    fn gone_stale(&self, sight: Sight) -> Self {
        Self::unmeasured(sight)
    }

    /// Whether the collector should hear of this before the next regular snapshot.
    fn is_news(&self, previous: &Self) -> bool;
}

#[derive(Default)]
pub struct Slot<T>(Option<Posted<T>>);

struct Posted<T> {
    reading: T,
    at: Instant,
    next_within: Duration,
}

impl<T: Reading> Slot<T> {
    fn read_if(&self, has_kubelet: bool, now: Instant) -> T {
        if has_kubelet {
            self.read(now)
        } else {
            T::unmeasured(wire::not_applicable("this machine has no kubelet"))
        }
    }

    fn read(&self, now: Instant) -> T {
        let Some(posted) = &self.0 else {
            return T::unmeasured(wire::cannot_tell("the first measurement has not finished"));
        };
        let age = now.duration_since(posted.at);
        if age <= posted.next_within.saturating_add(SLACK) {
            return posted.reading.clone();
        }
        let reason = format!("the last measurement is {} s old", age.as_secs());
        posted.reading.gone_stale(wire::cannot_tell(reason))
    }
}

#[derive(Default)]
pub struct Readings {
    pub disk: Slot<v1::DiskCheck>,
    pub memory: Slot<v1::MemoryCheck>,
    pub kubelet: Slot<v1::KubeletCheck>,
    pub metadata: Slot<v1::MetadataCheck>,
    pub notices: Slot<v1::NoticeCheck>,
    pub bosh: Slot<v1::BoshCheck>,
    pub storage: Slot<v1::StorageCheck>,
    pub mounts: Slot<v1::MountCheck>,
    pub runtime: Slot<v1::RuntimeCheck>,
    pub certificates: Slot<v1::CertificateCheck>,
    pub kernel_log: Slot<v1::KernelLogCheck>,
    pub limits: Slot<v1::LimitCheck>,
    pub cpu: Slot<v1::CpuCheck>,
    pub top_pods: Slot<v1::TopPodsCheck>,
    thresholds: Option<v1::KubeletThresholds>,
    instance: Option<v1::CloudInstance>,
    instance_was_sought: bool,
}

impl Readings {
    fn are_complete(&self) -> bool {
        self.disk.0.is_some()
            && self.memory.0.is_some()
            && self.kubelet.0.is_some()
            && self.metadata.0.is_some()
            && self.notices.0.is_some()
            && self.bosh.0.is_some()
            && self.storage.0.is_some()
            && self.mounts.0.is_some()
            && self.runtime.0.is_some()
            && self.certificates.0.is_some()
            && self.kernel_log.0.is_some()
            && self.limits.0.is_some()
            && self.cpu.0.is_some()
            && self.top_pods.0.is_some()
            && self.thresholds.is_some()
            && self.instance_was_sought
    }
}

#[derive(Default)]
pub struct Board {
    readings: watch::Sender<Readings>,
    /// Changes whenever a snapshot is due. False while the first one is held back.
    due: watch::Sender<bool>,
}

impl Board {
    /// Posts a reading, with a promise of the next. If that is broken, the reading goes stale.
    pub fn post<T: Reading>(&self, reading: T, next_within: Duration) {
        let mut is_news = false;
        self.readings.send_modify(|readings| {
            let slot = T::slot(readings);
            is_news = slot.0.as_ref().is_none_or(|last| reading.is_news(&last.reading));
            slot.0 = Some(Posted { reading, at: Instant::now(), next_within });
        });
        if is_news {
            self.due.send_if_modified(|started| *started);
        }
    }

    /// Posts that a check will never apply to this machine.
    pub fn rule_out<T: Reading>(&self, reason: &str) {
        self.post(T::unmeasured(wire::not_applicable(reason)), Duration::MAX);
    }

    pub fn post_thresholds(&self, thresholds: v1::KubeletThresholds) {
        self.readings.send_modify(|readings| readings.thresholds = Some(thresholds));
    }

    /// The kubelet's thresholds, once they have been sought.
    pub fn thresholds(&self) -> Option<v1::KubeletThresholds> {
        self.readings.borrow().thresholds.clone()
    }

    pub fn post_instance(&self, instance: Option<v1::CloudInstance>) {
        self.readings.send_modify(|readings| {
            readings.instance = instance;
            readings.instance_was_sought = true;
        });
    }

    /// Waits until every check has posted, or `patience` runs out.
    pub async fn first_readings(&self, patience: Duration) {
        let mut readings = self.readings.subscribe();
        let _ = tokio::time::timeout(patience, readings.wait_for(Readings::are_complete)).await;
    }

    /// Waits until the check of `T` has posted.
    pub async fn first_reading<T>(&self, slot: impl Fn(&Readings) -> &Slot<T>) {
        let _ = self.readings.subscribe().wait_for(|readings| slot(readings).0.is_some()).await;
    }

    pub fn call_for_snapshot(&self) {
        self.due.send_replace(true);
    }

    pub fn snapshots_due(&self) -> watch::Receiver<bool> {
        self.due.subscribe()
    }

    pub fn snapshot(&self, agent: v1::AgentStatus, now: Instant) -> v1::Snapshot {
        let readings = self.readings.borrow();
        let kubelet = readings.kubelet.read(now);
        let has_kubelet = wire::state(kubelet.sight.as_ref()) != State::NotApplicable;
        v1::Snapshot {
            taken_at_unix_ms: clock::unix_ms(),
            uptime_ms: clock::uptime_ms(),
            agent: Some(v1::AgentStatus { resident_bytes: resident_bytes(), ..agent }),
            instance: readings.instance.clone(),
            thresholds: readings.thresholds.clone().filter(|_| has_kubelet),
            disk: Some(readings.disk.read(now)),
            memory: Some(readings.memory.read(now)),
            kubelet: Some(kubelet),
            metadata: Some(readings.metadata.read(now)),
            notices: Some(readings.notices.read(now)),
            bosh: Some(readings.bosh.read(now)),
            storage: Some(readings.storage.read(now)),
            mounts: Some(readings.mounts.read(now)),
            runtime: Some(readings.runtime.read_if(has_kubelet, now)),
            certificates: Some(readings.certificates.read_if(has_kubelet, now)),
            kernel_log: Some(readings.kernel_log.read(now)),
            limits: Some(readings.limits.read(now)),
            cpu: Some(readings.cpu.read(now)),
            top_pods: Some(readings.top_pods.read(now)),
        }
    }
}

/// The kernel answers this from counters, so it is safe to read on the runtime's thread.
fn resident_bytes() -> u64 {
    use procfs::{FromRead, process::StatM};
    StatM::from_file("/proc/self/statm").map_or(0, |pages| pages.resident * procfs::page_size())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory() -> v1::MemoryCheck {
        v1::MemoryCheck { sight: Some(wire::measured()), available_bytes: 7, ..Default::default() }
    }

    #[test]
    fn a_stale_reading_is_cannot_tell_and_loses_its_value() {
        let board = Board::default();
        board.post(memory(), Duration::from_secs(5));
        let after = |seconds| {
            let now = Instant::now() + Duration::from_secs(seconds);
            board.snapshot(v1::AgentStatus::default(), now).memory.unwrap()
        };
        assert_eq!(after(0), memory());
        let stale = after(60);
        assert_eq!((stale.sight.unwrap().state(), stale.available_bytes), (State::CannotTell, 0));
    }

    #[test]
    fn only_a_change_of_state_calls_for_an_extra_snapshot() {
        let board = Board::default();
        let mut due = board.snapshots_due();
        board.post(memory(), Duration::MAX);
        assert!(!due.has_changed().unwrap(), "the first snapshot is still held back");
        board.call_for_snapshot();
        due.mark_unchanged();
        board.post(v1::MemoryCheck { available_bytes: 8, ..memory() }, Duration::MAX);
        assert!(!due.has_changed().unwrap());
        board.post(v1::MemoryCheck::unmeasured(wire::cannot_tell("denied")), Duration::MAX);
        assert!(due.has_changed().unwrap());
    }

    #[test]
    fn a_machine_without_a_kubelet_has_no_thresholds() {
        let board = Board::default();
        board.post_thresholds(v1::KubeletThresholds::default());
        board.rule_out::<v1::KubeletCheck>("none here");
        assert_eq!(board.snapshot(v1::AgentStatus::default(), Instant::now()).thresholds, None);
    }
}
