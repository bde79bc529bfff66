//! Forenode's collector and command line. `docs/architecture.md` shows how the modules fit together.

pub mod alerts;
mod answer;
pub mod cli;
pub mod config;
pub mod departures;
pub mod drain;
pub mod finding;
pub mod fleet;
pub mod history;
pub mod hub;
pub mod ingest;
pub mod journal;
pub mod kubernetes;
pub mod metrics;
pub mod operations;
pub mod reach;
pub mod reload;
pub mod report;
pub mod rules;
pub mod server;
pub mod sources;
pub mod store;
pub mod text;
mod text_file;
pub mod trust;
pub mod units;
pub mod web;
