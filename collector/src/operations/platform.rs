//! GKE and BOSH behind one face, and the collector's loop over them.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use tokio::{sync::Mutex, time};

use super::{Assessment, Nodes, Testimony, bosh, gke};
use crate::{config::OperationRules, finding::Check, hub::Hub, reload::LiveConfig};

/// What manages a cluster's machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the products' names")]
pub enum Platform {
    Gke,
    Bosh,
}

impl Platform {
    /// The check that its findings belong to.
    pub fn check(self) -> Check {
        match self {
            Self::Gke => Check::Gke,
            Self::Bosh => Check::Director,
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Gke => "GKE",
            Self::Bosh => "BOSH",
        })
    }
}

/// Reads one platform.
#[allow(missing_docs, reason = "the products' names")]
pub enum Watcher {
    Gke(Box<gke::Watcher>),
    Bosh(Box<bosh::Watcher>),
}

impl Watcher {
    /// Which.
    pub fn platform(&self) -> Platform {
        match self {
            Self::Gke(_) => Platform::Gke,
            Self::Bosh(_) => Platform::Bosh,
        }
    }

    /// Reads it once. `with_vms` also has a Director ask each VM for its state.
    pub async fn look(
        &mut self,
        nodes: &Nodes,
        rules: &OperationRules,
        with_vms: bool,
    ) -> (Assessment, Vec<Testimony>) {
        match self {
            Self::Gke(gke) => {
                let reading = gke.read().await;
                (gke.assess(&reading, nodes, &rules.gke, Timestamp::now()), reading.testimony())
            }
            Self::Bosh(bosh) => {
                bosh.focus(nodes);
                let reading =
                    if with_vms { bosh.read_for_preflight().await } else { bosh.read().await };
                (bosh.assess(&reading, nodes, &rules.bosh, Timestamp::now()), reading.testimony())
            }
        }
    }
}

/// A watcher that outlasts each term of a replica, with its logins.
#[derive(Clone)]
pub struct Shared(Platform, Arc<Mutex<Watcher>>);

impl Shared {
    /// Takes it over.
    pub fn new(watcher: Watcher) -> Self {
        Self(watcher.platform(), Arc::new(Mutex::new(watcher)))
    }

    /// Which platform it reads.
    pub fn platform(&self) -> Platform {
        self.0
    }

    /// Keeps the fleet's view of it current. Never ends.
    pub async fn follow(self, mut config: LiveConfig, hub: Arc<Hub>) -> anyhow::Result<()> {
        let (platform, mut watcher) = (self.0, self.1.lock().await);
        let mut was_read = None;
        loop {
            let rules = config.borrow().rules.operations.clone();
            let nodes = hub.read(|fleet, _| fleet.known_nodes());
            let (assessment, testimony) = watcher.look(&nodes, &rules, false).await;
            let gap = assessment.not_checked.first();
            match gap {
                _ if was_read.replace(gap.is_none()) == Some(gap.is_none()) => {}
                Some(gap) => tracing::warn!("cannot read {}: {}", gap.what, gap.reason),
                None => tracing::info!("{platform} is being read"),
            }
            hub.update(|fleet, now| fleet.set_assessment(platform, assessment, &testimony, now));
            let new_rules = config.wait_for(|config| config.rules.operations != rules);
            let _ = time::timeout(rules.read_every.unsigned_abs(), new_rules).await;
        }
    }
}
