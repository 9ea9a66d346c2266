//! A log that is held open while a job runs, so that it outlives `rm -rf .git` or `git clean`.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::config::DbConfig;
use tempfile::NamedTempFile;

use super::Log;
use super::loss_notes::Noted;
use super::open::{connect, format};
use crate::disk::open::open;
use crate::disk::path::as_bytes;
use crate::disk::sqlite::has_side_files;
use crate::policy::Policy;

/// It is a plain file and no connection, whose side files the job would see. Closing it releases this process's
/// locks on the log, so no connection may outlive it.
pub(crate) struct HeldLog {
    file: File,
    links: u64,
    /// Only if the file lacks rows, because a reader keeps them in the WAL.
    backup: Option<File>,
    noted: Noted,
    policy: Policy,
}

impl HeldLog {
    /// `None` if there is no log to lose. `path` must be no symlink.
    pub fn hold(path: &Path, policy: Policy) -> Option<Self> {
        let backup = has_side_files(path).then(|| back_up_unless_whole(path, &policy)).flatten();
        let file = open(as_bytes(path)).ok()?;
        Some(Self {
            links: file.metadata().ok()?.nlink(),
            file,
            backup,
            noted: Noted::read(path).ok()?,
            policy,
        })
    }

    /// A log that was only moved is not.
    pub fn is_deleted_from(&self, path: &Path) -> bool {
        let Ok(held) = self.file.metadata() else { return false };
        held.nlink() < self.links && !path.metadata().is_ok_and(|now| now.ino() == held.ino())
    }

    /// The latest that is left of it.
    pub fn copy_into(&self, folder: &Path) -> io::Result<NamedTempFile> {
        let copy_of = |mut file: &File| {
            let mut copy = tempfile::Builder::new().prefix("assess-").suffix(".db").tempfile_in(folder)?;
            io::copy(&mut file, copy.as_file_mut())?;
            copy.as_file().sync_all().map(|()| copy)
        };
        let copy = copy_of(&self.file)?;
        let Some(backup) = self.backup.as_ref().map(copy_of).transpose()? else { return Ok(copy) };
        let is_sound =
            Log::open_to_read(copy.path(), &self.policy).and_then(|log| log.ensure_sound()).is_ok();
        Ok(if is_sound && Log::has_all_of(copy.path(), backup.path()) { copy } else { backup })
    }

    /// Gives a copy the losses that were noted beside the log.
    pub fn add_notes_to(&self, copy: &Path) -> Result<()> {
        if self.noted.is_empty() {
            return Ok(());
        }
        // This migrates an older one.
        Log::open(copy, &self.policy)?;
        Log::add_notes(copy, self.noted.clone())
    }
}

/// It is done on another thread, since connecting blocks a signal that the job would inherit.
fn back_up_unless_whole(log: &Path, policy: &Policy) -> Option<File> {
    let back_up = || (!is_copied_from_wal(log).ok()?).then(|| Log::back_up(log, policy).ok())?;
    std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, back_up).ok()?.join().ok()?
    })
}

/// Copies what it can of the WAL into the log, and says whether that was all.
fn is_copied_from_wal(log: &Path) -> Result<bool> {
    let connection = connect(log, Duration::ZERO)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    format(&connection)?.check(log)?;
    let (is_busy, frames, copied): (bool, i64, i64) =
        connection.query_row("PRAGMA wal_checkpoint", [], |row| row.try_into())?;
    Ok(!is_busy && frames == copied)
}
