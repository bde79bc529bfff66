use jiff::Timestamp;
use tempfile::TempDir;

use super::*;
use crate::{
    config::{Name, Retention},
    fleet::{
        Fleet,
        simulation::{GIB, Simulation, secs},
    },
    history::Metric,
    report::{Event, EventId, EventKind},
};

fn receivers() -> Vec<Name> {
    vec![Name::webhook_flag(1), Name::webhook_flag(2)]
}

/// The fleet's changes, with each alert queued for both receivers.
fn batch(fleet: &mut Fleet) -> Batch {
    let mut batch = Batch::new(fleet.take_changes());
    for alert in &batch.alerts {
        batch.deliveries.queued.extend(receivers().into_iter().map(|it| (it, Arc::clone(alert))));
    }
    batch
}

async fn undelivered(store: &Store) -> Vec<(Name, crate::alerts::Alert)> {
    store.recollection().await.unwrap().queued
}

async fn commit(store: &Store, fleet: &mut Fleet) {
    store.commit(&batch(fleet)).await.unwrap();
}

/// Ten minutes of a node whose disk is full for one of them, which makes two alerts.
async fn store_an_incident(store: &Store) -> Simulation {
    let mut sim = Simulation::new();
    for step in 0..120 {
        sim.disk().bytes.available = if (12..24).contains(&step) { GIB } else { 50 * GIB };
        sim.now += secs(5);
        sim.snapshot.uptime += secs(5);
        sim.fleet.snapshot(&sim.session, sim.snapshot.clone(), sim.now).unwrap();
    }
    let id = EventId { spool: u64::MAX, sequence: 1 };
    let event = Event {
        id,
        boot_id: "boot-1".into(),
        at: sim.now,
        uptime: secs(1),
        kind: EventKind::Shutdown,
    };
    sim.fleet.event(&sim.session, event, sim.now).unwrap();
    commit(store, &mut sim.fleet).await;
    sim
}

async fn disk_points(store: &Store, sim: &Simulation) -> Vec<u64> {
    let machine = sim.node().machine.unwrap().id;
    let history = store.history(&machine, Timestamp::UNIX_EPOCH).await.unwrap();
    let series = history.series_since(Timestamp::UNIX_EPOCH).into_iter();
    let disk = series.filter(|series| series.metric == Metric::DiskAvailableBytes);
    disk.flat_map(|series| series.points).map(|(_, value)| value / GIB).collect()
}

#[tokio::test]
async fn what_was_committed_is_there_after_reopening() {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let sim = store_an_incident(&store).await;
    let mut settled = Batch::default();
    settled
        .deliveries
        .settled
        .push((Name::webhook_flag(1), undelivered(&store).await[0].1.id.clone()));
    store.commit(&settled).await.unwrap();
    store.close().await;
    drop(store);

    let store = Store::open(folder.path()).await.unwrap();
    let saved = store.saved_fleet(sim.now).await.unwrap();
    assert_eq!(saved.nodes[0].machine.as_ref().unwrap().snapshot.as_ref(), Some(&sim.snapshot));
    assert_eq!(disk_points(&store, &sim).await.len(), 120);
    assert_eq!(store.events("node-1", 10).await.unwrap()[0].id.spool, u64::MAX);
    let waiting = undelivered(&store).await;
    let waiting: Vec<_> =
        waiting.iter().map(|(to, alert)| format!("{to} {:?}", alert.status)).collect();
    assert_eq!(waiting[0], "webhook-2 Firing");
    assert_eq!(waiting.len(), 3);
}

#[tokio::test]
async fn the_past_is_thinned_and_then_deleted_but_an_undelivered_alert_is_kept() {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let mut sim = store_an_incident(&store).await;
    // The last 15 minutes of a machine are spared, and here they hold two readings.
    sim.disk().bytes.available = 40 * GIB;
    for pause in [1000, 5] {
        sim.now += secs(pause);
        sim.fleet.snapshot(&sim.session, sim.snapshot.clone(), sim.now).unwrap();
    }
    sim.fleet.save_all(sim.now);
    commit(&store, &mut sim.fleet).await;
    let after_hours = |hours: i64| sim.now + secs(hours * 3600);

    store.prune(&Retention::default(), after_hours(0)).await.unwrap();
    assert_eq!(disk_points(&store, &sim).await.len(), 122);
    store.prune(&Retention::default(), after_hours(3)).await.unwrap();
    assert_eq!(disk_points(&store, &sim).await, [1, 50, 50, 40, 40]);
    store.prune(&Retention::default(), after_hours(8 * 24)).await.unwrap();
    assert_eq!(disk_points(&store, &sim).await, [40, 40]);
    assert_eq!(store.events("node-1", 10).await.unwrap().len(), 1);

    store.prune(&Retention::default(), after_hours(31 * 24)).await.unwrap();
    assert!(store.events("node-1", 10).await.unwrap().is_empty());
    assert!(disk_points(&store, &sim).await.is_empty());
    assert!(store.alerts("node-1", 10).await.unwrap().is_empty());
    assert_eq!(undelivered(&store).await.len(), 4);
}

#[tokio::test]
async fn a_database_in_use_or_from_the_future_is_refused() {
    let folder = TempDir::new().unwrap();
    let refusal = async || format!("{:#}", Store::open(folder.path()).await.err().unwrap());
    let store = Store::open(folder.path()).await.unwrap();
    assert!(refusal().await.ends_with("another collector is using it"));

    let future =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                  VALUES (99, 'future', 1, x'00', 0)";
    sqlx::query(future).execute(&store.writer).await.unwrap();
    store.close().await;
    drop(store);
    assert!(refusal().await.contains("a newer Forenode wrote it (schema 99"));
}

#[tokio::test]
async fn changes_wait_in_the_journal_while_the_store_fails() {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path()).await.unwrap();
    let run = async |sql: &'static str| sqlx::query(sql).execute(&store.writer).await.unwrap();
    run("PRAGMA query_only = ON").await;
    let journal = Arc::new(crate::journal::Journal::default());
    let stop = tokio_util::sync::CancellationToken::new();
    tokio::spawn(Arc::clone(&journal).run(store.clone(), stop));

    let mut sim = Simulation::new();
    sim.disk().bytes.available = GIB;
    sim.fleet.snapshot(&sim.session, sim.snapshot.clone(), sim.now).unwrap();
    let ticket = journal.append(batch(&mut sim.fleet));
    let failure = async {
        while journal.error().is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = journal.committed(ticket) => panic!("a failed commit was acknowledged"),
        () = failure => {}
    }
    run("PRAGMA query_only = OFF").await;
    journal.committed(ticket).await;
    assert_eq!((journal.error(), undelivered(&store).await.len()), (None, 2));
}
