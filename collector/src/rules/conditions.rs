//! A Node's conditions other than Ready: the kubelet's pressure, and what other monitors have set.

use jiff::SignedDuration;

use super::{Blindness, Facts, Judgement, gpu, pressure, remedy};
use crate::{
    finding::{Code, Finding, Severity},
    fleet::Listed,
    kubernetes::{Condition, ConditionStatus},
};

/// Conditions such as `NetworkUnavailable` are true while a node starts, and those that say that
/// something works are false.
const STARTING: SignedDuration = SignedDuration::from_mins(5);

pub(super) fn judge(facts: &Facts<'_>, listed: &Listed<'_>, judgement: &mut Judgement) {
    if listed.object.ready.status == ConditionStatus::Unknown {
        // Kubernetes then sets the kubelet's other conditions to Unknown too.
        judgement.blindness.push(Blindness::Code(Code::NodePressure));
    }
    for condition in listed.object.conditions.iter().chain(&listed.object.false_conditions) {
        if let Some(finding) = gpu::from_condition(facts, listed, condition) {
            judgement.raise(finding);
        }
        let is_true = condition.status == ConditionStatus::True;
        let pressure = is_true.then(|| pressure::finding(facts, condition)).flatten();
        if let Some(finding) = pressure.or_else(|| other(facts, listed, condition)) {
            judgement.raise(Finding {
                subject: Some(condition.kind.clone()),
                evidence: [vec![condition.describe()], finding.evidence.clone()].concat(),
                remedy: [remedy::describe_node(facts)]
                    .into_iter()
                    .chain(remedy::cordon(facts))
                    .collect(),
                since: condition.since.min(facts.now),
                ..finding
            });
        }
    }
}

fn other(facts: &Facts<'_>, listed: &Listed<'_>, condition: &Condition) -> Option<Finding> {
    let severity = facts.settings.kubernetes.severity_of(&condition.kind, condition.status)?;
    let is_starting = facts.now.duration_since(listed.object.created) < STARTING;
    let is_true = condition.status == ConditionStatus::True;
    let status = if is_true { "" } else { "=False" };
    let summary = format!("The node has the condition {}{status}", condition.kind);
    (is_true && severity == Severity::Critical || !is_starting)
        .then(|| facts.finding(Code::NodeCondition, severity, summary))
}
