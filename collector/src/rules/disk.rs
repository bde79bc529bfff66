//! Filesystems that are short of bytes or inodes, or soon will be.

mod users;

use jiff::{SignedDuration, Timestamp};

use self::users::{Span, Users};
use super::{Blindness, Facts, Gauge, Judgement, Resource, forecast, gke, remedy};
use crate::{
    finding::{Check, Code, Finding, Severity},
    fleet::{Machine, Point, Trend},
    report::{DiskRole, Filesystem, Sight, Snapshot},
    units,
};

/// Clean-up deletes whole images, so it can land this many percentage points under its low line.
const CLEANUP_UNDERSHOOT: f64 = 5.0;
/// It runs only every five minutes, so use can pass its high line by this many.
const CLEANUP_OVERSHOOT: f64 = 2.0;
/// Two of its periods.
const CLEANUP_TURN: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn judge(
    facts: &Facts<'_>,
    machine: &Machine,
    snapshot: &Snapshot,
    filesystems: &[Filesystem],
    judgement: &mut Judgement,
) {
    for filesystem in filesystems {
        match &filesystem.usage {
            Sight::Measured(usage) => {
                for gauge in Gauge::disk(snapshot, filesystem, usage, facts.settings) {
                    let disk = Disk {
                        facts,
                        trend: machine.trends.get(&filesystem.path),
                        snapshot,
                        filesystem,
                        gauge,
                    };
                    disk.judge_shortage(judgement);
                    disk.judge_trend(judgement);
                }
            }
            Sight::CannotTell(_) => {
                judgement.blindness.push(Blindness::Subject(Check::Disk, filesystem.path.clone()));
            }
            Sight::NotApplicable(_) => {}
        }
    }
}

/// One gauge of one filesystem.
struct Disk<'a> {
    facts: &'a Facts<'a>,
    trend: Option<&'a Trend>,
    snapshot: &'a Snapshot,
    filesystem: &'a Filesystem,
    gauge: Gauge,
}

