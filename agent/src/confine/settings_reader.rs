//! A child process that reads the kubelet's files where they are closed to the agent's user.
//!
//! BOSH keeps them beside the kubelet's keys, and moves them with each change, so no grant could
//! cover them alone. The child takes no input but the signal to read, finds the kubelet by itself,
//! and passes back only the parsed settings.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    process::Child,
    sync::mpsc,
    thread,
};

use rustix::thread::CapabilitySet;

use super::{RunAs, child, grants::Use, sandbox, survey::open_path};
use crate::{
    NodeOptions,
    checks::kubelet::{self, LoadError, Loaded},
    host::HostRoot,
};

/// The agent's end. Dropping it ends the child.
pub struct SettingsReader {
    socket: BufReader<UnixStream>,
    process: Option<Child>,
    was_needed: bool,
}

impl SettingsReader {
    /// Must be called while this process is still root.
    pub(super) fn start() -> io::Result<Self> {
        let (process, socket) = child::start(child::Task::ReadSettings)?;
        Ok(Self { socket: BufReader::new(socket), process: Some(process), was_needed: false })
    }

    /// Blocks for as long as the child does.
    pub fn read(&mut self) -> Result<Loaded, String> {
        if !std::mem::replace(&mut self.was_needed, true) {
            tracing::info!(
                "the kubelet's files are closed to this user, so the second process stays"
            );
        }
        let mut line = String::new();
        let asked = self.socket.get_mut().write_all(b"\n");
        let answer = asked.and_then(|()| self.socket.read_line(&mut line)).ok();
        answer.and_then(|_| serde_json::from_str(&line).ok()).unwrap_or_else(|| {
            Err("the process that reads the kubelet's files has ended: restart the agent".into())
        })
    }

    pub fn was_needed(&self) -> bool {
        self.was_needed
    }
}

impl Drop for SettingsReader {
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
        self.process.take().into_iter().for_each(child::reap);
    }
}

/// The child's end. It answers each line of stdin, and returns when that ends.
pub(super) fn serve(node: &NodeOptions, user: RunAs) -> anyhow::Result<()> {
    let root = open_path(&node.host_root)?;
    user.switch(CapabilitySet::DAC_READ_SEARCH)?;
    // The agent itself logs whether the kernel has Landlock.
    let _ = sandbox::enter(vec![(Use::Read, root)]);
    let (host, named_dir) = (HostRoot::new(&node.host_root), node.kubelet_dir.clone());
    let (requests, inbox) = mpsc::sync_channel(1);
    // On a thread, so that a file that hangs does not keep this process from ending with the agent.
    thread::Builder::new().spawn(move || {
        let mut last_seen = None;
        for () in inbox {
            last_seen = kubelet::process::find_new(&host, last_seen.as_ref()).or(last_seen);
            let loaded = kubelet::load_settings(&host, last_seen.as_ref(), named_dir.clone());
            child::send(&loaded.map_err(without_contents));
        }
    })?;
    for line in io::stdin().lines() {
        line?;
        let _ = requests.try_send(());
    }
    Ok(())
}

/// A parser's complaint can quote the file, which the agent is not to see.
fn without_contents(error: LoadError) -> String {
    match error {
        LoadError::Malformed { path, .. } => {
            format!("{} is not a valid kubelet configuration", path.display())
        }
        other => other.to_string(),
    }
}
