//! A log that is held open while a job runs, so that it outlives `rm -rf .git` or `git clean`.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Log;
use super::checkpoint::Checkpoint;
use super::loss_notes::Noted;
use crate::disk::open::open;
use crate::disk::path::as_bytes;
use crate::disk::side_files::has_side_files;
use crate::policy::Policy;

/// It is a plain file and no connection, whose side files the job would see. Closing it releases this process's
/// locks on the log, so no connection may outlive it.
pub(crate) struct HeldLog {
    /// Without links.
    pub path: PathBuf,
    file: File,
    noted: Noted,
}

impl HeldLog {
    /// `None` if there is no log to lose.
    pub fn hold(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        if has_side_files(&path) {
            // Only the file itself is held, so it needs what is still in the WAL.
            drop(Checkpoint::start(&path));
        }
        Some(Self { file: open(as_bytes(&path)).ok()?, noted: Noted::read(&path).ok()?, path })
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// As [`Log::back_up`].
    pub fn back_up(&self, policy: &Policy) -> Result<File> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("deleted.db");
        io::copy(&mut &self.file, &mut File::create(&path)?)?;
        Log::copy_with_notes(&path, self.noted.clone(), policy)
    }
}
