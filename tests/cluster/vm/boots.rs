//! A real reboot and a real panic.

use forenode_tests::{api::Severity, process};
use serde_json::Value;

use crate::harness::{
    Watch, forenode,
    lab::{self, VM},
};

fn departures() -> Vec<Value> {
    let exit = process::run(&mut forenode(&["departures", VM, "-o", "json"]));
    let list: Value = serde_json::from_str(&exit.stdout).unwrap_or_default();
    list["departures"].as_array().cloned().unwrap_or_default()
}

/// Ends this boot with `command`, and expects one departure with this cause.
fn end_the_boot(watch: &Watch, command: &str, cause: &str) {
    let boot = || lab::get(&format!("node/{VM}"))["status"]["nodeInfo"]["bootID"].take();
    let (old_boot, seen) = (boot(), departures().len());
    // containerd does not flush an image that it has unpacked, and a panic would leave it empty.
    lab::on(VM, "sync");
    lab::on(VM, &format!("systemd-run --on-active 2 --timer-property AccuracySec=1 {command}"));
    lab::control("vm ssh -O exit");
    lab::until("another boot", boot, |it| *it != old_boot);
    watch.log("the kubelet is back");
    lab::until("a departure", departures, |all| all.len() > seen);
    watch.await_healthy();
    let all = departures();
    watch.log(&format!("{}: {}", all[0]["cause"], all[0]["evidence"]));
    assert!(all.len() == seen + 1 && all[0]["cause"] == cause, "{all:#?}");
    assert!(all[0]["after"].is_null(), "it was healthy until then: {:#}", all[0]);
}

#[test]
#[ignore = "needs the VM of tests/cluster/run --vm"]
fn a_reboot_is_named_and_is_only_info() {
    let watch = Watch::begin();
    watch.allow(VM, &["node-not-ready/unknown", "node-not-ready/kubelet-reports"]);
    end_the_boot(&watch, "systemctl reboot", "rebooted");
    let sent = watch.findings_sent(VM, "node-not-ready");
    assert!(sent.iter().all(|(_, it)| it.severity == Severity::Info), "{sent:#?}");
    watch.end();
}

/// The kubelet has set `kernel.panic`, so the machine starts again by itself.
#[test]
#[ignore = "needs the VM of tests/cluster/run --vm"]
fn a_kernel_panic_is_named_and_clears() {
    let watch = Watch::begin();
    watch.allow(VM, &["node-not-ready/kubelet-reports", "node-not-ready/machine-unreachable"]);
    end_the_boot(&watch, "sh -c 'echo c >/proc/sysrq-trigger'", "crashed");
    assert!(!watch.findings_sent(VM, "node-not-ready").is_empty());
    lab::run("grep -q 'Kernel panic' $LAB/vm/console.log");
    watch.end();
}
