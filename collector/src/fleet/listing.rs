//! Whether Kubernetes knows a node, and what it says of it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Cluster, Fleet, Heartbeat, MOST_NODES, Node, Progress, cluster::Feed};
use crate::{
    departures::Ending,
    kubernetes::{ConditionStatus, LocalFailure, LocalFailures, NodeObject, PodName, PodNames},
    report::NodeName,
};

const REMEMBERED_LAPSES: usize = 32;

/// What was last known of a node's Node object. Unlike the object, this is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Registration {
    #[default]
    Never,
    Listed {
        since: Timestamp,
        wants_agent: bool,
    },
    Deleted,
}

/// What Kubernetes says of a node at one moment.
#[derive(Debug)]
pub enum Listing<'a> {
    /// The collector follows no cluster.
    Unwatched,
    /// Its view is out of date, for this reason.
    Stale(String),
    /// There has never been a Node of this name.
    Unlisted,
    /// There was one.
    Deleted,
    /// There is one.
    Listed(Listed<'a>),
}

/// A node that Kubernetes knows.
#[derive(Debug)]
pub struct Listed<'a> {
    /// Its Node.
    pub object: &'a NodeObject,
    /// Its Lease, if it has one.
    pub heartbeat: Option<Heartbeat>,
    /// When it lately stopped being Ready, unexpectedly.
    pub lapses: &'a [Timestamp],
    /// The workloads that fail only here, or why that cannot be told.
    pub failures: Result<&'a [LocalFailure], String>,
    /// Its pods, as last heard.
    pub pods: &'a [PodName],
    /// Its drain, once that has been predicted.
    pub progress: Option<&'a Progress>,
    /// Whether the API server has only just come back.
    pub settling: bool,
}

impl Listed<'_> {
    /// Whether it is not Ready, or is about to be marked so.
    pub fn is_out(&self) -> bool {
        !self.object.is_ready() || self.heartbeat.is_some_and(Heartbeat::has_stopped)
    }

    /// When the kubelet was last heard. A Lease that is renewed under a Node that has been given
    /// up on may be the next boot's.
    pub(super) fn kubelet_heard_at(&self) -> Option<Timestamp> {
        self.heartbeat?.renewed_at.filter(|_| self.object.ready.status != ConditionStatus::Unknown)
    }
}

impl<'a> Listing<'a> {
    pub(super) fn of(
        node: &'a Node,
        cluster: Option<&'a Cluster>,
        awake_since: Timestamp,
        now: Timestamp,
    ) -> Self {
        let Some(cluster) = cluster else { return Self::Unwatched };
        match (cluster.staleness(now), &node.object) {
            (Some(reason), _) => Self::Stale(reason),
            (None, None) if node.registration == Registration::Deleted => Self::Deleted,
            (None, None) => Self::Unlisted,
            (None, Some(object)) => Self::Listed(Listed {
                object,
                heartbeat: (cluster.heartbeat(&node.name, awake_since, now))
                    .map(|it| if node.is_suspect { it.after_one_miss() } else { it }),
                lapses: &node.lapses,
                failures: cluster.failures_on(&node.name, now),
                pods: cluster.pod_names.on(&node.name),
                progress: node.progress.as_ref(),
                settling: cluster.is_settling(now),
            }),
        }
    }

    /// The node, if Kubernetes is known to have it now.
    pub fn listed(&self) -> Option<&Listed<'a>> {
        match self {
            Self::Listed(listed) => Some(listed),
            _ => None,
        }
    }
}

impl Fleet {
    /// From now on, Kubernetes has a say. Until its feeds work, no node is healthy.
    pub fn follow_cluster(&mut self, now: Timestamp) {
        self.kubernetes = Some(Cluster::new(now));
    }

    /// A feed works, or has failed. Returns whether that is news.
    pub fn feed_state(&mut self, feed: Feed, state: Result<(), String>, now: Timestamp) -> bool {
        self.kubernetes.as_mut().is_some_and(|cluster| cluster.set(feed, state, now))
    }

    /// These are all the Nodes that there are.
    pub fn list_nodes(&mut self, objects: Vec<NodeObject>, now: Timestamp) {
        let mut missing: BTreeSet<_> = self.nodes.keys().cloned().collect();
        for object in objects {
            missing.remove(&object.name);
            self.apply_node(object, now);
        }
        for name in missing {
            self.delete_node(&name, now);
        }
    }

    /// A Node has been added or changed.
    pub fn apply_node(&mut self, object: NodeObject, now: Timestamp) {
        let name = object.name.clone();
        if !self.nodes.contains_key(&name) && self.nodes.len() >= MOST_NODES {
            return;
        }
        let settling = self.kubernetes.as_ref().is_some_and(|cluster| cluster.is_settling(now));
        let node = self.nodes.entry(name.clone()).or_insert_with(|| Node::new(name.clone()));
        let is_planned = object.cordoned || object.leaving.is_some() || object.is_shutting_down();
        let was_ready =
            node.object.as_ref().is_some_and(|it| it.uid == object.uid && it.is_ready());
        let lapsed = was_ready && !object.is_ready() && !is_planned && !settling;
        if lapsed {
            node.lapses.insert(0, now);
            node.lapses.truncate(REMEMBERED_LAPSES);
        }
        let since = match node.registration {
            Registration::Listed { since, wants_agent } if wants_agent == object.wants_agent => {
                since
            }
            _ => now,
        };
        let registration = Registration::Listed { since, wants_agent: object.wants_agent };
        let changed = std::mem::replace(&mut node.registration, registration) != registration;
        node.object = Some(object);
        let has_news = self.sight_by_kubelet(&name, now);
        self.judge(&name, now);
        if changed || lapsed || has_news {
            self.save(&name, now);
        }
    }

    /// A Node has been deleted. Its agent may go on reporting for a while.
    pub fn delete_node(&mut self, name: &NodeName, now: Timestamp) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        if let Registration::Listed { .. } = node.registration {
            (node.registration, node.object) = (Registration::Deleted, None);
            self.end_life(name, Ending::Deleted, now);
            self.save(name, now);
        }
    }

    /// These are all the Leases that there are, each with its life.
    pub fn list_leases(&mut self, leases: Vec<(NodeName, SignedDuration)>) {
        self.change_cluster(|cluster| cluster.list_leases(leases));
    }

    /// A kubelet has renewed its Lease.
    pub fn renew_lease(&mut self, node: NodeName, life: SignedDuration, now: Timestamp) {
        self.nodes.get_mut(&node).into_iter().for_each(|node| node.is_suspect = false);
        self.change_cluster(|cluster| cluster.renew_lease(node, life, now));
    }

    /// A Lease has been deleted.
    pub fn delete_lease(&mut self, node: &NodeName) {
        self.change_cluster(|cluster| cluster.delete_lease(node));
    }

    /// These workloads now fail on one node and are well on others.
    pub fn set_local_failures(&mut self, failures: LocalFailures) {
        self.change_cluster(|cluster| cluster.local_failures = failures);
    }

    /// Pods have come to their nodes, or gone.
    pub fn change_pod_names(&mut self, change: impl FnOnce(&mut PodNames)) {
        self.change_cluster(|cluster| change(&mut cluster.pod_names));
    }

    fn change_cluster(&mut self, change: impl FnOnce(&mut Cluster)) {
        if let Some(cluster) = &mut self.kubernetes {
            change(cluster);
        }
    }
}
