//! PIDs, file handles and tracked connections that are short, or soon will be.

mod kernel_memory;

use std::ops::RangeInclusive;

use jiff::SignedDuration;

use super::{
    Facts, Gauge, Judgement,
    culprits::{self, Burden},
    forecast,
    gauge::Measure,
    remedy,
};
use crate::{
    config::RuleSettings,
    finding::{Code, Finding, Severity, Step},
    fleet::Left,
    report::{Limit, Limits, Signal, Snapshot, Supply},
    units,
};

/// Under this share in use, a rise is only a node that takes on work.
const FORECAST_FROM_PERCENT: f64 = 50.0;
/// A shorter rise is a roll-out or a burst of traffic, and most level off.
const SUSTAINED: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn judge(
    facts: &Facts<'_>,
    snapshot: &Snapshot,
    limits: &Limits,
    judgement: &mut Judgement,
) {
    let shortages =
        limits.supplies.iter().map(|(&limit, &supply)| shortage(facts, snapshot, limit, supply));
    let growth = limits.kernel_memory.map(|memory| kernel_memory::growth(facts, snapshot, memory));
    for finding in shortages.chain(growth).flatten() {
        judgement.raise_after(*facts.settings.limits.hold, finding);
    }
}

/// The gauge of each limit that a snapshot has.
pub fn limit_gauges(snapshot: &Snapshot, settings: &RuleSettings) -> Vec<Gauge<Limit>> {
    let supplies = snapshot.limits.measured().into_iter().flat_map(|limits| &limits.supplies);
    supplies.map(|(&limit, &supply)| gauge(snapshot, limit, supply, settings)).collect()
}

fn gauge(snapshot: &Snapshot, limit: Limit, supply: Supply, all: &RuleSettings) -> Gauge<Limit> {
    let signals: &[_] = if limit == Limit::Pids { &[Signal::PidAvailable] } else { &[] };
    Gauge::new(limit, supply, snapshot.thresholds.as_ref(), signals, all.limits.reserve)
}

fn shortage(
    facts: &Facts<'_>,
    snapshot: &Snapshot,
    limit: Limit,
    supply: Supply,
) -> Option<Finding> {
    let (rules, thresholds) = (&facts.settings.limits, snapshot.thresholds.as_ref());
    let gauge = gauge(snapshot, limit, supply, facts.settings);
    let raised = facts.case.raised(limit.code(), None).map(|finding| finding.severity);
    let short = gauge.shortage(rules.margin, raised);

    // The reserve is only where Forenode pages. Without the kubelet's line, harm begins at none left.
    let evicts_first = gauge.evicts() && supply.available >= gauge.first_line();
    let headroom = supply.available - if evicts_first { gauge.first_line() } else { 0 };
    let trend = facts.machine.and_then(|machine| machine.limit_trends.supplies.get(&limit));
    let trend = trend.filter(|_| supply.used_percent() >= FORECAST_FROM_PERCENT && headroom > 0);
    let over = |windows| forecast::forecast(trend?, Left::amount, headroom, raised, &windows);
    let sustained = over(limit.telling_windows());
    // A forecast alone never pages. It does close to the line, for what does not come back by itself.
    let paged = raised.filter(|&raised| raised == Severity::Critical);
    let is_close = gauge.shortage(rules.margin, paged).is_some();
    let is_guess = evicts_first && gauge.assumed;
    let severity = match (short, sustained) {
        (Some(short), Some(fall)) if limit != Limit::Conntrack && is_close && !is_guess => {
            short.max(fall.severity)
        }
        (Some(short), _) => short,
        (None, Some(_)) => Severity::Warning,
        (None, None) => return None,
    };

    let left = limit.amount(supply.available);
    let summary = if short.is_some() {
        format!("The node has {left} left, {}", gauge.standing())
    } else {
        format!("The node has {left} left, and is steadily losing them")
    };
    let mut finding = facts.finding(limit.code(), severity, summary);
    finding.evidence = gauge.evidence(thresholds);
    finding.evidence.push(limit.harm().to_owned());
    if let Some(fall) = sustained.or_else(|| over(SignedDuration::ZERO..=SUSTAINED)) {
        let outcome =
            if evicts_first { "the kubelet starts evicting pods" } else { "none are left" };
        finding.summary =
            format!("{}: in about {} {outcome}", finding.summary, units::roughly(fall.left));
        finding.evidence.insert(0, fall.pace(limit));
        finding.deadline = Some(facts.now + fall.left);
    }
    if limit == Limit::Pids {
        finding.evidence.extend(culprits::top(facts, Burden::Pids));
    }
    finding.remedy = limit.steps(facts);
    finding.remedy.extend(remedy::cordon(facts));
    Some(finding)
}

impl Measure for Limit {
    fn amount(self, amount: u64) -> String {
        let unit = match self {
            Self::Pids => "PIDs",
            Self::FileHandles => "file handles",
            Self::Conntrack => "conntrack entries",
        };
        format!("{} {unit}", units::count(amount))
    }
}

impl Limit {
    fn code(self) -> Code {
        match self {
            Self::Pids => Code::PidsLow,
            Self::FileHandles => Code::FileHandlesLow,
            Self::Conntrack => Code::ConntrackLow,
        }
    }

    /// Connections expire, so a rise over hours is the day's traffic and not a leak.
    fn telling_windows(self) -> RangeInclusive<SignedDuration> {
        SUSTAINED..=if self == Self::Conntrack { SUSTAINED } else { SignedDuration::MAX }
    }

    fn harm(self) -> &'static str {
        match self {
            Self::Pids => {
                "With none left, no process or thread can start: no probe, no container and no login."
            }
            Self::FileHandles => {
                "With none left, only a privileged process can open a file or a socket."
            }
            Self::Conntrack => {
                "With none left, the kernel drops the packets of new connections, DNS among them."
            }
        }
    }

    pub(super) fn steps(self, facts: &Facts<'_>) -> Vec<Step> {
        let (text, command, advice) = match self {
            Self::Pids => (
                "Find the processes with most threads. Many in state Z are children that were never reaped.",
                "ps -eo nlwp,pid,ppid,stat,comm --sort=-nlwp | head -n 25",
                "Restart what leaks them. The kubelet's podPidsLimit keeps one pod from taking them all.",
            ),
            Self::FileHandles => (
                "Find the processes with most open files, as a count and a pid.",
                "find /proc -mindepth 3 -maxdepth 3 -path '/proc/[0-9]*/fd/*' | cut -d/ -f3 | uniq -c | sort -n | tail",
                "Restart what leaks them, or raise fs.file-max.",
            ),
            Self::Conntrack => (
                "Find the addresses that open most connections.",
                "conntrack -L | awk '{for (i = 1; i <= NF; i++) if ($i ~ /^src=/) {print $i; break}}' | sort | uniq -c | sort -n | tail",
                "Make that client reuse its connections, or raise net.netfilter.nf_conntrack_max, which kube-proxy sets when it starts.",
            ),
        };
        vec![facts.reach().run(text, command), Step::advice(advice)]
    }
}

#[cfg(test)]
mod tests;
