//! `memory.available` as the kubelet computes it, and memory pressure.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use forenode_proto::v1::{MemoryCheck, Sight};

use crate::{
    board::{Reading, Readings, Slot},
    host::HostRoot,
    node::Node,
    pressure, wire,
    worker::{self, Worker},
};

pub(super) const MEMINFO: &str = "/proc/meminfo";
const V1_USAGE: &str = "/sys/fs/cgroup/memory/memory.usage_in_bytes";
const V1_STAT: &str = "/sys/fs/cgroup/memory/memory.stat";
const V2_STAT: &str = "/sys/fs/cgroup/memory.stat";
/// Every cgroup has this file except the real root.
const V2_CURRENT: &str = "/sys/fs/cgroup/memory.current";

impl Reading for MemoryCheck {
    fn slot(readings: &mut Readings) -> &mut Slot<Self> {
        &mut readings.memory
    }

    fn unmeasured(sight: Sight) -> Self {
        Self { sight: Some(sight), ..Self::default() }
    }

    fn is_news(&self, previous: &Self) -> bool {
        wire::state(self.sight.as_ref()) != wire::state(previous.sight.as_ref())
    }
}

pub async fn run(node: Arc<Node>) {
    let mut worker = Worker::new("memory");
    let mut ticks = node.cadence.measurements();
    loop {
        ticks.tick().await;
        let host = node.host.clone();
        let reading = worker
            .call(move || measure(&host))
            .await
            .unwrap_or_else(|error| Err(anyhow!("{MEMINFO} or the root cgroup {error}")))
            .unwrap_or_else(|error| MemoryCheck::unmeasured(wire::cannot_tell(error)));
        node.board.post(reading, node.cadence.interval + worker::PATIENCE);
    }
}

fn measure(host: &HostRoot) -> anyhow::Result<MemoryCheck> {
    let meminfo = Counters::read(host, MEMINFO)?;
    let capacity_bytes = meminfo.bytes("MemTotal")?;
    anyhow::ensure!(capacity_bytes > 0, "{MEMINFO} says that MemTotal is 0");
    let (usage, inactive_file, source) = usage_and_inactive_file(host, &meminfo)?;
    let working_set = usage.saturating_sub(inactive_file);
    Ok(MemoryCheck {
        used_by: None,
        sight: Some(wire::measured()),
        capacity_bytes,
        available_bytes: capacity_bytes.saturating_sub(working_set),
        kernel_available_bytes: meminfo.bytes("MemAvailable").ok(),
        pressure: pressure::read(host, "memory"),
        source: source.into(),
    })
}

fn usage_and_inactive_file(
    host: &HostRoot,
    meminfo: &Counters,
) -> anyhow::Result<(u64, u64, &'static str)> {
    if host.exists(V2_STAT) && !host.exists(V2_CURRENT) {
        let stat = Counters::read(host, V2_STAT)?;
        return Ok((stat.sum(&["anon", "file"])?, stat.bytes("inactive_file")?, "cgroup v2"));
    }
    if host.exists(V1_USAGE) {
        let usage = host.read(V1_USAGE)?.trim().parse();
        let usage = usage.with_context(|| format!("{V1_USAGE} does not hold a number"))?;
        let inactive_file = Counters::read(host, V1_STAT)?.bytes("total_inactive_file")?;
        return Ok((usage, inactive_file, "cgroup v1"));
    }
    // A container's own cgroup would make any node look empty, but meminfo is the whole machine's.
    let usage = meminfo.sum(&["AnonPages", "Cached", "Buffers", "SwapCached"])?;
    let source = "an estimate from /proc/meminfo, as the root cgroup is not visible";
    Ok((usage, meminfo.bytes("Inactive(file)")?, source))
}

/// A file of `name bytes` or `Name: number kB` lines.
pub(super) struct Counters {
    path: &'static str,
    text: String,
}

impl Counters {
    pub fn new(path: &'static str, text: String) -> Self {
        Self { path, text }
    }

    pub fn read(host: &HostRoot, path: &'static str) -> anyhow::Result<Self> {
        Ok(Self::new(path, host.read(path)?))
    }

    pub fn bytes(&self, name: &str) -> anyhow::Result<u64> {
        let parse = |line: &str| {
            let mut words = line.strip_prefix(name)?.strip_prefix([':', ' '])?.split_whitespace();
            let number: u64 = words.next()?.parse().ok()?;
            number.checked_mul(if words.next() == Some("kB") { 1024 } else { 1 })
        };
        let found = self.text.lines().find_map(parse);
        found.with_context(|| format!("{} has no number for {name}", self.path))
    }

    pub fn sum(&self, names: &[&str]) -> anyhow::Result<u64> {
        names.iter().try_fold(0, |sum: u64, name| Ok(sum.saturating_add(self.bytes(name)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::Tree;

    const TOTALS: &str = "MemTotal: 1000 kB\nMemAvailable: 900 kB\nBuffers: 10 kB\n\
        Cached: 200 kB\nSwapCached: 0 kB\nInactive(file): 110 kB\nAnonPages: 300 kB\n";
    const ROOT_STAT: &str =
        "anon_thp 9\nanon 400000\nfile_mapped 9\nfile 300000\ninactive_file 100000\n";

    fn measure_with(files: &[(&str, &str)]) -> anyhow::Result<MemoryCheck> {
        let tree = Tree::with(files);
        tree.write(MEMINFO, TOTALS);
        measure(&tree.host())
    }

    #[test]
    fn cgroup_v2_counts_active_page_cache_as_used() {
        let memory = measure_with(&[(V2_STAT, ROOT_STAT)]).unwrap();
        assert_eq!(memory.available_bytes, 1_024_000 - 600_000);
        assert_eq!(memory.kernel_available_bytes, Some(900 * 1024));
        assert_eq!((memory.source.as_str(), memory.pressure), ("cgroup v2", None));
    }

    #[test]
    fn cgroup_v1_uses_the_totals_of_the_hierarchy() {
        let stat = "inactive_file 1\ntotal_inactive_file 200000\n";
        let memory = measure_with(&[(V1_USAGE, "900000\n"), (V1_STAT, stat)]).unwrap();
        assert_eq!(memory.available_bytes, 1_024_000 - 700_000);
    }

    #[test]
    fn a_containers_own_cgroup_is_not_taken_for_the_root() {
        let memory = measure_with(&[(V2_STAT, ROOT_STAT), (V2_CURRENT, "700000")]).unwrap();
        assert_eq!(memory.available_bytes, 600 * 1024);
        assert!(memory.source.contains("estimate"));
    }

    #[test]
    fn a_missing_counter_is_named_and_never_read_as_zero() {
        let error = measure_with(&[(V2_STAT, "anon 1\nfile 2\n")]).unwrap_err();
        assert_eq!(error.to_string(), format!("{V2_STAT} has no number for inactive_file"));
    }
}
