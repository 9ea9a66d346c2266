//! A worktree at two moments: the snapshot, what has changed since, and putting it back.
//!
//! Paths are bytes, from the root. A folder's path ends in `/`, and the root's is empty.

mod ask;
mod backups;
mod changes;
mod checkout;
mod classify;
mod content;
mod converted;
mod diffs;
mod file;
mod ignore;
mod index;
mod metadata;
mod moves;
mod own;
mod path;
mod private;
mod refs;
mod replace;
mod rescue;
mod restage;
mod rollback;
mod scan;
mod settings;
mod snapshot;
mod tags;
mod threads;
mod walk;

pub(crate) use backups::Backups;
pub(crate) use changes::Changes;
pub(crate) use checkout::Checkout;
pub(crate) use classify::Dirt;
pub(crate) use file::is_snapshot;
pub(crate) use own::Own;
pub(crate) use path::spelled;
pub(crate) use private::private_folder;
pub(crate) use rollback::Outcome;
pub(crate) use snapshot::Snapshot;
pub(crate) use walk::Doubt;
