//! The YAML configuration. A key that is not known, or a value that makes no sense, is an error.

mod alerts;
mod departures;
mod disabled;
mod drains;
mod kernel_log;
mod kubernetes;
mod load;
mod operations;
mod route;
mod rules;
mod runtime;
mod secret;
mod services;
mod storage;
mod values;
pub(crate) mod yaml;

use std::path::Path;

use anyhow::{Context, ensure};
use serde::Deserialize;

pub use self::{
    alerts::{AlertSettings, Heartbeat, Receiver},
    departures::DepartureRules,
    disabled::Disabled,
    drains::DrainRules,
    kernel_log::{KernelLogRules, LogPattern},
    kubernetes::{KubernetesRules, Weight},
    load::{ClockRules, CpuRules, LimitRules},
    operations::OperationRules,
    route::Route,
    rules::{
        AgentRules, BoshRules, DiskRules, KubeletRules, MemoryRules, MetadataRules, RuleSettings,
    },
    runtime::{CertificateRules, RuntimeRules},
    secret::Secret,
    services::{
        Alertmanager, Credential, Headers, PagerDuty, ReceiverKind, RoutingKey, Service,
        SigningKey, Slack, Webhook,
    },
    storage::{MountRules, StorageRules},
    values::{Name, PageUrl, Percent, Period, SecretUrl},
};
use crate::text_file;

const LARGEST_FILE_KIB: u64 = 1024;

/// The whole file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The name that alerts and pages carry.
    pub cluster_name: Option<Name>,
    /// Where people open the status page. Links in alerts start with it.
    pub page_url: Option<PageUrl>,
    /// How nodes are judged.
    #[serde(deserialize_with = "yaml::or_default")]
    pub rules: RuleSettings,
    /// Who is told.
    #[serde(deserialize_with = "yaml::or_default")]
    pub alerts: AlertSettings,
    /// How long the past is kept.
    #[serde(deserialize_with = "yaml::or_default")]
    pub retention: Retention,
}

/// How long the past is kept.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Every reading. Older ones are thinned to the worst of each five minutes.
    pub detail: Period,
    /// Thinned readings.
    pub history: Period,
    /// Events, alerts, machines and departures.
    pub events: Period,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            detail: Period::minutes(60),
            history: Period::hours(7 * 24),
            events: Period::hours(30 * 24),
        }
    }
}

impl Config {
    /// Reads the file, or gives the defaults when there is none to read.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let read = || Self::parse(&Self::read(path)?);
        read().with_context(|| format!("cannot use the config {}", path.display()))
    }

    /// The text of a file.
    pub fn read(path: &Path) -> anyhow::Result<String> {
        text_file::read(path, LARGEST_FILE_KIB)
    }

    /// Parses and validates the text of a file.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Self::validate(yaml::parse(text)?)
    }

    /// The same for the chart's values, which hold it under `config`.
    pub fn parse_helm_values(text: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Values {
            config: Option<Config>,
        }
        Self::validate(yaml::parse::<Option<Values>>(text)?.and_then(|values| values.config))
    }

    fn validate(config: Option<Self>) -> anyhow::Result<Self> {
        let config = config.unwrap_or_default();
        config.rules.validate()?;
        config.alerts.validate()?;
        ensure!(
            config.retention.detail <= config.retention.history,
            "retention.detail must not be longer than retention.history"
        );
        Ok(config)
    }
}

#[cfg(test)]
mod tests;
