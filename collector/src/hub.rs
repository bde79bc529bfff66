//! Joins the fleet, which only decides, to the journal and the dispatcher, which act.

mod surveyor;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::surveyor::SurveyFailed;
use self::surveyor::Surveyor;
use crate::{
    alerts::{
        Dispatcher, HeartbeatStatus, NewSilence, Pulse, ReceiverStatus, Silence, SilenceRefusal,
        Silences, Trial, TrialOutcome, UnknownReceiver,
    },
    config::Config,
    fleet::{
        Fleet,
        overview::{Overview, Survey},
        view::{FleetView, Glance, NodeView},
    },
    journal::{Gate, Journal, Ticket},
    metrics::Counters,
    store::{Batch, Store},
    trust::{Trust, TrustStatus},
};

/// What every part of a running collector shares.
pub struct Hub {
    fleet: Mutex<Fleet>,
    /// Locked after the fleet, and before the journal.
    dispatcher: Mutex<Dispatcher>,
    surveyor: Surveyor,
    pulse: Pulse,
    config_error: Mutex<Option<String>>,
    /// Changes on their way to the store.
    pub journal: Arc<Journal>,
    /// The store, for reading.
    pub store: Store,
    /// What has been received and refused.
    pub counters: Counters,
    /// Certificates and credentials.
    pub trust: Arc<Trust>,
}

/// How the collector itself is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CollectorStatus {
    /// Its version.
    pub version: String,
    /// Why it cannot write to its store, if it cannot.
    pub store_error: Option<String>,
    /// How delivery to each receiver is going.
    pub receivers: Vec<ReceiverStatus>,
    /// How its heartbeat is going, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<HeartbeatStatus>,
    /// Why the config file as it is now was refused, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_error: Option<String>,
    /// How its certificates and credentials are.
    #[serde(default)]
    pub trust: TrustStatus,
}

/// The answer of `GET /api/v1/nodes`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// The cluster.
    #[serde(flatten)]
    pub fleet: FleetView,
    /// The collector that watches it.
    pub collector: CollectorStatus,
}

impl CollectorStatus {
    /// Whether there is no receiver that a node's finding could reach.
    pub fn tells_nobody(&self) -> bool {
        self.receivers.iter().all(|receiver| receiver.unreachable.is_some())
    }

    /// What is wrong with it, a sentence each.
    pub fn problems(&self) -> Vec<String> {
        let store = self.store_error.iter().map(|error| {
            format!("The store is failing, so a restart would lose recent changes: {error}")
        });
        let receivers = self.receivers.iter().filter_map(
            |ReceiverStatus { name, pending, last_error, .. }| {
                Some(format!(
                    "Alerts are not reaching {name} ({pending} waiting): {}",
                    last_error.as_ref()?
                ))
            },
        );
        let heartbeat = self.heartbeat.as_ref().and_then(|it| it.last_error.as_ref());
        let heartbeat = heartbeat.map(|error| format!("The heartbeat does not go out: {error}"));
        let config = self.config_error.iter().map(|error| {
            format!("The config was refused, and the one before it stays in use: {error}")
        });
        let trust = self.trust.problems.iter().cloned();
        store.chain(receivers).chain(heartbeat).chain(config).chain(trust).collect()
    }
}

impl Hub {
    /// Joins the parts.
    pub fn new(
        fleet: Fleet,
        dispatcher: Dispatcher,
        journal: Arc<Journal>,
        store: Store,
        trust: Arc<Trust>,
    ) -> std::io::Result<Self> {
        Ok(Self {
            fleet: Mutex::new(fleet),
            dispatcher: Mutex::new(dispatcher),
            surveyor: Surveyor::start()?,
            pulse: Pulse::default(),
            config_error: Mutex::default(),
            journal,
            store,
            counters: Counters::default(),
            trust,
        })
    }

    /// Changes the fleet, and stores and sends what follows. The ticket stands for those changes.
    pub fn update<T>(&self, change: impl FnOnce(&mut Fleet, Timestamp) -> T) -> (T, Ticket) {
        // The lock is held to the end, so that alerts are queued in the order in which they arose.
        let mut fleet = self.fleet.lock();
        let now = Timestamp::now();
        let outcome = change(&mut fleet, now);
        let batch = Batch::new(fleet.take_changes());
        let alerts = batch.alerts.clone();
        let mut dispatcher = self.dispatcher.lock();
        let open = dispatcher.is_behind(now).then(|| fleet.open_alerts(now));
        let ticket = self.journal.append_with(batch, |deliveries, ticket| {
            dispatcher.tell(&alerts, open.as_deref().map(|open| (open, now)), deliveries, ticket);
        });
        for alert in alerts {
            let node = alert.node.as_ref().map_or("", |node| node.as_str());
            let summary = alert.findings.first().map_or("", |finding| &finding.summary);
            tracing::info!(id = alert.id, node, status = ?alert.status, severity = %alert.severity, summary, "alert");
        }
        (outcome, ticket)
    }

