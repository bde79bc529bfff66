//! One agent's stream, from its Hello to its end.

use std::{
    collections::VecDeque,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use forenode_proto::{
    limits,
    v1::{Ack, ReportRequest, ReportResponse, Welcome, report_request, report_response},
};
use tokio::{
    sync::mpsc,
    time::{self, Instant},
};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, Status, Streaming};

use super::{Intake, pace::Pace};
use crate::{
    fleet::{Refusal, Session},
    hub::Hub,
    journal::Ticket,
    metrics::ReportKind,
    reload::LiveConfig,
    report::{Identity, decode},
    trust::{self, Credentials, Denial},
};

const HELLO_WITHIN: Duration = Duration::from_secs(10);
const REPLY_WITHIN: Duration = Duration::from_secs(10);
const SHORTEST_IDLE_LIMIT: Duration = Duration::from_mins(1);

type Replies = mpsc::Sender<Result<ReportResponse, Status>>;

pub(super) async fn run(
    intake: Arc<Intake>,
    request: Request<Streaming<ReportRequest>>,
    replies: Replies,
    stop: CancellationToken,
) {
    let Intake { hub, config, refusals } = &*intake;
    let peer = request.remote_addr().unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into());
    let credentials = credentials(&request, peer);
    let mut stream = Stream { hub, inbound: request.into_inner(), replies: &replies };
    let mut node = None;
    let conversation = async {
        hub.trust.agents.screen(&credentials)?;
        let identity = stream.hello().await?;
        node = Some(identity.node.to_string());
        // Boxed, so that the stream does not carry a review's memory for all its hours.
        let admission = Box::pin(hub.trust.agents.admit(&identity.node, credentials)).await;
        if let Err(Denial::TryAgain(why)) = &admission {
            refusals.note("postponed", peer, node.as_deref(), why);
        }
        let mut admission = admission?;
        let pass = admission.pass.take().unwrap_or_default();
        tokio::select! {
            outcome = stream.listen(identity, pass, config.clone()) => outcome,
            denial = admission.end() => Err(denial.into()),
        }
    };
    let outcome = stop.run_until_cancelled(conversation).await;
    let Err(status) =
        outcome.unwrap_or_else(|| Err(Status::unavailable("the collector is stopping")))
    else {
        return;
    };
    if hub.counters.count_refusal(status.code()) {
        refusals.note(status.code().description(), peer, node.as_deref(), status.message());
    } else {
        tracing::debug!(node, %peer, reason = status.message(), "a stream ended");
    }
    let _ = time::timeout(REPLY_WITHIN, replies.send(Err(status))).await;
}

fn credentials<T>(request: &Request<T>, peer: SocketAddr) -> Credentials {
    let text = |key| request.metadata().get(key)?.to_str().ok();
    Credentials {
        peer: peer.ip(),
        token: text("authorization").and_then(trust::bearer).map(String::from),
        pass: text("forenode-pass").map(String::from),
        chain: request.peer_certs(),
    }
}

struct Stream<'a> {
    hub: &'a Hub,
    inbound: Streaming<ReportRequest>,
    replies: &'a Replies,
}

/// Tells the fleet when the stream ends, however it ends.
struct OpenSession<'a> {
    hub: &'a Hub,
    session: Session,
}

impl Drop for OpenSession<'_> {
    fn drop(&mut self) {
        self.hub.update(|fleet, _| fleet.close(&self.session));
    }
}

