//! The NFS servers that the kernel is waiting for.

use std::collections::BTreeMap;

use super::wordings::Answer;
use crate::{checks::mounts, host::HostRoot};

/// Each line ends in the name of a server that is mounted, even out of sight, or is being mounted.
const IN_USE: &str = "/proc/1/net/nfsfs/servers";
const MOST_SERVERS: usize = 64;
pub const LONGEST_NAME_BYTES: usize = 255;
/// No line follows when a soft mount's server is back. By default its calls take 3 min to fail.
const GIVEN_UP_FOR_MS: u64 = 4 * 60_000;

struct Silence {
    since_ms: u64,
    /// `None` while a call is waiting, whose answer will be logged.
    until_ms: Option<u64>,
    /// Whether the host had a mount from it. `None` until that has been looked up.
    is_mounted: Option<bool>,
}

#[derive(Default)]
pub struct Servers(BTreeMap<String, Silence>);

impl Servers {
    pub fn note(&mut self, name: &str, answer: Answer, at_ms: u64) {
        self.expire(at_ms);
        let until_ms = (answer == Answer::GivenUp).then(|| at_ms.saturating_add(GIVEN_UP_FOR_MS));
        if answer == Answer::Came {
            self.0.remove(name);
        } else if let Some(silence) = self.0.get_mut(name) {
            silence.until_ms = silence.until_ms.and(until_ms);
        } else if self.0.len() < MOST_SERVERS && name.len() <= LONGEST_NAME_BYTES {
            self.0.insert(name.to_owned(), Silence { since_ms: at_ms, until_ms, is_mounted: None });
        }
    }

    pub fn expire(&mut self, now_ms: u64) {
        self.0.retain(|_, silence| silence.until_ms.is_none_or(|until| now_ms < until));
    }

    /// Those that the `mounts` check judges. One stays so once it is unmounted, or forcing a mount
    /// off would raise a new finding. It can block.
    pub fn mounted(&mut self, host: &HostRoot) -> impl Iterator<Item = &str> {
        let mut mounted = None;
        for (name, silence) in self.0.iter_mut().filter(|(_, it)| it.is_mounted.is_none()) {
            let mounted = mounted.get_or_insert_with(|| mounts::nfs_servers(host));
            silence.is_mounted = Some(mounted.contains(name));
        }
        self.0.iter().filter(|(_, it)| it.is_mounted == Some(true)).map(|(name, _)| name.as_str())
    }

    /// Whether a call to it may still be waiting. No line follows one that is killed, but the kernel
    /// then forgets a server that nothing else uses. It can block.
    pub fn is_awaited(&self, host: &HostRoot, name: &str) -> bool {
        let lists_it =
            |all: String| all.lines().any(|it| it.split_whitespace().last() == Some(name));
        self.0.get(name).is_some_and(|silence| silence.until_ms.is_none())
            && host.read(IN_USE).ok().is_none_or(lists_it)
    }

    /// Each name, and the uptime at which it went silent.
    pub fn silent(&self) -> impl Iterator<Item = (String, u64)> {
        self.0.iter().map(|(name, silence)| (name.clone(), silence.since_ms))
    }
}
