//! The kubelet's health, restarts and thresholds.
//!
//! Three loops run side by side, so that a hung file never delays a health probe: one follows the
//! process, one its settings, and one calls healthz.

mod config;
mod discovery;
mod files;
mod flags;
mod healthz;
mod history;
mod listener;
pub mod process;
mod threshold;

use std::{path::PathBuf, sync::Arc, time::Duration};

use forenode_proto::v1::{KubeletCheck, Platform, Sight, kubelet_check::Outcome};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

pub use self::files::Loaded;
use self::{
    discovery::{Discovered, Presence},
    flags::Flags,
    history::History,
    process::{Process, ProcessWatch},
};
use crate::{
    board::{Reading, Readings, Slot},
    clock,
    host::HostRoot,
    node::Node,
    processes::Restarts,
    wire,
    worker::Worker,
};

/// A call that overruns its timeout by this much shows that the agent itself was stalled.
const OWN_STALL: Duration = Duration::from_secs(1);

impl Reading for KubeletCheck {
    fn slot(readings: &mut Readings) -> &mut Slot<Self> {
        &mut readings.kubelet
    }

    fn unmeasured(sight: Sight) -> Self {
        Self { sight: Some(sight), ..Self::default() }
    }

    /// Every failed probe is news, because the collector acts on how long a failure has lasted.
    fn is_news(&self, previous: &Self) -> bool {
        !matches!(self.outcome(), Outcome::Ok | Outcome::Unspecified)
            || self.outcome != previous.outcome
            || wire::state(self.sight.as_ref()) != wire::state(previous.sight.as_ref())
    }
}

/// Where the kubelet's directory is when nothing names it.
pub fn usual_dirs(platform: Platform) -> Vec<PathBuf> {
    let bosh = (platform == Platform::Tkgi).then_some("/var/vcap/data/kubelet");
    bosh.into_iter().chain(["/var/lib/kubelet"]).map(PathBuf::from).collect()
}

/// Reads the kubelet's files once, before the platform is known: TKGi's places hold the others'.
pub fn load_settings(
    host: &HostRoot,
    flags: &Flags,
    named_dir: Option<PathBuf>,
) -> anyhow::Result<Loaded> {
    let dirs = named_dir.map_or_else(|| usual_dirs(Platform::Tkgi), |dir| vec![dir]);
    files::load(host, &files::candidates(flags, &dirs), flags.config_dir.as_deref())
}

pub async fn run(node: Arc<Node>, processes: ProcessWatch) {
    let restarts = watch::Sender::new(Restarts::default());
    let (found, discovered) = watch::channel(None);
    let trouble = Notify::new();
    tokio::join!(
        discovery::follow(&node, processes.subscribe(), restarts.subscribe(), found),
        probe_health(&node, processes.subscribe(), &restarts, &trouble, discovered),
        processes.follow(&node, &restarts, &trouble),
    );
}

async fn probe_health(
    node: &Node,
    process: watch::Receiver<Option<Process>>,
    restarts: &watch::Sender<Restarts>,
    trouble: &Notify,
    mut discovered: watch::Receiver<Option<Discovered>>,
) {
    let configured = node.options.kubelet_healthz.as_ref().map(ToString::to_string);
    if configured.is_none() {
        let _ = discovered.changed().await;
    }
    let mut history = History::default();
    let mut caller = healthz::Caller::new(node.http.clone());
    let mut sockets = Worker::new("kubelet-port");
    loop {
        let found = discovered.borrow().clone().unwrap_or_default();
        let started = Instant::now();
        let url = configured.clone().or(found.healthz_url);
        let mut answer = match &url {
            Some(url) => caller.call(url).await,
            None => Err("the kubelet's healthz port is turned off".into()),
        };
        let ended = Instant::now();
        if !caller.is_steady() {
            trouble.notify_one();
        }
        if ended - started > healthz::TIMEOUT + OWN_STALL {
            continue;
        }
        let refused = answer.as_ref().is_ok_and(|answer| answer.outcome == Outcome::Refused);
        if let Some(url) = url.clone().filter(|_| refused && !history.has_answered()) {
            let host = node.host.clone();
            if matches!(sockets.call(move || listener::is_on_host(&host, &url)).await, Ok(true)) {
                answer = Err(listener::UNREACHABLE.into());
            }
        }
        let timed_out = answer.as_ref().is_ok_and(|answer| answer.outcome == Outcome::TimedOut);
        let (mut reading, came_back) = history.record(answer, started, ended);
        let sees_process = process.borrow().is_some();
        if came_back && !sees_process {
            restarts.send_modify(|restarts| restarts.record(clock::uptime_ms()));
        }
        reading.restarts_uptime_ms = restarts.borrow().recent(clock::uptime_ms());
        reading.healthz_url = wire::text(url.unwrap_or_default());

        let is_expected = configured.is_some() || node.platform() != Platform::Generic;
        let mut period = node.cadence.kubelet_probe();
        if !(is_expected || sees_process || history.has_answered())
            && let Some(sight) = sight_without_kubelet(&found.files)
        {
            reading = KubeletCheck::unmeasured(sight);
            period = node.cadence.slow();
        } else if timed_out {
            period = Duration::ZERO;
        }
        node.board.post(reading, period + healthz::TIMEOUT);
        sleep_until(node.cadence.next(period, started)).await;
    }
}

/// For a machine whose files are the only sign left that it should have a kubelet.
fn sight_without_kubelet(files: &Presence) -> Option<Sight> {
    match files {
        Presence::Found => None,
        Presence::Absent => Some(wire::not_applicable("no kubelet was found on this machine")),
        Presence::Unknown(reason) => Some(wire::cannot_tell(reason)),
    }
}
