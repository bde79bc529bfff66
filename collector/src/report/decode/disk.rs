//! Decodes the disk check.

use forenode_proto::v1;

use super::field::{Decoded, Malformed, by_path, list, sighted, supply, text};
use crate::report::{DiskRole, DiskUsage, Filesystem, Sight};

pub(super) fn disk(check: Option<&v1::DiskCheck>) -> Decoded<Vec<Filesystem>> {
    let decoded = sighted(
        check,
        |check| check.sight.as_ref(),
        |check| by_path("disk.filesystems", &check.filesystems, filesystem, |it| &it.path),
    )?;
    Ok(match decoded {
        Sight::Measured(all) if all.is_empty() => {
            Sight::CannotTell("the agent found no filesystem".to_owned())
        }
        other => other,
    })
}

fn filesystem(wire: &v1::Filesystem) -> Result<Filesystem, Malformed> {
    list("filesystem.roles", &wire.roles)?;
    Ok(Filesystem {
        path: text("filesystem.path", &wire.path)?,
        device: text("filesystem.device", &wire.device)?,
        fs_type: text("filesystem.fs_type", &wire.fs_type)?,
        roles: wire.roles().filter_map(role).collect(),
        usage: sighted(Some(wire), |wire| wire.sight.as_ref(), usage)?,
    })
}

fn usage(wire: &v1::Filesystem) -> Result<DiskUsage, Malformed> {
    let inodes = || supply("filesystem.inodes", wire.inodes, wire.inodes_free);
    Ok(DiskUsage {
        bytes: supply("filesystem.capacity_bytes", wire.capacity_bytes, wire.available_bytes)?,
        inodes: (wire.inodes > 0).then(inodes).transpose()?,
    })
}

fn role(wire: v1::filesystem::Role) -> Option<DiskRole> {
    use v1::filesystem::Role;
    match wire {
        Role::Nodefs => Some(DiskRole::Nodefs),
        Role::Imagefs => Some(DiskRole::Imagefs),
        Role::System => Some(DiskRole::System),
        Role::BoshEphemeral => Some(DiskRole::BoshEphemeral),
        Role::BoshPersistent => Some(DiskRole::BoshPersistent),
        Role::BoshRun => Some(DiskRole::BoshRun),
        Role::Unspecified => None,
    }
}
