//! The crowd's agents: a real report stream for each member.

use std::time::Duration;

use forenode_proto::v1::{
    ReportRequest, report_request::Body, report_service_client::ReportServiceClient,
};
use jiff::{SignedDuration, Timestamp};
use tokio::{
    runtime::{Builder, Runtime},
    sync::mpsc,
    time::{self, MissedTickBehavior},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, Endpoint};

use super::{Member, Plan, member::has_come};

/// As the real agent's default.
const INTERVAL: Duration = Duration::from_secs(5);
/// The most that the collector takes. Sharing keeps 5,000 agents within 1,024 descriptors.
const STREAMS_PER_CONNECTION: usize = 16;
/// The agents start one after another, so that their reports do not come in waves.
const START_APART: Duration = Duration::from_millis(1);

/// They report until this is dropped.
pub(super) struct Agents {
    _runtime: Runtime,
}

impl Agents {
    pub fn start(plan: &Plan, collector_url: &str) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("a runtime");
        let endpoint = Endpoint::from_shared(collector_url.to_owned()).expect("a URL");
        let _entered = runtime.enter();
        let mut delay = Duration::ZERO;
        for members in plan.members.chunks(STREAMS_PER_CONNECTION) {
            let channel = endpoint.connect_lazy();
            for member in members {
                delay += START_APART;
                runtime.spawn(keep_reporting(member.clone(), channel.clone(), delay));
            }
        }
        Self { _runtime: runtime }
    }
}

async fn keep_reporting(member: Member, channel: Channel, delay: Duration) {
    let until_boot = member.booted_at.duration_since(Timestamp::now());
    time::sleep(until_boot.max(SignedDuration::ZERO).unsigned_abs() + delay).await;
    while !has_come(member.silent_from, Timestamp::now()) {
        report(&member, channel.clone()).await;
        time::sleep(INTERVAL).await;
    }
}

/// One stream, until either side ends it.
async fn report(member: &Member, channel: Channel) -> Option<()> {
    let (requests, outbound) = mpsc::channel(1);
    let send = |body| requests.send(ReportRequest { body: Some(body) });
    send(Body::Hello(member.hello(INTERVAL.try_into().ok()?))).await.ok()?;
    let mut client = ReportServiceClient::new(channel);
    let _replies = client.report(ReceiverStream::new(outbound)).await.ok()?;
    let mut ticks = time::interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        send(Body::Snapshot(member.snapshot(Timestamp::now())?)).await.ok()?;
    }
}
