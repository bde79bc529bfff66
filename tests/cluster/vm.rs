//! A node with a kernel of its own. `tests/cluster/run --vm` sets the scene.
//!
//! The VM is emulated, so these judge order and outcome, and not speed.

mod boots;
mod churn;
mod headroom;
mod kernel;
mod layout;
mod leaks;
mod systemd;
mod tenant;
