//! The time and size of the status page, while a whole cluster reports.

use std::{
    thread,
    time::{Duration, Instant},
};

use forenode_tests::{
    collector::Config,
    crowd::{Crowd, Trouble},
};

use crate::report;

const TIME_TARGET: Duration = Duration::from_millis(500);
const SIZE_TARGET_KIB: usize = 500;
/// Spreads the requests over the agents' cycle and the collector's own timers.
const APART: Duration = Duration::from_millis(50);

/// Prints the figures, and returns whether they meet their targets.
pub fn run(full: bool) -> bool {
    let (nodes, requests) = if full { (5000, 50) } else { (300, 5) };
    let crowd = Crowd::start(nodes, 1, Config::defaults(), &[]);
    crowd.await_settled();
    println!("pages              {nodes} nodes, each reporting every 5 s");
    let name = &crowd.plan.with(Trouble::DiskFillingFast).name;
    let pages = [
        ("  first", "/".to_owned()),
        ("  filtered", "/?pool=default-pool&health=critical&q=gke".to_owned()),
        ("  one node", format!("/nodes/{name}")),
    ];
    let mut met = true;
    for (page, path) in pages {
        let time = |_| {
            thread::sleep(APART);
            let start = Instant::now();
            let reply = crowd.collector.get(&path);
            let time = start.elapsed();
            assert!(reply.status == 200 && reply.body.contains(name), "{reply:?}");
            (time, reply.body.len())
        };
        let (mut times, sizes): (Vec<_>, Vec<_>) = (0..requests).map(time).unzip();
        times.sort();
        let (p50, max) = (times[requests / 2], times[requests - 1]);
        let kib = sizes.into_iter().max().unwrap_or_default().div_ceil(1024);
        let figures = format!("n={requests} p50={p50:.1?} max={max:.1?} size={kib} KiB");
        let (target, is_quick) = if cfg!(debug_assertions) {
            (format!("<= {SIZE_TARGET_KIB} KiB"), true)
        } else {
            (format!("p50 <= {TIME_TARGET:?}, {SIZE_TARGET_KIB} KiB"), p50 <= TIME_TARGET)
        };
        met &= report(page, &figures, &target, is_quick && kib <= SIZE_TARGET_KIB);
    }
    met
}
