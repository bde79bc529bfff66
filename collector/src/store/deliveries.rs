//! Writes and reads the outbox, the memos about each receiver, and the silences.

use anyhow::Context;
use sqlx::{SqliteConnection, query, query_as, query_scalar};

use super::{Store, read::parse_all};
use crate::{
    alerts::{Address, Deliveries, Recollection},
    finding::by_name,
};

pub(super) async fn save(db: &mut SqliteConnection, changes: &Deliveries) -> anyhow::Result<()> {
    for (receiver, alert) in &changes.queued {
        let sql =
            "INSERT INTO outbox (receiver, id, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        let insert = query(sql).bind(&**receiver).bind(&alert.id);
        insert.bind(serde_json::to_string(alert)?).execute(&mut *db).await?;
    }
    for (receiver, id) in &changes.settled {
        let settle = query("DELETE FROM outbox WHERE receiver = $1 AND id = $2");
        settle.bind(&**receiver).bind(id).execute(&mut *db).await?;
    }
    for ((Address { name, kind }, key), memo) in &changes.memos {
        let sql = if memo.is_some() {
            "INSERT INTO memos (receiver, kind, key, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (receiver, kind, key) DO UPDATE SET body = excluded.body"
        } else {
            "DELETE FROM memos WHERE receiver = $1 AND kind = $2 AND key = $3"
        };
        let mut change = query(sql).bind(&**name).bind(kind.to_string()).bind(key);
        if let Some(memo) = memo {
            change = change.bind(serde_json::to_string(memo)?);
        }
        change.execute(&mut *db).await?;
    }
    for (id, silence) in &changes.silences {
        let change = match silence {
            Some(silence) => {
                query("INSERT INTO silences (id, body) VALUES ($1, $2) ON CONFLICT DO NOTHING")
                    .bind(id.as_str())
                    .bind(serde_json::to_string(silence)?)
            }
            None => query("DELETE FROM silences WHERE id = $1").bind(id.as_str()),
        };
        change.execute(&mut *db).await?;
    }
    Ok(())
}

impl Store {
    /// What receivers know, and have yet to be told.
    pub async fn recollection(&self) -> anyhow::Result<Recollection> {
        let silences = query_scalar("SELECT body FROM silences").fetch_all(&self.readers).await?;
        let mut all = Recollection { silences: parse_all(&silences)?, ..Recollection::default() };
        let sql = "SELECT receiver, body FROM outbox ORDER BY position";
        let rows: Vec<(String, String)> = query_as(sql).fetch_all(&self.readers).await?;
        for (receiver, body) in rows {
            let name = receiver.parse().map_err(anyhow::Error::msg)?;
            all.queued.push((name, serde_json::from_str(&body)?));
        }
        let sql = "SELECT receiver, kind, body FROM memos";
        let rows: Vec<(String, String, String)> = query_as(sql).fetch_all(&self.readers).await?;
        for (receiver, kind, body) in rows {
            let context = || format!("what is stored for the receiver {receiver} is damaged");
            let name = receiver.parse().map_err(anyhow::Error::msg)?;
            let address = Address { name, kind: by_name(&kind).with_context(context)? };
            let memo = serde_json::from_str(&body).with_context(context)?;
            all.memos.entry(address).or_default().push(memo);
        }
        Ok(all)
    }
}
