//! A worktree at two moments: the snapshot, what has changed since, and putting it back.
//!
//! Paths are bytes, from the root. A folder's path ends in `/`, and the root's is empty.

mod backups;
mod diff;
mod exclusions;
mod rollback;
mod snapshot;
mod table;
mod threads;

pub(crate) use backups::{Backups, IgnoredCopies};
pub(crate) use diff::Changes;
pub(crate) use exclusions::{Exclusions, RESCUE};
pub(crate) use rollback::RolledBack;
pub(crate) use snapshot::{Snapshot, classify::WorktreeStatus, file::is_snapshot};
pub(crate) use table::ReadFailure;
