//! Reads what was stored.

use anyhow::Context;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::{query_as, query_scalar};

use super::{CLUSTER_ROW, Store};
use crate::{
    alerts::Alert,
    fleet::{MachineId, Saved},
    history::History,
    report::Event,
};

pub(super) fn parse_all<T: DeserializeOwned>(bodies: &[String]) -> anyhow::Result<Vec<T>> {
    Ok(bodies.iter().map(|body| serde_json::from_str(body)).collect::<Result<_, _>>()?)
}

impl Store {
    /// The state to rebuild the fleet from.
    pub async fn saved_fleet(&self, now: Timestamp) -> anyhow::Result<Saved> {
        let rows: Vec<(String, String)> =
            query_as("SELECT name, body FROM nodes").fetch_all(&self.readers).await?;
        let mut saved = Saved { departures: self.open_departures(now).await?, ..Saved::default() };
        for (name, body) in rows {
            let context = || format!("the stored state of {name:?} is damaged");
            if name == CLUSTER_ROW {
                saved.cluster_case = serde_json::from_str(&body).with_context(context)?;
            } else {
                saved.nodes.push(serde_json::from_str(&body).with_context(context)?);
            }
        }
        Ok(saved)
    }

    /// A machine's readings from about `start` on.
    pub async fn history(&self, machine: &MachineId, start: Timestamp) -> anyhow::Result<History> {
        let sql = "SELECT readings FROM history WHERE machine = $1 AND last_at >= $2";
        let select = query_scalar(sql).bind(machine.as_str()).bind(start.as_second());
        let chunks: Vec<Vec<u8>> = select.fetch_all(&self.readers).await?;
        let mut history = History::default();
        for chunk in chunks {
            history.merge(&History::decode(&chunk)?);
        }
        Ok(history)
    }

    /// A node's latest events, newest first.
    pub async fn events(&self, node: &str, most: u32) -> anyhow::Result<Vec<Event>> {
        let sql = "SELECT body FROM events WHERE node = $1
                   ORDER BY received_at DESC, sequence DESC LIMIT $2";
        let select = query_scalar(sql).bind(node).bind(i64::from(most));
        parse_all(&select.fetch_all(&self.readers).await?)
    }

    /// A node's latest alerts, newest first.
    pub async fn alerts(&self, node: &str, most: u32) -> anyhow::Result<Vec<Alert>> {
        let sql = "SELECT body FROM alerts WHERE node = $1 ORDER BY position DESC LIMIT $2";
        let select = query_scalar(sql).bind(node).bind(i64::from(most));
        parse_all(&select.fetch_all(&self.readers).await?)
    }
}