impl Disk<'_> {
    fn judge_shortage(&self, judgement: &mut Judgement) {
        let Self { facts, gauge, .. } = self;
        let code = if gauge.resource == Resource::Inodes { Code::InodesLow } else { Code::DiskLow };
        let raised = self.raised(code);
        let shortage = gauge.shortage(facts.settings.disk.margin, raised.map(|it| it.severity));
        let Some(severity) = shortage else { return };
        // With the kubelet's upstream defaults, every tooth of the clean-up touches the line.
        let in_sawtooth = self.in_cleanup_band();
        if in_sawtooth && raised.is_none() && gauge.supply.available >= gauge.first_line() {
            return;
        }
        let left = gauge.resource.amount(gauge.supply.available);
        let summary = format!("{} has {left} left, {}", self.filesystem.path, gauge.standing());
        let mut finding = self.finding(code, severity, summary);
        let users = Users::of(self.filesystem, gauge.resource, Span::Minutes);
        users::explain(&mut finding, self.filesystem, users, users.and_then(Users::holder));
        if severity == Severity::Critical {
            let known = raised.and_then(|raised| raised.auto_repair_at);
            finding.auto_repair_at = known.or_else(|| self.repair_at(facts.now));
            finding.deadline = finding.auto_repair_at;
        }
        let hold =
            if in_sawtooth { *facts.settings.disk.reclaim_time } else { SignedDuration::ZERO };
        judgement.raise_after(hold, finding);
    }

    fn judge_trend(&self, judgement: &mut Judgement) {
        let Self { facts, gauge, filesystem, .. } = self;
        let Some(trend) = self.trend else { return };
        let (code, value): (_, fn(Point) -> u64) = match gauge.resource {
            Resource::Inodes => (Code::InodesFilling, |point| point.inodes),
            Resource::Disk | Resource::Memory => (Code::DiskFilling, |point| point.bytes),
        };
        // Past the line, what is left to foresee is a disk with nothing left at all.
        let above_line = gauge.supply.available >= gauge.first_line();
        let floor = if above_line { gauge.first_line() } else { 0 };
        let raised = self.raised(code).map(|finding| finding.severity);
        let headroom = gauge.supply.available - floor;
        let within = |longest| {
            forecast::forecast(trend, value, headroom, raised, &(SignedDuration::ZERO..=longest))
        };
        let (forecast, excuse) = if let Some(forecast) = within(self.time_since_first_pulls()) {
            // A fill that was flagged on its way up is only passing through the clean-up's band.
            let expected = raised <= Some(Severity::Info) && self.in_cleanup_band();
            (forecast, expected.then_some("The kubelet's image clean-up should free space first."))
        } else if let Some(forecast) = within(SignedDuration::MAX) {
            (forecast, Some("The node is new, and is probably pulling its first images."))
        } else {
            return;
        };

        let is_slow = forecast.window >= SignedDuration::from_hours(1);
        let span = if is_slow { Span::Hours } else { Span::Minutes };
        let users = Users::of(filesystem, gauge.resource, span);
        let filler = users.and_then(|users| users.filler(forecast.per_second));
        // A pod's own writes are not a new node's first pulls.
        let excuse = excuse.filter(|_| filler.is_none() || self.in_cleanup_band());
        let severity = if excuse.is_some() { Severity::Info } else { forecast.severity };
        let outcome = match (above_line, gauge.evicts()) {
            (true, true) => "the kubelet starts evicting pods",
            (true, false) => "it is down to its reserve",
            (false, _) => "nothing is left",
        };
        let what = if code == Code::InodesFilling { "running out of inodes" } else { "filling" };
        let left = units::roughly(forecast.left);
        let by = filler.map(|pod| format!(". Pod {} grows most", users::name(pod)));
        let by = by.unwrap_or_default();
        let summary = format!("{} is {what}: in about {left} {outcome}{by}", filesystem.path);
        let mut finding = self.finding(code, severity, summary);
        finding.evidence.insert(0, forecast.pace(gauge.resource));
        finding.evidence.extend(excuse.map(str::to_owned));
        users::explain(&mut finding, filesystem, users, filler);
        let deadline = facts.now + forecast.left;
        finding.deadline = Some(deadline);
        finding.auto_repair_at = self.repair_at(deadline).filter(|_| above_line);
        judgement.raise(finding);
    }

    fn time_since_first_pulls(&self) -> SignedDuration {
        if self.holds_images() {
            self.snapshot.uptime - *self.facts.settings.disk.young_node
        } else {
            SignedDuration::MAX
        }
    }

    fn holds_images(&self) -> bool {
        self.filesystem.roles.contains(&DiskRole::Imagefs)
    }

    /// Whether use lies where the kubelet's image clean-up keeps a healthy disk.
    fn in_cleanup_band(&self) -> bool {
        self.snapshot.thresholds.as_ref().is_some_and(|thresholds| {
            let low = f64::from(thresholds.image_gc_low_percent) - CLEANUP_UNDERSHOOT;
            let high = f64::from(thresholds.image_gc_high_percent) + CLEANUP_OVERSHOOT;
            let line_used = 100.0 - units::percent(self.gauge.line, self.gauge.supply.capacity);
            // Where pods are evicted well before clean-up starts, it protects nothing.
            let cleans_up_first = thresholds.image_gc_high_percent < 100
                && f64::from(thresholds.image_gc_high_percent) <= line_used.round();
            self.gauge.resource == Resource::Disk
                && self.holds_images()
                && cleans_up_first
                && (low..=high).contains(&self.gauge.supply.used_percent())
                && !self.has_stayed_over(thresholds.image_gc_high_percent)
        })
    }

    /// Whether clean-up has had its turn, and left the disk over its high line all the same.
    fn has_stayed_over(&self, used_percent: u8) -> bool {
        let Some(trend) = self.trend else {
            return false;
        };
        let least_available =
            units::percent_of(100.0 - f64::from(used_percent), self.gauge.supply.capacity);
        let first = trend.window(CLEANUP_TURN).next().map_or(0, |point| point.second);
        let watched_for = self.snapshot.uptime - SignedDuration::from_secs(first.into());
        watched_for * 10 >= CLEANUP_TURN * 8
            && trend.window(CLEANUP_TURN).all(|point| point.bytes < least_available)
    }

    fn repair_at(&self, pressure_from: Timestamp) -> Option<Timestamp> {
        let repair_at = gke::repair_at(self.facts, pressure_from, gke::REPAIR_AFTER_DISK_PRESSURE);
        repair_at.filter(|_| self.gauge.evicts())
    }

    fn raised(&self, code: Code) -> Option<&Finding> {
        self.facts.case.raised(code, Some(&self.filesystem.path))
    }

    fn finding(&self, code: Code, severity: Severity, summary: String) -> Finding {
        Finding {
            subject: Some(self.filesystem.path.clone()),
            evidence: self.gauge.evidence(self.snapshot.thresholds.as_ref()),
            remedy: remedy::for_disk(self.facts, self.filesystem, self.gauge.resource),
            ..self.facts.finding(code, severity, summary)
        }
    }
}
