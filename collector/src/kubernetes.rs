//! What the collector reads from Kubernetes, and the little that it writes there.

mod drains;
mod failures;
mod feeds;
mod machine;
mod names;
mod node;
mod pod;
mod publish;
mod selector;
mod succession;
mod watch;

use std::{error::Error, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use tokio_util::sync::CancellationToken;

pub use self::{
    failures::{LocalFailure, LocalFailures, local_failures},
    machine::ZONE_LABELS,
    names::{PodName, PodNames},
    node::{Condition, ConditionStatus, NodeObject},
    pod::{PodHealth, PodObject, Workload},
    selector::Selector,
};
use crate::{hub::Hub, system_roots, text::clean};

const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// A client for the pod's own service account. Nothing is sent until it is used.
pub fn in_cluster() -> anyhow::Result<Client> {
    client(Config::incluster().context("this is not a pod with a service account (--in-cluster)")?)
}

/// A client from `file`, or else from the kubeconfig that `kubectl` would use.
pub async fn from_kubeconfig(
    file: Option<&Path>,
    context: Option<String>,
) -> anyhow::Result<Client> {
    client(read_kubeconfig(file, context).await?)
}

/// The settings of that connection.
pub async fn read_kubeconfig(
    file: Option<&Path>,
    context: Option<String>,
) -> anyhow::Result<Config> {
    let kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    if let Err(KubeconfigError::ReadConfig(error, path)) = &kubeconfig {
        anyhow::bail!("cannot use the kubeconfig {}: {error}", path.display());
    }
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = async { Config::from_custom_kubeconfig(kubeconfig?, &options).await };
    // Its errors already hold the text of their causes.
    config.await.map_err(|error| anyhow::anyhow!("cannot use the kubeconfig: {error}"))
}

/// Connects with these settings.
pub fn client(mut config: Config) -> anyhow::Result<Client> {
    config.connect_timeout = Some(CONNECT_WITHIN);
    if config.root_cert.is_none() {
        let is_https = |url: &http::Uri| url.scheme_str() == Some("https");
        let is_tls = is_https(&config.cluster_url) || config.proxy_url.iter().any(is_https);
        if is_tls && !config.accept_invalid_certs {
            system_roots::require().context("the kubeconfig names no certificate-authority")?;
        } else {
            // Or kube would insist on the system's roots, and never use them.
            config.root_cert = Some(Vec::new());
        }
    }
    Client::try_from(config).context("cannot set up the Kubernetes client")
}

/// How the collector follows its cluster.
#[derive(Clone)]
pub struct Settings {
    /// Its connection.
    pub client: Client,
    /// The Linux nodes that should have an agent.
    pub agent_nodes: Selector,
    /// Whether to write a condition and Events.
    pub publish: bool,
    /// The collector's own pod.
    pub pod_name: Option<String>,
}

/// Keeps the fleet's view of the cluster current until `stop`.
pub async fn follow(
    settings: Settings,
    hub: Arc<Hub>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let Settings { client, agent_nodes, publish, pod_name } = &settings;
    let stock = drains::Stock::new();
    tokio::select! {
        () = stop.cancelled() => {}
        () = feeds::probe_api(&hub, client) => {}
        () = feeds::nodes(&hub, client, agent_nodes, &stock) => {}
        () = feeds::leases(&hub, client) => {}
        () = feeds::pods(&hub, client, &stock) => {}
        () = stock.keep_current(client) => {}
        ended = stock.keep_predicting(&hub) => ended.context("predicting drains failed")?,
        () = publish::run(&hub, client), if *publish => {}
        successor = succession::await_successor(client, pod_name.as_deref().unwrap_or_default()), if pod_name.is_some() => {
            anyhow::bail!("this pod has been deleted, and {successor} has taken over");
        }
    }
    Ok(())
}

/// The API server's own words, or else the error at the root. The layers between repeat them.
fn describe(error: &(dyn Error + 'static)) -> String {
    let mut cause = error;
    loop {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            return clean(&status.message);
        }
        let Some(source) = cause.source() else { return clean(&cause.to_string()) };
        cause = source;
    }
}
