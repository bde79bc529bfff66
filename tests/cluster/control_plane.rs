//! Forenode goes on reporting when the cluster's own services fail.

use std::time::Instant;

use forenode_tests::api::{CheckState, Severity::Warning};
use jiff::Timestamp;

use crate::harness::{
    CLUSTER, Watch,
    lab::{self, Fault, GKE, NODES},
    pod::Pod,
};

#[test]
#[ignore = "needs the cluster of tests/cluster/run"]
fn a_stopped_api_server_is_named_and_agents_reconnect_without_it() {
    let mut watch = Watch::begin();
    watch.bypass_the_api_server();
    let collector = Pod::collector_with_its_secret();

    watch.await_checks(&["runtime"], CheckState::Ok);

    // The full run keeps the worse case, in which it outlives the outage and marks every node.
    let controllers = (!lab::is_full_run()).then(stop_the_controller_manager);
    let fault = Fault::stop("apiserver");
    let stopped = Instant::now();
    watch.await_finding(CLUSTER, "control-plane-unreachable", Warning);
    watch.until("the Kubernetes view to be unknown", |status| {
        status.nodes.iter().all(|node| node.check("kubernetes") == Some(CheckState::Unknown))
    });

    // A new process has no token reviews to remember, and can ask for none.
    collector.kill();
    await_reports(&watch, &NODES);
    watch.log("every agent reports to the restarted collector");
    watch.await_finding(CLUSTER, "control-plane-unreachable", Warning);

    // A kubelet remembers a token for 2 minutes. After that, it cannot tell who asks for its metrics.
    if lab::is_full_run() {
        watch.await_checks(&["runtime"], CheckState::Unknown);
        watch.log("no agent can tell how its runtime is");
        // After so long, every node counts as not ready until its kubelet has been heard again.
        for node in NODES {
            watch.allow(node, &["node-not-ready/api-unreachable", "node-not-ready/unknown"]);
        }
    }
    // Time for a probe to be made, and to be taken for a hang.
    lab::sleep_until(stopped + lab::span(30, 200));
    drop(fault);
    drop(controllers);
    watch.await_checks(&["runtime"], CheckState::Ok);
    watch.await_healthy();
    lab::until("the restart to be listed", Pod::collector, |new| {
        new.container != collector.container
    });
    watch.assert_nothing_paged();
    watch.end();
}

#[test]
#[ignore = "needs the cluster of tests/cluster/run"]
fn a_new_agent_reports_while_dns_is_down() {
    let watch = Watch::begin();
    let fault = Fault::stop("dns");
    let old = Pod::agent(GKE);
    lab::run(&format!("kubectl -n forenode delete pod {}", old.name));
    await_reports(&watch, &[GKE]);
    drop(fault);
    watch.end();
}

/// A real one loses its election 10 s into an outage, and exits. The lab's holds none, and would mark
/// the nodes by Leases that it has not yet seen renewed, as late as in the next scenario.
fn stop_the_controller_manager() -> Fault {
    let stopped = Fault::stop("controller-manager");
    Fault::undone_by(move || {
        let ready = || lab::attempt("kubectl get --raw /readyz");
        let _ = lab::until("the API server", ready, Result::is_ok);
        drop(stopped);
    })
}

/// Waits for a snapshot from each of these nodes that is newer than this call.
fn await_reports(watch: &Watch, nodes: &[&str]) {
    let start = Timestamp::now();
    for node in nodes {
        let last_seen = || serde_json::from_value(watch.node(node)["machine"]["last_seen"].take());
        let is_new = |seen: &Result<Timestamp, _>| seen.as_ref().is_ok_and(|&seen| seen > start);
        let _ = lab::until(&format!("a report from {node}"), last_seen, is_new);
    }
}
