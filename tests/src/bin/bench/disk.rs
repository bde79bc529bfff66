//! The disk that a node takes once its history is as long as the default retention lets it be.

use forenode::{store::Store, units::float};
use forenode_tests::{
    crowd,
    postgres::{self, Postgres},
    wait::block_on,
};
use tempfile::TempDir;

use crate::report;

const NODES: usize = 20;
/// A day past the retention, so that it deletes as much as it adds.
const DAYS: i32 = 8;
/// 15,000 nodes then fit in the chart's default volume, with room for a backup.
const TARGET_KIB: f64 = 340.0;

/// Prints the figures, and returns whether they meet their target.
pub fn run(full: bool) -> bool {
    if !full {
        return true;
    }
    let folder = TempDir::new().expect("a folder");
    let on_sqlite = || {
        let file = folder.path().join("forenode.db");
        let with = |nodes| {
            let store = block_on(Store::open(folder.path())).expect("a store");
            block_on(crowd::live_through(nodes, DAYS, &store));
            block_on(store.close());
            file.metadata().expect("a database").len()
        };
        let empty = with(0);
        with(NODES) - empty
    };
    let on_postgres = || {
        let server = Postgres::start();
        let store = block_on(postgres::lead(&server.url()));
        let size = || server.sql("SELECT pg_database_size('nodes')").trim().parse::<u64>();
        let empty = size().expect("a size");
        block_on(crowd::live_through(NODES, DAYS, &store));
        // Days pass in seconds here, which autovacuum cannot follow.
        server.sql("VACUUM FULL");
        size().expect("a size") - empty
    };
    [("disk, SQLite", on_sqlite()), ("disk, PostgreSQL", on_postgres())].into_iter().fold(
        true,
        |met, (name, bytes)| {
            let kib = float(bytes) / float(NODES as u64) / 1024.0;
            let figures = format!("{NODES} nodes for {DAYS} days: {kib:.0} KiB a node");
            met & report(name, &figures, &format!("<= {TARGET_KIB} KiB"), kib <= TARGET_KIB)
        },
    )
}
