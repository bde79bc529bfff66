//! The kubelet's own word that a node is short of memory, disk or process ids.

use jiff::SignedDuration;

use super::{Facts, gke};
use crate::{
    finding::{Check, Code, Finding, Severity},
    kubernetes::Condition,
    report::{Sight, Snapshot},
};

/// The kubelet keeps a pressure condition for five minutes after its cause has gone. One that has
/// lasted this long is not such an echo.
const LASTING_PRESSURE: SignedDuration = SignedDuration::from_mins(15);

pub(super) fn finding(facts: &Facts<'_>, condition: &Condition) -> Option<Finding> {
    let (resource, check) = match condition.kind.as_str() {
        "DiskPressure" => ("disk", Some(Check::Disk)),
        "MemoryPressure" => ("memory", Some(Check::Memory)),
        "PIDPressure" => ("process ids", None),
        _ => return None,
    };
    // The agent knows whether the shortage still holds, and its finding pages if so.
    let mut sights = facts.current_snapshot().into_iter().flat_map(Snapshot::sights);
    let agent_sees = sights.any(|(it, sight)| Some(it) == check && sight == Sight::Measured(()));
    let is_fresh = facts.now.duration_since(condition.since) < LASTING_PRESSURE;
    let defers = (agent_sees || facts.presence.is_awaited()) && is_fresh;
    let severity = if defers { Severity::Warning } else { Severity::Critical };
    let summary =
        format!("The kubelet has found the node short of {resource}, and evicts pods for it");
    let auto_repair_at = gke::repair_at(facts, condition.since, gke::REPAIR_AFTER_DISK_PRESSURE)
        .filter(|_| check == Some(Check::Disk));
    Some(Finding {
        deadline: auto_repair_at,
        auto_repair_at,
        ..facts.finding(Code::NodePressure, severity, summary)
    })
}
