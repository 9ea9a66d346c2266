//! A log that is held open while a job runs, so that it outlives `rm -rf .git` or `git clean`.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::Log;
use super::loss_notes::Noted;
use super::open::connect;
use crate::disk::open::open;
use crate::disk::path::as_bytes;
use crate::disk::side_files::has_side_files;
use crate::policy::Policy;

/// It is a plain file and no connection, whose side files the job would see. Closing it releases this process's
/// locks on the log, so no connection may outlive it.
pub(crate) struct HeldLog {
    file: File,
    links: u64,
    /// Only if the file lacks rows, because a reader keeps them in the WAL.
    backup: Option<File>,
    noted: Noted,
}

impl HeldLog {
    /// `None` if there is no log to lose. `path` must be no symlink.
    pub fn hold(path: &Path, policy: Option<&Policy>) -> Option<Self> {
        let lacks_rows = has_side_files(path) && !is_copied_from_wal(path).unwrap_or(true);
        let backup =
            lacks_rows.then(|| Log::back_up(path, &policy.cloned().unwrap_or_default()).ok()).flatten();
        let file = open(as_bytes(path)).ok()?;
        Some(Self { links: file.metadata().ok()?.nlink(), file, backup, noted: Noted::read(path).ok()? })
    }

    /// A log that was only moved is not.
    pub fn is_deleted_from(&self, path: &Path) -> bool {
        let Ok(held) = self.file.metadata() else { return false };
        held.nlink() < self.links && !path.metadata().is_ok_and(|now| now.ino() == held.ino())
    }

    pub fn copy_to(&self, mut copy: &File) -> io::Result<()> {
        io::copy(&mut self.backup.as_ref().unwrap_or(&self.file), &mut copy)?;
        copy.sync_all()
    }

    /// Gives a copy the losses that were noted beside the log.
    pub fn add_notes_to(&self, copy: &Path) -> Result<()> {
        if self.noted.is_empty() { Ok(()) } else { Log::add_notes(copy, self.noted.clone()) }
    }
}

/// Copies what it can of the WAL into the log, and says whether that was all.
fn is_copied_from_wal(log: &Path) -> Result<bool> {
    let read = |row: &rusqlite::Row<'_>| <(bool, i64, i64)>::try_from(row);
    let (is_busy, frames, copied) =
        connect(log, Duration::ZERO)?.query_row("PRAGMA wal_checkpoint", [], read)?;
    Ok(!is_busy && frames == copied)
}
