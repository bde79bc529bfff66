//! Decodes the memory check.

use forenode_proto::v1;

use super::field::{Decoded, pressure, sighted, supply, text};
use crate::report::Memory;

pub(super) fn memory(check: Option<&v1::MemoryCheck>) -> Decoded<Memory> {
    sighted(
        check,
        |check| check.sight.as_ref(),
        |wire| {
            Ok(Memory {
                bytes: supply("memory.capacity_bytes", wire.capacity_bytes, wire.available_bytes)?,
                kernel_available_bytes: wire.kernel_available_bytes,
                pressure: wire.pressure.as_ref().map(pressure).transpose()?,
                source: text("memory.source", &wire.source)?,
            })
        },
    )
}
