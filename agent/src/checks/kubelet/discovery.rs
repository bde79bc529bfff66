//! Keeps the kubelet's effective settings up to date, from the best source there is.

use forenode_proto::v1::{KubeletThresholds, Platform};
use tokio::sync::watch;

use super::{
    config::Config,
    files::{self, Loaded},
    flags::Flags,
    process::Process,
    usual_dirs,
};
use crate::{metadata::Key, node::Node, processes::Restarts, worker::Worker};

/// What the health probe needs to know.
#[derive(Clone, Default)]
pub struct Discovered {
    pub files: Presence,
    pub healthz_url: Option<String>,
}

/// Whether the machine has a kubelet configuration file.
#[derive(Clone, Default)]
pub enum Presence {
    Found,
    #[default]
    Absent,
    Unknown(String),
}

pub async fn follow(
    node: &Node,
    mut process: watch::Receiver<Option<Process>>,
    mut restarts: watch::Receiver<Restarts>,
    discovered: watch::Sender<Option<Discovered>>,
) {
    let mut worker = Worker::new("kubelet-config");
    let mut last_good = node.survey.kubelet.clone();
    let mut files_were_read = last_good.is_some();
    let surveyed_file = last_good.as_ref().and_then(|loaded| loaded.file.clone());
    loop {
        restarts.mark_unchanged();
        let kubelet = process.borrow_and_update().clone();
        let dirs = node
            .named_kubelet_dir(kubelet.as_ref())
            .map_or_else(|| usual_dirs(node.platform()), |dir| vec![dir]);
        let flags = kubelet.map(|kubelet| kubelet.flags).unwrap_or_default();
        // Once root has found the file, a later candidate must not win by being readable.
        let paths = match surveyed_file.clone().filter(|_| flags.config_file.is_none()) {
            Some(file) => vec![file],
            None => files::candidates(&flags, &dirs),
        };
        let host = node.host.clone();
        let drop_in_dir = flags.config_dir.clone();
        let read = worker.call(move || {
            let exists = paths.iter().any(|path| host.exists(path));
            let presence = if exists { Presence::Found } else { Presence::Absent };
            let loaded = files::load(&host, &paths, drop_in_dir.as_deref());
            (presence, loaded.map_err(|error| error.to_string()))
        });
        let (files, mut loaded) = read.await.unwrap_or_else(|error| {
            let reason = format!("the kubelet's configuration file {error}");
            let presence =
                if files_were_read { Presence::Found } else { Presence::Unknown(reason.clone()) };
            (presence, Err(reason))
        });
        files_were_read |= loaded.is_ok();
        if !files_were_read && let Some(attribute) = load_gke_attribute(node).await {
            loaded = Ok(attribute);
        }
        let problem = loaded.map(|loaded| last_good = Some(loaded)).err();

        let (config, thresholds) = decide(last_good.as_ref(), problem, &flags, node.platform());
        node.board.post_thresholds(thresholds);
        node.kubelet_url.send_replace(Some(config.api_url()));
        discovered.send_replace(Some(Discovered { files, healthz_url: config.healthz_url() }));
        tokio::select! {
            () = node.cadence.pause(node.cadence.slow()) => {}
            Ok(()) = process.changed() => {}
            Ok(()) = restarts.changed() => {}
        }
    }
}

/// GKE writes the kubelet's file from this attribute at boot.
async fn load_gke_attribute(node: &Node) -> Option<Loaded> {
    let server = node.metadata.as_ref().filter(|_| node.platform() == Platform::Gke)?;
    let config = Config::parse_main(&server.get(Key::KubeletConfig).await.ok()?.body).ok()?;
    Some(Loaded { config, file: None, source: "the kubelet-config metadata attribute".into() })
}

/// `problem` says why the latest attempt to read failed, if it did.
fn decide(
    last_good: Option<&Loaded>,
    problem: Option<String>,
    flags: &Flags,
    platform: Platform,
) -> (Config, KubeletThresholds) {
    let flags_say_all = flags.config_file.is_none()
        && flags.config_dir.is_none()
        && flags.overrides.eviction_hard.is_some();
    let mut source = match (last_good, problem) {
        (Some(loaded), None) => loaded.source.clone(),
        (Some(loaded), Some(problem)) => format!("{}, as last read ({problem})", loaded.source),
        (None, _) if flags_say_all => "the kubelet's defaults".into(),
        (None, problem) => format!("the platform's defaults ({})", problem.unwrap_or_default()),
    };
    if flags.overrides != Config::default() {
        source = format!("the kubelet's flags, over {source}");
    }
    let config = last_good
        .map_or_else(|| Config::platform_default(platform), |loaded| loaded.config.clone())
        .with_flags(flags.overrides.clone());
    let thresholds = config.thresholds(last_good.is_none() && !flags_say_all, &source);
    (config, thresholds)
}

#[cfg(test)]
mod tests {
    use forenode_proto::v1::eviction_threshold::Signal;

    use super::*;

    fn when_denied(
        last_good: Option<&Loaded>,
        flags: &str,
        platform: Platform,
    ) -> KubeletThresholds {
        decide(last_good, Some("denied".into()), &Flags::parse(flags), platform).1
    }

    #[test]
    fn platform_defaults_are_stated_as_assumed() {
        for (platform, has_imagefs) in [(Platform::Gke, false), (Platform::Tkgi, true)] {
            let thresholds = when_denied(None, "", platform);
            assert!(thresholds.assumed && thresholds.source.contains("denied"));
            let imagefs =
                thresholds.eviction.iter().any(|it| it.signal() == Signal::ImagefsAvailable);
            assert_eq!(imagefs, has_imagefs);
        }
    }

    #[test]
    fn the_last_good_values_outlast_a_denied_read() {
        let config = Config::parse_main("imageGCHighThresholdPercent: 91").unwrap();
        let thresholds = when_denied(
            Some(&Loaded { config, file: None, source: "/k".into() }),
            "",
            Platform::Gke,
        );
        assert_eq!((thresholds.assumed, thresholds.image_gc_high_percent), (false, 91));
    }

    #[test]
    fn flags_are_the_whole_truth_only_if_they_name_no_file() {
        let flags = "kubelet\0--eviction-hard=memory.available<1Gi";
        assert!(!when_denied(None, flags, Platform::Generic).assumed);
        assert!(when_denied(None, &format!("{flags}\0--config=/k"), Platform::Generic).assumed);
    }
}
