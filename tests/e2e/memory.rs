//! Low memory and thrashing.

mod real_cgroup;

use std::fs;

use forenode_tests::{
    agent::Machine,
    api::{CheckState, Health, Severity},
    collector::Config,
    host::{Cgroup, Host, Layout, MIB, Memory},
    scene::{NODE, Scene},
};

fn memory_low_fires_and_resolves(layout: Layout, cgroup: Cgroup) {
    let scene = Scene::start(&Config::quick(), Machine::new(NODE, Host::new(layout, cgroup)));
    scene.await_check("memory", CheckState::Ok);

    scene.machine.host.set_memory(Memory { available_bytes: 110 * MIB, ..Memory::PLENTY });
    scene.await_firing("memory-low", Severity::Warning);
    scene.machine.host.set_memory(Memory::LOW);
    scene.await_firing("memory-low", Severity::Critical);
    assert_eq!(scene.await_check("memory", CheckState::Failing).health, Health::Critical);

    scene.machine.host.set_memory(Memory::PLENTY);
    scene.await_resolved("memory-low");
    scene.await_check("memory", CheckState::Ok);
}

#[test]
fn memory_low_fires_and_resolves_on_cgroup_v1() {
    memory_low_fires_and_resolves(Layout::BoshWorker, Cgroup::V1);
}

#[test]
fn memory_low_fires_and_resolves_on_cgroup_v2() {
    memory_low_fires_and_resolves(Layout::GkeCos, Cgroup::V2);
}

#[test]
fn the_pods_limit_is_judged_on_either_cgroup() {
    for (layout, cgroup) in [(Layout::BoshWorker, Cgroup::V1), (Layout::GkeCos, Cgroup::V2)] {
        let host = Host::new(layout, cgroup);
        host.set_pod("big", 1990 * MIB, 1);
        host.set_pods_memory(2048 * MIB, 1000 * MIB);
        let scene = Scene::start(&Config::quick(), Machine::new(NODE, host));
        scene.await_check("memory", CheckState::Ok);
        scene.machine.host.set_pods_memory(2048 * MIB, 1998 * MIB);
        let finding = scene.await_firing("memory-low", Severity::Critical);
        assert!(
            finding.mentions("The pods have 50.0 MiB") && finding.mentions("big"),
            "{finding:#?}"
        );
    }
}

#[test]
fn thrashing_fires_and_resolves() {
    let scene = Scene::gke(&Config::quick());
    scene.machine.host.set_memory(Memory { stalled_percent: 15.0, ..Memory::THRASHING });
    scene.await_firing("memory-thrashing", Severity::Warning);
    scene.machine.host.set_memory(Memory::THRASHING);
    scene.await_firing("memory-thrashing", Severity::Critical);
    scene.machine.host.set_memory(Memory::PLENTY);
    scene.await_resolved("memory-thrashing");
}

#[test]
fn a_container_stalling_at_its_own_limit_is_no_alarm() {
    let scene = Scene::gke(&Config::quick());
    scene.machine.host.set_memory(Memory { stalled_percent: 80.0, ..Memory::PLENTY });
    // Ten rounds of the agent: several times as long as thrashing has to last.
    scene.machine.kubelet.await_calls(10);
    scene.assert_no_alarm();
}

#[test]
fn memory_that_cannot_be_read_is_unknown_not_healthy() {
    let scene = Scene::gke(&Config::quick());
    fs::remove_file(scene.machine.host.path("/proc/meminfo")).unwrap();
    assert_ne!(scene.await_check("memory", CheckState::Unknown).health, Health::Healthy);
    scene.assert_no_alarm();
}
