//! State, history and the alert outbox, in SQLite. No other module holds SQL.

mod batch;
mod deliveries;
mod departures;
mod read;
mod retention;
mod write;

use std::{
    fs::{self, File, TryLockError},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, anyhow, bail};
use sqlx::{
    SqlSafeStr, SqlitePool,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    sqlite::{
        SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions,
        SqliteSynchronous,
    },
};

pub use self::batch::Batch;

/// In order. One that has been released is never edited: its checksum is in every database.
const MIGRATIONS: [(&str, &str); 1] =
    [("initial", include_str!("../migrations/sqlite/0001_initial.sql"))];

/// The name under which the cluster's own findings are stored. No node can have it.
const CLUSTER_ROW: &str = "";

/// A handle on the database.
#[derive(Clone)]
pub struct Store {
    /// SQLite has one writer at a time, so a single connection queues writers fairly.
    writer: SqlitePool,
    readers: SqlitePool,
    _lock: Arc<File>,
}

impl Store {
    /// Opens the database in `folder`, creating and migrating it as needed.
    pub async fn open(folder: &Path) -> anyhow::Result<Self> {
        let context = || format!("cannot use the data folder {}", folder.display());
        let lock = lock(folder).with_context(context)?;
        let options = SqliteConnectOptions::new()
            .filename(folder.join("forenode.db"))
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            // An acknowledged event must outlive a power cut, which WAL's usual NORMAL does not promise.
            .synchronous(SqliteSynchronous::Full);
        let writing = options.clone().auto_vacuum(SqliteAutoVacuum::Incremental);
        let pool = |connections| SqlitePoolOptions::new().max_connections(connections);
        let writer = pool(1).connect_with(writing).await.with_context(context)?;
        migrate(&writer).await.with_context(context)?;
        let readers = pool(2).connect_lazy_with(options.read_only(true));
        Ok(Self { writer, readers, _lock: Arc::new(lock) })
    }

    /// Closes it, which folds the write-ahead log into the main file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

/// Two collectors on one database would each send every alert, and undo each other's state.
fn lock(folder: &Path) -> anyhow::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join("forenode.lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another collector is using it"),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

async fn migrate(pool: &SqlitePool) -> anyhow::Result<()> {
    let migrations = MIGRATIONS.into_iter().zip(1..).map(|((name, sql), version)| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    let outcome = Migrator::with_migrations(migrations.collect()).run(pool).await;
    outcome.map_err(|error| match error {
        MigrateError::VersionMissing(version) => anyhow!(
            "a newer Forenode wrote it (schema {version}; this one knows up to {})",
            MIGRATIONS.len()
        ),
        other => other.into(),
    })
}

#[cfg(test)]
mod tests;
