//! Forenode's headroom beside the kubelet's own statistics, as memory and disk run out.

use std::{
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::Value;

use super::tenant::{HOARD, Tenant};
use crate::harness::{
    Watch,
    lab::{self, VM},
};

const STEPS: u64 = 14;
const MIB: u64 = 1 << 20;
/// In hundredths of a percent of capacity.
const LARGEST_GAP: u64 = 200;
/// The agent's default, and a little for the snapshot to arrive.
const TWO_INTERVALS: Duration = Duration::from_secs(12);
const RESOURCES: [&str; 3] = ["machine", "kubepods", "nodefs"];

#[derive(Clone, Copy, Debug)]
struct Headroom {
    capacity: u64,
    available: u64,
}

#[track_caller]
fn number(value: &Value, field: &str) -> u64 {
    value[field].as_u64().unwrap_or_else(|| panic!("no {field} in {value}"))
}

/// The kubelet serves what it last measured, so this waits for figures from after `since`.
fn by_kubelet(since: Timestamp) -> [Headroom; 3] {
    let read = || {
        let text = lab::run(&format!("kubectl get --raw /api/v1/nodes/{VM}/proxy/stats/summary"));
        let node = serde_json::from_str::<Value>(&text).expect("JSON")["node"].take();
        let mut groups = node["systemContainers"].as_array().into_iter().flatten();
        let pods = groups.find(|it| it["name"] == "pods").unwrap_or(&Value::Null);
        [node["memory"].clone(), pods["memory"].clone(), node["fs"].clone()]
    };
    let is_fresh = |it: &Value| {
        serde_json::from_value::<Timestamp>(it["time"].clone()).is_ok_and(|time| time > since)
    };
    lab::until("fresh statistics", read, |all| all.iter().all(is_fresh)).map(|it| {
        let available = number(&it, "availableBytes");
        let capacity = it["capacityBytes"].as_u64();
        let capacity = capacity.unwrap_or_else(|| available + number(&it, "workingSetBytes"));
        Headroom { capacity, available }
    })
}

fn by_forenode(watch: &Watch) -> [Headroom; 3] {
    let node = watch.node(VM);
    let memory = &node["memory"]["measured"];
    let mut gauges = node["gauges"].as_array().into_iter().flatten();
    let disk = gauges.find(|it| it["resource"] == "disk").expect("the one writable disk");
    [&memory["bytes"], &memory["pods"], disk]
        .map(|it| Headroom { capacity: number(it, "capacity"), available: number(it, "available") })
}

fn percent(hundredths: u64) -> String {
    format!("{}.{:02}%", hundredths / 100, hundredths % 100)
}

/// The two measure at different moments, so the leak and the fill pause at each point.
#[test]
#[ignore = "needs the VM of tests/cluster/run --vm"]
fn headroom_agrees_with_the_kubelet_through_a_leak_and_a_fill() {
    let watch = Watch::begin();
    watch.allow(VM, &["memory-filling", "memory-low", "disk-filling", "disk-low"]);
    let pod = Tenant::start("stepper", &format!("mkfifo /data/leak; exec {HOARD} <>/data/leak"));
    let [machine, pods, disk] = by_kubelet(Timestamp::now());
    // Each ends a little short of the kubelet's line.
    let leak_mib = (machine.available.min(pods.available) / MIB - 160) / STEPS;
    let fill_mib = (disk.available - disk.capacity * 12 / 100) / MIB / STEPS;

    let mut worst = [0; 3];
    for step in 0..=STEPS {
        if step > 0 {
            pod.exec(&format!(
                "dd if=/dev/zero bs=1M count={leak_mib} of=/data/leak; \
                 dd if=/dev/zero bs=1M count={fill_mib} of=/data/{step} conv=fsync"
            ));
        }
        thread::sleep(Duration::from_secs(2));
        let paused = Instant::now();
        let theirs = by_kubelet(Timestamp::now());
        lab::sleep_until(paused + TWO_INTERVALS);
        let ours = by_forenode(&watch);
        let mut row = Vec::new();
        for (index, (ours, theirs)) in ours.into_iter().zip(theirs).enumerate() {
            assert!(ours.capacity.abs_diff(theirs.capacity) < MIB, "{ours:?} against {theirs:?}");
            let gap =
                (ours.available.abs_diff(theirs.available) * 10_000).div_ceil(theirs.capacity);
            worst[index] = worst[index].max(gap);
            let (ours, theirs) = (ours.available / MIB, theirs.available / MIB);
            row.push(format!("{} {ours} against {theirs} MiB", RESOURCES[index]));
        }
        watch.log(&row.join(", "));
    }
    for (resource, gap) in RESOURCES.into_iter().zip(worst) {
        watch.log(&format!("{resource}: at most {} apart at {} points", percent(gap), STEPS + 1));
    }
    assert!(worst.iter().all(|&gap| gap <= LARGEST_GAP));
    drop(pod);
    watch.end();
}
