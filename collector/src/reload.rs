//! Takes up a changed config file while the collector runs. A bad one is refused, and the old stays.

mod file;

use std::{io, sync::Arc, time::Duration};

use tokio::{sync::watch, task, time};

pub use self::file::{ConfigFile, Overrides};
use crate::{config::Config, hub::Hub, text::printable};

/// Reading by path sees every way of replacing a file, on any filesystem. Watching an inode does not.
const POLL_EVERY: Duration = Duration::from_secs(1);

/// The config in use, for the parts that the hub does not configure.
pub type LiveConfig = watch::Receiver<Config>;

/// SIGHUP, which no longer ends the process once this exists.
pub struct Hangups(#[cfg(unix)] tokio::signal::unix::Signal);

impl Hangups {
    /// Starts to listen.
    pub fn listen() -> io::Result<Self> {
        Ok(Self(
            #[cfg(unix)]
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
        ))
    }

    async fn next(&mut self) {
        #[cfg(unix)]
        if self.0.recv().await.is_some() {
            return;
        }
        std::future::pending::<()>().await;
    }
}

/// Follows a config file.
pub struct Reloader {
    file: ConfigFile,
    hangups: Hangups,
}

impl Reloader {
    /// From now on SIGHUP has the file read at once.
    pub fn new(file: ConfigFile) -> io::Result<Self> {
        Ok(Self { file, hangups: Hangups::listen()? })
    }

    /// Keeps the hub and `config` current. Ends only with an error.
    pub async fn run(self, hub: Arc<Hub>, config: watch::Sender<Config>) -> anyhow::Result<()> {
        let Self { mut file, mut hangups } = self;
        let path = file.path().display().to_string();
        let mut logged = None;
        loop {
            let is_asked = time::timeout(POLL_EVERY, hangups.next()).await.is_ok();
            let read = move || (if is_asked { Some(file.reread()) } else { file.poll() }, file);
            let verdict;
            (verdict, file) = task::spawn_blocking(read).await?;
            match verdict {
                None => {}
                Some(Ok(new)) => {
                    hub.reconfigure(&new);
                    config.send_replace(new);
                    hub.set_config_error(None);
                    logged = None;
                    tracing::info!("reloaded the config {path}");
                }
                Some(Err(error)) => {
                    let error = printable(&format!("{path}: {error:#}"));
                    hub.set_config_error(Some(error.clone()));
                    if is_asked || logged.as_ref() != Some(&error) {
                        tracing::warn!(
                            "the config is refused, and the one before it stays in use: {error}"
                        );
                    }
                    logged = Some(error);
                }
            }
        }
    }
}
