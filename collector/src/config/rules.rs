//! The `rules` section. `docs/configuration.md` explains each default.

use anyhow::ensure;
use serde::Deserialize;

use super::{
    CertificateRules, ClockRules, CpuRules, DepartureRules, Disabled, DrainRules, KernelLogRules,
    KubernetesRules, LimitRules, MountRules, Name, OperationRules, Percent, Period, RuntimeRules,
    StorageRules,
};

/// How nodes are judged.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSettings {
    /// How long a fault must be gone before its finding resolves.
    pub clear_after: Period,
    /// The checks and findings that are turned off.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub disabled: Disabled,
    /// Agents that go quiet.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub agent: AgentRules,
    /// Bytes and inodes.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub disk: DiskRules,
    /// Memory.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub memory: MemoryRules,
    /// The kubelet.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub kubelet: KubeletRules,
    /// Disks that do not take writes.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub storage: StorageRules,
    /// Network and FUSE mounts.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub mounts: MountRules,
    /// The container runtime.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub runtime: RuntimeRules,
    /// The kubelet's certificates.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub certificates: CertificateRules,
    /// The kernel's log.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub kernel_log: KernelLogRules,
    /// What the kernel can run out of.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub limits: LimitRules,
    /// Waiting for a CPU.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub cpu: CpuRules,
    /// The nodes' clocks.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub clock: ClockRules,
    /// GKE's instance attributes.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub metadata: MetadataRules,
    /// What Kubernetes says.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub kubernetes: KubernetesRules,
    /// BOSH's jobs.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub bosh: BoshRules,
    /// Drains and stranded volumes.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub drains: DrainRules,
    /// Patterns among the machines that leave.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub departures: DepartureRules,
    /// GKE's and BOSH's operations.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub operations: OperationRules,
}

/// Agents that go quiet.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentRules {
    /// How long without a snapshot makes an agent silent.
    pub silent_after: Period,
    /// How long agents have to reconnect after the collector starts.
    pub startup_grace: Period,
    /// How long a node that announced its stop keeps its findings and its place on the page.
    pub stopped_for: Period,
    /// How long a new Node may be without an agent.
    pub missing_after: Period,
    /// How long a silent node that Kubernetes does not list is remembered.
    pub forget_after: Period,
    /// How long a check may be unable to tell before that is a finding.
    pub blind_after: Period,
}

/// Bytes and inodes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DiskRules {
    /// The uptime below which a node is still pulling its first images.
    pub young_node: Period,
    /// How long the kubelet has to delete unused images when its clean-up touches its eviction line.
    pub reclaim_time: Period,
    /// The most that a job or an image pull takes at once, as a share of capacity.
    pub burst: Percent,
    /// How close to a line, as a share of capacity, earns a warning.
    pub margin: Percent,
    /// The line on a filesystem for which the kubelet has none.
    pub reserve: Percent,
}

/// Memory.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryRules {
    /// How long low memory or thrashing must last.
    pub hold: Period,
    /// How close to a line, as a share of capacity, earns a warning.
    pub margin: Percent,
    /// The line on a machine for which the kubelet has none.
    pub reserve: Percent,
    /// The share of time with every task stalled that is thrashing.
    pub stalled_warning: Percent,
    /// The share that is critical.
    pub stalled_critical: Percent,
}

/// The kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KubeletRules {
    /// How long healthz may time out or answer with an error.
    pub stuck_after: Period,
    /// How long it may fail in any way, refused connections included.
    pub down_after: Period,
    /// The latency that is slow.
    pub slow_latency: Period,
    /// How long it may be slow.
    pub slow_for: Period,
    /// How many restarts make a loop.
    pub restarts: u16,
    /// Within what time.
    pub restart_window: Period,
}

/// GKE's instance attributes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MetadataRules {
    /// Keys to require besides GKE's own.
    #[serde(deserialize_with = "super::yaml::or_default")]
    pub extra_keys: Vec<Name>,
}

/// BOSH's jobs.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BoshRules {
    /// How long they may be failing outside a drain.
    pub failing_for: Period,
}

impl Default for BoshRules {
    fn default() -> Self {
        Self { failing_for: Period::seconds(90) }
    }
}