    /// Judges, routes and sends by this config from now on.
    pub fn reconfigure(&self, config: &Config) {
        self.pulse.configure(config.alerts.heartbeat.as_ref());
        self.update(|fleet, _| {
            fleet.set_settings(config.rules.clone());
            self.dispatcher.lock().configure(config);
        });
    }

    /// Says why the config file as it is now was refused, or that it was not.
    pub fn set_config_error(&self, error: Option<String>) {
        *self.config_error.lock() = error;
    }

    /// The silences in force.
    pub fn silences(&self) -> Silences {
        self.dispatcher.lock().silences()
    }

    /// Begins a silence, and waits until it is stored.
    pub async fn silence(&self, new: NewSilence) -> Result<Silence, SilenceRefusal> {
        self.stored(self.update(|_, now| self.dispatcher.lock().silence(new, now))).await
    }

    /// Ends a silence early. What it held back and still stands goes out.
    pub async fn unsilence(&self, id: &str) -> Option<Silence> {
        self.stored(self.update(|_, _| self.dispatcher.lock().unsilence(id))).await
    }

    async fn stored<T>(&self, (outcome, ticket): (T, Ticket)) -> T {
        self.journal.pass(Gate::new(ticket)).await;
        outcome
    }

    /// Sends a test alert, and says what each receiver made of it.
    pub async fn test_alert(&self, trial: Trial) -> Result<Vec<TrialOutcome>, UnknownReceiver> {
        let outcomes = self.dispatcher.lock().try_routes(trial)?;
        Ok(outcomes.await)
    }

    /// Sends the heartbeat. Ends only with an error.
    pub async fn beat(self: Arc<Self>) -> anyhow::Result<()> {
        // A fleet whose lock is stuck judges nothing, and must stop the heartbeat too.
        self.pulse.run(|| self.read(|_, now| self.dispatcher.lock().stuck_receivers(now))).await
    }

    /// Reads the fleet.
    pub fn read<T>(&self, read: impl FnOnce(&Fleet, Timestamp) -> T) -> T {
        read(&self.fleet.lock(), Timestamp::now())
    }

    /// How the collector itself is.
    pub fn collector_status(&self) -> CollectorStatus {
        let receivers =
            self.read(|fleet, _| self.dispatcher.lock().status(|it| fleet.has_pool(it)));
        CollectorStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            store_error: self.journal.error(),
            receivers,
            heartbeat: self.pulse.status(),
            config_error: self.config_error.lock().clone(),
            trust: self.trust.status(Timestamp::now()),
        }
    }

    /// Reads the whole fleet in turns, between which reports have the lock, and works on the result
    /// away from their threads.
    pub async fn survey<T, R: Send + 'static>(
        self: Arc<Self>,
        mut turn: impl FnMut(&Fleet, Timestamp) -> Option<T> + Send + 'static,
        work: impl FnOnce(&Self, T) -> R + Send + 'static,
    ) -> Result<R, SurveyFailed> {
        let hub = Arc::clone(&self);
        let survey = move || {
            loop {
                let fleet = hub.fleet.lock();
                let whole = turn(&fleet, Timestamp::now());
                MutexGuard::unlock_fair(fleet);
                if let Some(whole) = whole {
                    return work(&hub, whole);
                }
            }
        };
        self.surveyor.run(survey).await
    }

    /// Works on a glance at every node.
    pub async fn with_overview<R: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self, Overview) -> R + Send + 'static,
    ) -> Result<R, SurveyFailed> {
        let mut survey = Survey::<Glance>::default();
        self.survey(move |fleet, now| survey.take_turn(fleet, now), work).await
    }

    /// Works on the whole status of the cluster and the collector.
    pub async fn with_status<R: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(Status) -> R + Send + 'static,
    ) -> Result<R, SurveyFailed> {
        let mut survey = Survey::<NodeView>::default();
        let complete =
            |hub: &Self, fleet| work(Status { fleet, collector: hub.collector_status() });
        self.survey(move |fleet, now| survey.take_turn(fleet, now), complete).await
    }
}
