//! Commits a batch.

use sqlx::{SqliteConnection, query};

use super::{Batch, CLUSTER_ROW, Store, deliveries, departures};
use crate::{
    alerts::Alert,
    fleet::{MachineId, Node, RecordedEvent, view::MachineView},
    history::History,
    report::NodeName,
};

impl Store {
    /// Writes all of `batch` or none of it.
    pub async fn commit(&self, batch: &Batch) -> anyhow::Result<()> {
        let mut transaction = self.writer.begin().await?;
        let db = &mut *transaction;
        for (name, node) in &batch.nodes {
            if let Some(node) = node {
                save_node(db, node).await?;
            } else {
                query("DELETE FROM nodes WHERE name = $1")
                    .bind(name.as_str())
                    .execute(&mut *db)
                    .await?;
            }
        }
        if let Some(case) = &batch.cluster_case {
            save_row(db, CLUSTER_ROW, serde_json::to_string(case)?).await?;
        }
        for (id, departure) in &batch.departures {
            departures::save(db, id, departure.as_ref()).await?;
        }
        for (machine, history) in &batch.history {
            save_history(db, machine, history, false).await?;
        }
        for event in &batch.events {
            save_event(db, event).await?;
        }
        for alert in &batch.alerts {
            save_alert(db, alert).await?;
        }
        deliveries::save(db, &batch.deliveries).await?;
        Ok(transaction.commit().await?)
    }
}

async fn save_row(db: &mut SqliteConnection, name: &str, body: String) -> anyhow::Result<()> {
    let sql = "INSERT INTO nodes (name, body) VALUES ($1, $2)
               ON CONFLICT (name) DO UPDATE SET body = excluded.body";
    query(sql).bind(name).bind(body).execute(db).await?;
    Ok(())
}

async fn save_node(db: &mut SqliteConnection, node: &Node) -> anyhow::Result<()> {
    save_row(db, node.name.as_str(), serde_json::to_string(node)?).await?;
    let Some(machine) = node.machine.as_ref().map(MachineView::new) else { return Ok(()) };
    query(
        "INSERT INTO machines (id, node, last_seen, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE
         SET node = excluded.node, last_seen = excluded.last_seen, body = excluded.body",
    )
    .bind(machine.id.as_str())
    .bind(node.name.as_str())
    .bind(machine.last_seen.as_second())
    .bind(serde_json::to_string(&machine)?)
    .execute(db)
    .await?;
    Ok(())
}

pub(super) async fn save_history(
    db: &mut SqliteConnection,
    machine: &MachineId,
    history: &History,
    thinned: bool,
) -> anyhow::Result<()> {
    let Some(last_at) = history.last_second() else { return Ok(()) };
    query("INSERT INTO history (machine, thinned, last_at, readings) VALUES ($1, $2, $3, $4)")
        .bind(machine.as_str())
        .bind(i64::from(thinned))
        .bind(last_at)
        .bind(history.encode())
        .execute(db)
        .await?;
    Ok(())
}

async fn save_event(db: &mut SqliteConnection, recorded: &RecordedEvent) -> anyhow::Result<()> {
    query(
        "INSERT INTO events (node, spool, sequence, machine, received_at, body)
         VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
    )
    .bind(recorded.node.as_str())
    .bind(recorded.event.id.spool.cast_signed())
    .bind(recorded.event.id.sequence.cast_signed())
    .bind(recorded.machine.as_str())
    .bind(recorded.received_at.as_second())
    .bind(serde_json::to_string(&recorded.event)?)
    .execute(db)
    .await?;
    Ok(())
}

async fn save_alert(db: &mut SqliteConnection, alert: &Alert) -> anyhow::Result<()> {
    query("INSERT INTO alerts (id, node, at, body) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING")
        .bind(&alert.id)
        .bind(alert.node.as_ref().map(NodeName::as_str))
        .bind(alert.at.as_second())
        .bind(serde_json::to_string(alert)?)
        .execute(db)
        .await?;
    Ok(())
}
