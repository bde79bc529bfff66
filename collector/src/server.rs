//! Starts a collector's parts, and stops them all when one ends.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use tokio::{
    net::TcpListener,
    sync::watch,
    task::JoinSet,
    time::{self, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;

use crate::{
    alerts::Dispatcher,
    config::{Config, Name, PageUrl},
    fleet::Fleet,
    hub::Hub,
    ingest,
    journal::Journal,
    kubernetes, operations,
    reload::{ConfigFile, LiveConfig, Reloader},
    store::Store,
    trust::{self, Trust},
    web,
};

const TICK: Duration = Duration::from_millis(500);
const PRUNE_EVERY: Duration = Duration::from_mins(5);
const DRAIN_WITHIN: Duration = Duration::from_secs(2);
const LAST_COMMIT_WITHIN: Duration = Duration::from_secs(10);

/// What a collector needs to start.
pub struct Settings {
    /// The cluster's name.
    pub cluster: Name,
    /// The config file's contents, with the flags applied.
    pub config: Config,
    /// The file to follow, if it can change.
    pub config_file: Option<ConfigFile>,
    /// Where the database is.
    pub data_dir: PathBuf,
    /// Where agents connect.
    pub grpc: SocketAddr,
    /// Where people and programs do.
    pub http: SocketAddr,
    /// Who may use the page and the API.
    pub access: web::Access,
    /// Certificates and credentials.
    pub trust: trust::Settings,
    /// The cluster to watch, if any.
    pub kubernetes: Option<kubernetes::Settings>,
    /// The platforms to watch.
    pub platforms: Vec<operations::Watcher>,
}

/// A collector that has its ports and its state, and is not yet serving.
pub struct Server {
    hub: Arc<Hub>,
    config: Config,
    reloader: Option<Reloader>,
    access: web::Access,
    kubernetes: Option<kubernetes::Settings>,
    platforms: Vec<operations::Watcher>,
    grpc: TcpListener,
    http: TcpListener,
}

impl Server {
    /// Binds the ports and loads the stored state.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        let Settings {
            cluster,
            config,
            config_file,
            data_dir,
            grpc,
            http,
            access,
            trust,
            kubernetes,
            platforms,
        } = settings;
        let grpc = TcpListener::bind(grpc)
            .await
            .with_context(|| format!("cannot listen on {grpc} (--grpc)"))?;
        let http = TcpListener::bind(http)
            .await
            .with_context(|| format!("cannot listen on {http} (--http)"))?;
        let store = Store::open(&data_dir).await?;
        let trust = Arc::new(Trust::start(trust, &data_dir).await?);
        let journal = Arc::new(Journal::default());
        let own_page = PageUrl::localhost(http.local_addr()?.port());
        let recollection = store.recollection().await?;
        let dispatcher =
            Dispatcher::new(cluster.clone(), own_page, Arc::clone(&journal), recollection)?;
        let saved = store.saved_fleet(Timestamp::now()).await?;
        let mut fleet = Fleet::new(cluster, config.rules.clone(), saved, Timestamp::now());
        for watcher in &platforms {
            fleet.follow_platform(watcher.platform(), Timestamp::now());
        }
        if kubernetes.is_some() {
            fleet.follow_cluster(Timestamp::now());
        }
        let hub = Arc::new(Hub::new(fleet, dispatcher, journal, store, trust));
        hub.reconfigure(&config);
        let reloader = config_file.map(Reloader::new).transpose()?;
        Ok(Self { hub, config, reloader, access, kubernetes, platforms, grpc, http })
    }

    /// Where agents connect.
    pub fn grpc_address(&self) -> std::io::Result<SocketAddr> {
        self.grpc.local_addr()
    }

    /// The TLS that agents meet, if any.
    pub fn tls(&self) -> Option<&trust::Tls> {
        self.hub.trust.tls.as_ref()
    }

    /// Where people and programs connect.
    pub fn http_address(&self) -> std::io::Result<SocketAddr> {
        self.http.local_addr()
    }

    /// Serves until `stop`, or until a part fails, and then saves everything.
    pub async fn run(self, stop: CancellationToken) -> anyhow::Result<()> {
        let Self { hub, config, reloader, access, kubernetes, platforms, grpc, http } = self;
        // The sender lives to the end, even with no file to follow, since its parts wait on it.
        let (new_config, config) = watch::channel(config);
        let stop = stop.child_token();
        let stop_journal = CancellationToken::new();
        let mut journal =
            tokio::spawn(Arc::clone(&hub.journal).run(hub.store.clone(), stop_journal.clone()));
        let mut parts = JoinSet::new();
        parts.spawn(ingest::serve(grpc, Arc::clone(&hub), config.clone(), stop.clone()));
        parts.spawn(Arc::clone(&hub.trust).run(stop.clone()));
        parts.spawn(web::serve(http, Arc::clone(&hub), access, config.clone(), stop.clone()));
        if let Some(kubernetes) = kubernetes {
            parts.spawn(kubernetes::follow(kubernetes, Arc::clone(&hub), stop.clone()));
        }
        for watcher in platforms {
            parts.spawn(operations::follow(
                watcher,
                config.clone(),
                Arc::clone(&hub),
                stop.clone(),
            ));
        }
        parts.spawn(tick(Arc::clone(&hub), stop.clone()));
        parts.spawn(until(stop.clone(), Arc::clone(&hub).beat()));
        parts.spawn(until(stop.clone(), prune(hub.store.clone(), config)));
        if let Some(reloader) = reloader {
            parts.spawn(until(stop.clone(), reloader.run(Arc::clone(&hub), new_config.clone())));
        }

        let outcome = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            Some(ended) = parts.join_next() => ended?.and(Err(anyhow!("a part of the collector ended"))),
            ended = &mut journal => return ended.context("the journal failed"),
        };
        stop.cancel();
        let _ =
            time::timeout(DRAIN_WITHIN, async { while parts.join_next().await.is_some() {} }).await;
        hub.update(Fleet::save_all);
        stop_journal.cancel();
        let finish = async {
            journal.await?;
            hub.store.close().await;
            anyhow::Ok(())
        };
        time::timeout(LAST_COMMIT_WITHIN, finish)
            .await
            .context("the last commit did not finish")??;
        outcome
    }
}

async fn until(
    stop: CancellationToken,
    part: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    stop.run_until_cancelled(part).await.unwrap_or(Ok(()))
}

async fn tick(hub: Arc<Hub>, stop: CancellationToken) -> anyhow::Result<()> {
    let mut ticks = time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while stop.run_until_cancelled(ticks.tick()).await.is_some() {
        hub.update(Fleet::tick);
    }
    Ok(())
}

async fn prune(store: Store, config: LiveConfig) -> anyhow::Result<()> {
    loop {
        let retention = config.borrow().retention;
        if let Err(error) = store.prune(&retention, Timestamp::now()).await {
            tracing::warn!("cannot delete old history: {error:#}");
        }
        time::sleep(PRUNE_EVERY).await;
    }
}
