//! Feeds the fleet with what the API server says of itself, Nodes, Leases and Pods.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time;

use super::{
    NodeObject, PodName, PodNames, PodObject, Selector, describe,
    drains::Stock,
    local_failures,
    watch::{Update, follow},
};
use crate::{
    drain::{Kind, Trimmed},
    fleet::Feed,
    hub::Hub,
    report::NodeName,
};

const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBE_WITHIN: Duration = Duration::from_secs(4);
const COMPARE_PODS_EVERY: Duration = Duration::from_secs(5);
/// Well within a Lease's life, so that a dead connection is never taken for dead kubelets.
const RENEW_LEASE_WATCH: Duration = Duration::from_secs(15);
const RENEW_NODE_WATCH: Duration = Duration::from_secs(30);
const RENEW_POD_WATCH: Duration = Duration::from_mins(2);
const USUAL_LEASE_SECONDS: i32 = 40;

pub(super) fn report(hub: &Hub, feed: Feed, state: Result<(), String>) {
    let changed = hub.update(|fleet, now| fleet.feed_state(feed, state.clone(), now)).0;
    match state {
        Ok(()) if changed => tracing::info!("{feed} is working"),
        Err(reason) if changed => tracing::warn!("{feed} is failing: {reason}"),
        _ => {}
    }
}

/// A watch on a frozen server waits in silence, so the server is asked whether it is there.
pub(super) async fn probe_api(hub: &Hub, client: &Client) {
    loop {
        // Unlike /readyz, this does not fail while one server of several shuts down in good order.
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static("/livez");
        let state = match time::timeout(PROBE_WITHIN, client.request_text(request)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(kube::Error::Api(refusal))) if refusal.code < 500 => Ok(()),
            Ok(Err(error)) => Err(describe(&error)),
            Err(_) => Err(format!("no answer in {} s", PROBE_WITHIN.as_secs())),
        };
        report(hub, Feed::Api, state);
        time::sleep(PROBE_EVERY).await;
    }
}

pub(super) async fn nodes(hub: &Hub, client: &Client, agents: &Selector, stock: &Stock) {
    let tell = |update: Update<NodeObject>| match update {
        Update::Listed(nodes) => _ = hub.update(|fleet, now| fleet.list_nodes(nodes, now)),
        Update::Applied(node) => _ = hub.update(|fleet, now| fleet.apply_node(node, now)),
        Update::Deleted(node) => _ = hub.update(|fleet, now| fleet.delete_node(&node.name, now)),
        Update::Current => report(hub, Feed::Nodes, Ok(())),
        Update::Broken(reason) => report(hub, Feed::Nodes, Err(reason)),
    };
    let api = Api::<Node>::all(client.clone());
    let trim = |node: Node| Some((NodeObject::new(node.clone(), agents)?, Trimmed::from(node).0));
    follow(api, RENEW_NODE_WATCH, trim, |update| tell(stock.take_share(Kind::Node, update))).await;
}

pub(super) async fn leases(hub: &Hub, client: &Client) {
    let trim = |lease: Lease| {
        let seconds = lease.spec?.lease_duration_seconds.unwrap_or(USUAL_LEASE_SECONDS);
        let node: NodeName = lease.metadata.name?.parse().ok()?;
        Some((node, SignedDuration::from_secs(seconds.into())))
    };
    let tell = |update: Update<(NodeName, SignedDuration)>| match update {
        Update::Listed(leases) => _ = hub.update(|fleet, _| fleet.list_leases(leases)),
        Update::Applied((node, life)) => _ = hub.update(|it, now| it.renew_lease(node, life, now)),
        Update::Deleted((node, _)) => _ = hub.update(|fleet, _| fleet.delete_lease(&node)),
        Update::Current => report(hub, Feed::Leases, Ok(())),
        Update::Broken(reason) => report(hub, Feed::Leases, Err(reason)),
    };
    let api = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    follow(api, RENEW_LEASE_WATCH, trim, tell).await;
}

/// A pod's uid, how it is, and its node and name.
type SeenPod = (String, Option<PodObject>, Option<(NodeName, PodName)>);

struct KnownPod {
    object: Option<PodObject>,
    /// Whether the fleet has its name, which like its node never changes.
    is_named: bool,
}

/// Pods are many and change often, so they stay outside the fleet. That gets only the conclusion,
/// and each pod's name, once.
pub(super) async fn pods(hub: &Hub, client: &Client, stock: &Stock) {
    let pods = Mutex::new(HashMap::<String, KnownPod>::new());
    let compare = || {
        let objects = pods.lock();
        let failures =
            local_failures(objects.values().filter_map(|it| it.object.as_ref()), Timestamp::now());
        hub.update(|fleet, _| fleet.set_local_failures(failures));
    };
    let tell = |update: Update<SeenPod>| match update {
        Update::Listed(all) => {
            let mut names = PodNames::default();
            let known = all.into_iter().map(|(uid, object, name)| {
                let is_named = name.map(|(node, name)| names.insert(node, name)).is_some();
                (uid, KnownPod { object, is_named })
            });
            *pods.lock() = known.collect();
            // The old names are freed here, after the fleet's lock.
            hub.update(|fleet, _| fleet.change_pod_names(|old| std::mem::swap(old, &mut names)));
            compare();
        }
        Update::Applied((uid, object, name)) => {
            let before = pods.lock().insert(uid, KnownPod { object, is_named: name.is_some() });
            if let Some((node, name)) = name.filter(|_| !before.is_some_and(|it| it.is_named)) {
                hub.update(|fleet, _| fleet.change_pod_names(|all| all.insert(node, name)));
            }
        }
        Update::Deleted((uid, _, name)) => {
            pods.lock().remove(&uid);
            if let Some((node, name)) = name {
                hub.update(|fleet, _| fleet.change_pod_names(|all| all.remove(&node, &name)));
            }
        }
        Update::Current => report(hub, Feed::Pods, Ok(())),
        Update::Broken(reason) => report(hub, Feed::Pods, Err(reason)),
    };
    let trim = |pod: Pod| {
        let seen = (pod.metadata.uid.clone()?, PodObject::new(&pod), PodName::of(&pod));
        Some((seen, Trimmed::from(pod).0))
    };
    let tell = |update| tell(stock.take_share(Kind::Pod, update));
    let keep_comparing = async {
        loop {
            time::sleep(COMPARE_PODS_EVERY).await;
            compare();
        }
    };
    tokio::select! {
        () = follow(Api::<Pod>::all(client.clone()), RENEW_POD_WATCH, trim, tell) => {}
        () = keep_comparing => {}
    }
}
