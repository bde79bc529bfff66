//! What GKE and BOSH are doing to the cluster, and why one of their operations does not end.

pub mod bosh;
mod explain;
pub mod gke;
mod nodes;
mod operation;
mod platform;
mod testimony;

pub use self::{
    nodes::{KnownNode, Nodes},
    operation::{Assessment, Operation, OperationState, OperationsView, Source},
    platform::{Platform, Shared, Watcher},
    testimony::{About, Sign, Testimony},
};
