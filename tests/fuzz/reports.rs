//! What must hold of the collector, whatever an agent sends. A panic would end it, for every node.

use forenode::{
    config::RuleSettings,
    fleet::{Fleet, Node, Saved},
    report::decode,
    store::Batch,
};
use forenode_proto::v1::{ReportRequest, report_request::Body};
use jiff::{SignedDuration, Timestamp};
use prost::Message;

/// Takes messages, each after its length, until one is refused. They are judged, shown and stored.
/// Returns how many were taken.
pub fn judge(mut stream: &[u8]) -> usize {
    let mut now = Timestamp::constant(1_800_000_000, 0);
    let cluster = "shop".parse().expect("a cluster's name");
    let mut fleet = Fleet::new(cluster, RuleSettings::default(), Saved::default(), now);
    let (mut session, mut taken) = (None, 0);
    while let Ok(ReportRequest { body: Some(body) }) =
        ReportRequest::decode_length_delimited(&mut stream)
    {
        now += SignedDuration::from_secs(5);
        let outcome = match (body, &session) {
            (Body::Hello(hello), _) => {
                session = decode::identity(&hello).ok().and_then(|it| fleet.open(it, now).ok());
                session.is_some().then_some(Ok(()))
            }
            (Body::Snapshot(wire), Some(session)) => {
                decode::snapshot(&wire).ok().map(|it| fleet.snapshot(session, it, now))
            }
            (Body::Event(wire), Some(session)) => {
                decode::event(&wire).ok().flatten().map(|it| fleet.event(session, it, now))
            }
            (_, None) => None,
        };
        if outcome != Some(Ok(())) {
            break;
        }
        taken += 1;
        fleet.tick(now);
    }
    let view = fleet.view(now);
    for finding in view.nodes.iter().flat_map(|node| &node.findings) {
        let mut texts = finding.evidence.iter().chain([&finding.summary]);
        assert!(!texts.any(|text| text.contains(char::is_control)), "{finding:?}");
    }
    serde_json::to_string(&view).expect("a view that can be served");
    fleet.save_all(now);
    let changes = fleet.take_changes();
    for node in changes.nodes.values().flatten() {
        let stored = serde_json::to_string(node).expect("a node that can be stored");
        serde_json::from_str::<Node>(&stored).expect("a node that the next start can read");
    }
    drop(Batch::new(changes));
    taken
}
