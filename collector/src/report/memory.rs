//! A node's memory.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Pressure, Supply};

/// The machine's memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Memory {
    /// As the kubelet counts it.
    pub bytes: Supply,
    /// The kernel's `MemAvailable`.
    pub kernel_available_bytes: Option<u64>,
    /// Stalls on memory, where the kernel tracks them.
    pub pressure: Option<Pressure>,
    /// Where the kubelet's figure comes from.
    pub source: String,
}