impl Stream<'_> {
    async fn hello(&mut self) -> Result<Identity, Status> {
        match self.next(Instant::now() + HELLO_WITHIN).await? {
            Some(ReportRequest { body: Some(report_request::Body::Hello(hello)) }) => {
                Ok(decode::identity(&hello)?)
            }
            _ => Err(Status::invalid_argument("a stream must open with a hello")),
        }
    }

    async fn listen(
        &mut self,
        identity: Identity,
        pass: String,
        mut config: LiveConfig,
    ) -> Result<(), Status> {
        let (hub, replies) = (self.hub, self.replies);
        let idle_limit = SHORTEST_IDLE_LIMIT.max(identity.interval.unsigned_abs() * 5);
        let (session, _) = hub.update(|fleet, now| fleet.open(identity, now));
        let open = OpenSession { hub, session: session? };
        self.welcome(&mut config, pass).await?;

        let mut uncommitted: VecDeque<(Ticket, u64)> = VecDeque::new();
        let mut pace = Pace::new(Instant::now());
        let mut heard_at = Instant::now();
        let mut agent_is_done = false;
        while !(agent_is_done && uncommitted.is_empty()) {
            let awaited = uncommitted.front().copied();
            let has_room = uncommitted.len() <= 2 * limits::SPOOLED_EVENTS;
            let (ticket, sequence) = awaited.unwrap_or_default();
            tokio::select! {
                () = hub.journal.committed(ticket), if awaited.is_some() => {
                    uncommitted.pop_front();
                    self.reply(report_response::Body::Ack(Ack { sequence })).await?;
                }
                message = self.next(heard_at + idle_limit), if has_room && !agent_is_done => {
                    match message? {
                        Some(message) => uncommitted.extend(take(hub, &open.session, message)?),
                        None => agent_is_done = true,
                    }
                    heard_at = Instant::now();
                    let wait = pace.count(heard_at);
                    if !wait.is_zero() {
                        time::sleep(wait).await;
                    }
                }
                Ok(()) = config.changed() => self.welcome(&mut config, String::new()).await?,
                () = replies.closed() => break,
            }
        }
        Ok(())
    }

    /// It is sent again after each reload, since it carries the patterns for the kernel's log.
    async fn welcome(&mut self, config: &mut LiveConfig, pass: String) -> Result<(), Status> {
        let log_patterns = config.borrow_and_update().rules.kernel_log.patterns_for_agents();
        let cluster_name = self.hub.read(|fleet, _| fleet.cluster().to_string());
        let welcome = Welcome { cluster_name, pass, log_patterns };
        self.reply(report_response::Body::Welcome(welcome)).await
    }

    async fn next(&mut self, deadline: Instant) -> Result<Option<ReportRequest>, Status> {
        let next = time::timeout_at(deadline, self.inbound.message()).await;
        next.map_err(|_| Status::deadline_exceeded("the stream has been idle for too long"))?
            .map_err(
                // That is how tonic reports bytes that are not a protobuf message: the sender's fault.
                |status| match status.code() {
                    Code::Internal if status.message().starts_with("failed to decode") => {
                        Status::invalid_argument(status.message())
                    }
                    _ => status,
                },
            )
    }

    async fn reply(&mut self, body: report_response::Body) -> Result<(), Status> {
        let sent = self.replies.send_timeout(Ok(ReportResponse { body: Some(body) }), REPLY_WITHIN);
        sent.await.map_err(|_| Status::cancelled("the agent does not read its replies"))
    }
}

/// Hands a message to the fleet. For an event, returns the commit to wait for and what to acknowledge.
fn take(
    hub: &Hub,
    session: &Session,
    message: ReportRequest,
) -> Result<Option<(Ticket, u64)>, Status> {
    match message.body {
        Some(report_request::Body::Snapshot(wire)) => {
            let snapshot = decode::snapshot(&wire)?;
            hub.update(|fleet, now| fleet.snapshot(session, snapshot, now)).0?;
            hub.counters.count_report(ReportKind::Snapshot);
            Ok(None)
        }
        Some(report_request::Body::Event(wire)) => {
            let event = decode::event(&wire)?;
            let (outcome, ticket) = hub.update(|fleet, now| {
                event.map_or(Ok(()), |event| fleet.event(session, event, now))
            });
            outcome?;
            hub.counters.count_report(ReportKind::Event);
            Ok(Some((ticket, wire.sequence)))
        }
        Some(report_request::Body::Hello(_)) => {
            Err(Status::invalid_argument("a stream has one hello"))
        }
        None => Ok(None),
    }
}

impl From<decode::Malformed> for Status {
    fn from(error: decode::Malformed) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

impl From<Denial> for Status {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Unauthenticated(why) => Self::unauthenticated(why),
            Denial::Forbidden(why) => Self::permission_denied(why),
            Denial::TryAgain(why) => Self::unavailable(why),
        }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full => Self::resource_exhausted(refusal.to_string()),
            Refusal::Superseded => Self::aborted(refusal.to_string()),
        }
    }
}
