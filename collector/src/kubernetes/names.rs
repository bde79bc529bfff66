//! The names of pods. A node knows a pod only by the uid in its cgroup and its folder.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Pod;

use crate::{report::NodeName, text::clean};

/// On a mirror pod, this holds the uid that the kubelet gave the static pod behind it.
const MIRROR_OF: &str = "kubernetes.io/config.mirror";

/// A pod that has a node, whatever its owner and its state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodName {
    uid: Box<str>,
    name: Box<str>,
}

impl PodName {
    /// `name` is `namespace/name`.
    pub fn new(uid: &str, name: &str) -> Self {
        Self { uid: clean(uid).into(), name: clean(name).into() }
    }

    /// `None` for a pod that is not scheduled.
    pub(super) fn of(pod: &Pod) -> Option<(NodeName, Self)> {
        let meta = &pod.metadata;
        let node = pod.spec.as_ref()?.node_name.as_ref()?.parse().ok()?;
        let static_uid = meta.annotations.as_ref().and_then(|all| all.get(MIRROR_OF));
        let name = format!("{}/{}", meta.namespace.as_ref()?, meta.name.as_ref()?);
        Some((node, Self::new(static_uid.or(meta.uid.as_ref())?, &name)))
    }

    /// Its `namespace/name`, if this is the pod that its node knows as `uid`.
    pub fn if_known_as(&self, uid: &str) -> Option<&str> {
        (*self.uid == *uid).then_some(&self.name)
    }
}

/// The pods of each node. Static pods on different nodes can share a uid.
#[derive(Debug, Default)]
pub struct PodNames(HashMap<NodeName, Vec<PodName>>);

impl PodNames {
    /// Adds a pod that was not there.
    pub fn insert(&mut self, node: NodeName, pod: PodName) {
        self.0.entry(node).or_default().push(pod);
    }

    /// Takes one away.
    pub fn remove(&mut self, node: &NodeName, pod: &PodName) {
        let Some(pods) = self.0.get_mut(node) else { return };
        if let Some(position) = pods.iter().position(|it| it == pod) {
            pods.swap_remove(position);
        }
        if pods.is_empty() {
            self.0.remove(node);
        }
    }

    /// The pods of one node.
    pub fn on(&self, node: &NodeName) -> &[PodName] {
        self.0.get(node).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn named(extra: &Value, node: Option<&str>) -> Option<(NodeName, PodName)> {
        let mut metadata = json!({"name": "web", "namespace": "shop", "uid": "u-1"});
        metadata.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let pod = json!({"metadata": metadata, "spec": {"nodeName": node, "containers": []}});
        PodName::of(&serde_json::from_value(pod).unwrap())
    }

    #[test]
    fn a_bare_or_terminating_pod_has_a_name_once_it_has_a_node() {
        let ending = json!({"deletionTimestamp": "2026-01-01T00:00:00Z"});
        let (_, pod) = named(&ending, Some("n")).unwrap();
        assert_eq!(pod.if_known_as("u-1"), Some("shop/web"));
        assert_eq!(named(&json!({}), None), None);
    }

    #[test]
    fn a_static_pod_is_known_by_its_config_hash() {
        let (_, pod) = named(&json!({"annotations": {MIRROR_OF: "9f3c"}}), Some("n")).unwrap();
        assert_eq!((pod.if_known_as("9f3c"), pod.if_known_as("u-1")), (Some("shop/web"), None));
    }

    #[test]
    fn a_node_is_forgotten_with_its_last_pod() {
        let (node, pod) = named(&json!({}), Some("n")).unwrap();
        let mut names = PodNames::default();
        names.insert(node.clone(), pod.clone());
        assert_eq!(names.on(&node), std::slice::from_ref(&pod));
        names.remove(&node, &pod);
        assert!(names.0.is_empty());
    }
}
