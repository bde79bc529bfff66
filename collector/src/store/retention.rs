//! Thins and deletes the past, in short transactions, so that alerts never queue behind it for long.

use jiff::{SignedDuration, Timestamp};
use sqlx::{query, query_scalar};

use super::{Store, write::save_history};
use crate::{config::Retention, departures::LAST_MINUTES, fleet::MachineId, history::History};

const THINNED_STEP: SignedDuration = SignedDuration::from_mins(5);
const HOUR: i64 = 3600;
const ROWS_AT_ONCE: u32 = 2000;

impl Store {
    /// Applies `retention` as of `now`.
    pub async fn prune(&self, retention: &Retention, now: Timestamp) -> anyhow::Result<()> {
        let detail_from = (now - *retention.detail).as_second();
        self.thin_history(detail_from - detail_from.rem_euclid(HOUR)).await?;
        let deletions = [
            (
                "DELETE FROM history WHERE id IN
                 (SELECT id FROM history WHERE thinned = 1 AND last_at < $1 LIMIT $2)",
                retention.history,
            ),
            (
                "DELETE FROM departures WHERE id IN
                 (SELECT id FROM departures WHERE at < $1 LIMIT $2)",
                retention.events,
            ),
            (
                "DELETE FROM history WHERE id IN
                 (SELECT id FROM history WHERE thinned = 2 AND last_at < $1 - 3600 LIMIT $2)",
                retention.events,
            ),
            (
                "DELETE FROM events WHERE (node, spool, sequence) IN
                 (SELECT node, spool, sequence FROM events WHERE received_at < $1 LIMIT $2)",
                retention.events,
            ),
            (
                "DELETE FROM alerts WHERE id IN (SELECT id FROM alerts WHERE at < $1 LIMIT $2)",
                retention.events,
            ),
            (
                "DELETE FROM machines WHERE id IN
                 (SELECT id FROM machines WHERE last_seen < $1 LIMIT $2)",
                retention.events,
            ),
        ];
        for (sql, period) in deletions {
            let delete =
                || query(sql).bind((now - *period).as_second()).bind(i64::from(ROWS_AT_ONCE));
            while delete().execute(&self.writer).await?.rows_affected() == u64::from(ROWS_AT_ONCE) {
            }
        }
        query("PRAGMA incremental_vacuum(5000)").fetch_all(&self.writer).await?;
        Ok(())
    }

    async fn thin_history(&self, before: i64) -> anyhow::Result<()> {
        let sql = "SELECT DISTINCT machine FROM history WHERE thinned = 0 AND last_at < $1";
        let machines: Vec<String> = query_scalar(sql).bind(before).fetch_all(&self.readers).await?;
        for machine in machines {
            let mut transaction = self.writer.begin().await?;
            // Each machine's last minutes stay whole, whether or not its departure is known yet.
            let newest = query_scalar("SELECT max(last_at) FROM history WHERE machine = $1");
            let newest: i64 = newest.bind(&machine).fetch_one(&mut *transaction).await?;
            let sql = "DELETE FROM history WHERE machine = $1 AND thinned = 0 AND last_at < $2
                       RETURNING readings";
            let take =
                query_scalar(sql).bind(&machine).bind(before.min(newest - LAST_MINUTES.as_secs()));
            let chunks: Vec<Vec<u8>> = take.fetch_all(&mut *transaction).await?;
            if newest < before {
                let sql = "UPDATE history SET thinned = 2 WHERE machine = $1 AND thinned = 0";
                query(sql).bind(&machine).execute(&mut *transaction).await?;
            }
            let mut thinned = History::default();
            for chunk in chunks {
                thinned.merge(&History::decode(&chunk)?.thinned(THINNED_STEP));
            }
            save_history(&mut transaction, &MachineId::from(machine), &thinned, true).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}
