//! The lock on the index that a killed `git` leaves behind, which would stop the rollback and all later work.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::diagnostics::Diagnostics;
use crate::disk::open::is_there;
use crate::git::history::RepoHistory;

/// A lock that no one held before the run.
pub(super) struct IndexLock(PathBuf);

impl IndexLock {
    pub fn if_free(history: &RepoHistory) -> Option<Self> {
        Some(history.index_lock()).filter(|lock| !is_there(lock)).map(Self)
    }

    /// Moves the lock aside if the command was killed. Otherwise it may be another program's, and only gets a warning.
    pub fn clear(&self, was_killed: bool, diagnostics: &Diagnostics) {
        if !is_there(&self.0) {
            return;
        }
        let lock = self.0.display();
        match was_killed.then(|| self.move_aside()) {
            Some(Ok(aside)) => {
                diagnostics.note(format_args!("the command left {lock}; it was moved to {}", aside.display()))
            }
            _ => diagnostics
                .warn(format_args!("{lock} appeared during the run; remove it if no git is running")),
        }
    }

    fn move_aside(&self) -> io::Result<PathBuf> {
        let folder = self.0.parent().unwrap_or(Path::new("."));
        let aside =
            tempfile::Builder::new().prefix("index.lock.").tempfile_in(folder)?.into_temp_path().keep()?;
        fs::rename(&self.0, &aside).map(|()| aside)
    }
}