impl Default for RuleSettings {
    fn default() -> Self {
        Self {
            clear_after: Period::seconds(30),
            disabled: Disabled::default(),
            agent: AgentRules::default(),
            disk: DiskRules::default(),
            memory: MemoryRules::default(),
            kubelet: KubeletRules::default(),
            storage: StorageRules::default(),
            mounts: MountRules::default(),
            runtime: RuntimeRules::default(),
            certificates: CertificateRules::default(),
            kernel_log: KernelLogRules::default(),
            limits: LimitRules::default(),
            cpu: CpuRules::default(),
            clock: ClockRules::default(),
            metadata: MetadataRules::default(),
            kubernetes: KubernetesRules::default(),
            bosh: BoshRules::default(),
            drains: DrainRules::default(),
            departures: DepartureRules::default(),
            operations: OperationRules::default(),
        }
    }
}

impl Default for AgentRules {
    fn default() -> Self {
        Self {
            silent_after: Period::seconds(20),
            startup_grace: Period::seconds(30),
            stopped_for: Period::minutes(5),
            missing_after: Period::minutes(5),
            forget_after: Period::hours(24),
            blind_after: Period::minutes(10),
        }
    }
}

impl Default for DiskRules {
    fn default() -> Self {
        Self {
            young_node: Period::minutes(15),
            reclaim_time: Period::seconds(30),
            burst: Percent(16.0),
            margin: Percent(2.5),
            reserve: Percent(5.0),
        }
    }
}

impl Default for MemoryRules {
    fn default() -> Self {
        Self {
            hold: Period::seconds(10),
            margin: Percent(2.5),
            reserve: Percent(1.0),
            stalled_warning: Percent(10.0),
            stalled_critical: Percent(40.0),
        }
    }
}

impl Default for KubeletRules {
    fn default() -> Self {
        Self {
            stuck_after: Period::seconds(6),
            down_after: Period::seconds(40),
            slow_latency: Period::seconds(1),
            slow_for: Period::seconds(30),
            restarts: 3,
            restart_window: Period::minutes(15),
        }
    }
}

impl RuleSettings {
    pub(super) fn validate(&self) -> anyhow::Result<()> {
        let Self { agent, disk, memory, kubelet, .. } = self;
        for (key, period) in [
            ("agent.silent_after", agent.silent_after),
            ("kubelet.stuck_after", kubelet.stuck_after),
            ("kubelet.down_after", kubelet.down_after),
            ("kubelet.slow_latency", kubelet.slow_latency),
            ("kubelet.slow_for", kubelet.slow_for),
        ] {
            ensure!(period.is_positive(), "rules.{key} must be over 0s");
        }
        for (key, share) in [
            ("disk.margin", disk.margin),
            ("disk.reserve", disk.reserve),
            ("memory.margin", memory.margin),
            ("memory.reserve", memory.reserve),
        ] {
            ensure!(share.0 < 100.0, "rules.{key} must be under 100%, or every node is short");
        }
        ensure!(
            agent.forget_after > agent.silent_after,
            "rules.agent.forget_after must be longer than rules.agent.silent_after"
        );
        ensure!(memory.stalled_warning.0 > 0.0, "rules.memory.stalled_warning must be over 0%");
        ensure!(
            memory.stalled_warning <= memory.stalled_critical,
            "rules.memory.stalled_warning must not be over rules.memory.stalled_critical"
        );
        ensure!(
            kubelet.slow_latency <= Period::seconds(2),
            "rules.kubelet.slow_latency must be 2s or less: agents wait no longer"
        );
        validate_restarts("kubelet", kubelet.restarts, kubelet.restart_window)?;
        self.storage.validate()?;
        self.mounts.validate()?;
        self.runtime.validate()?;
        self.certificates.validate()?;
        self.kernel_log.validate()?;
        self.limits.validate()?;
        self.cpu.validate()?;
        self.clock.validate()?;
        self.departures.validate()?;
        self.operations.validate()?;
        self.kubernetes.validate()
    }
}

pub(super) fn validate_restarts(section: &str, count: u16, window: Period) -> anyhow::Result<()> {
    ensure!(count > 0, "rules.{section}.restarts must be 1 or more");
    ensure!(
        window <= Period::hours(1),
        "rules.{section}.restart_window must be 1h or less: agents remember no more"
    );
    Ok(())
}
