//! The list of checks. Each is a task of its own, so that none can delay another.

mod bosh;
mod certificates;
pub mod disk;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod instance;
mod kernel_log;
pub mod kubelet;
mod load;
mod memory;
mod metadata_keys;
pub mod mounts;
mod notices;
mod runtime;
mod storage;

use std::sync::Arc;

use tokio::task::JoinSet;

use self::kubelet::process::ProcessWatch;
use crate::{node::Node, spool::Spool};

pub enum Mode {
    /// Only first readings are wanted.
    Once,
    /// Keep watching, and put what happens in the spool.
    Watch(Arc<Spool>),
}

/// The checks run until the set is dropped. One with nothing more to do may end sooner.
pub fn start(node: &Arc<Node>, kubelet: ProcessWatch, mode: Mode) -> JoinSet<()> {
    let is_single_look = matches!(mode, Mode::Once);
    let mut tasks = JoinSet::new();
    tasks.spawn(disk::run(Arc::clone(node), kubelet.subscribe()));
    tasks.spawn(memory::run(Arc::clone(node)));
    tasks.spawn(kubelet::run(Arc::clone(node), kubelet));
    tasks.spawn(bosh::run(Arc::clone(node)));
    tasks.spawn(metadata_keys::run(Arc::clone(node)));
    tasks.spawn(instance::run(Arc::clone(node)));
    tasks.spawn(storage::run(Arc::clone(node), is_single_look));
    tasks.spawn(notices::run(Arc::clone(node), mode));
    tasks.spawn(mounts::run(Arc::clone(node), is_single_look));
    tasks.spawn(runtime::run(Arc::clone(node)));
    tasks.spawn(certificates::run(Arc::clone(node)));
    tasks.spawn(kernel_log::run(Arc::clone(node)));
    tasks.spawn(load::run(Arc::clone(node)));
    tasks
}

/// Waits for a task to panic.
pub async fn first_failure(tasks: &mut JoinSet<()>) -> anyhow::Error {
    while let Some(ended) = tasks.join_next().await {
        if let Err(error) = ended {
            return anyhow::Error::new(error).context("a check stopped running");
        }
    }
    std::future::pending().await
}
