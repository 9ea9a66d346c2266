//! Losses that a client could tell to no process. Each is an empty file, `LOG.lost/KIND-COUNT-ANYTHING`,
//! which can usually be made even on a full disk.

use std::fs::{self, DirEntry, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::batch::Batch;
use crate::compare::evidence::Loss;

/// Notes that only this process may count, until it is dropped.
pub(super) struct LossNotes {
    _locked_folder: File,
    notes: Vec<(PathBuf, Loss, u32, SystemTime)>,
}

impl LossNotes {
    /// `None` if there are none, or another process is counting them.
    pub fn claim(log: &Path, started: SystemTime) -> Option<Self> {
        let folder = File::open(folder_of(log)).ok().filter(|folder| folder.try_lock().is_ok())?;
        let read = |entry: DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (kind, rest) = name.split_once('-')?;
            let count = rest.split_once('-')?.0.parse().ok()?;
            Some((entry.path(), kind.parse().ok()?, count, written(&entry)?))
        };
        let notes = entries(log).filter(|entry| !is_about_us(entry, started)).filter_map(read).collect();
        Some(Self { _locked_folder: folder, notes })
    }

    pub fn batch(&self) -> Batch {
        let mut batch = Batch::default();
        for (_, kind, count, at) in &self.notes {
            batch.sums.lose(*kind, u64::from(*count), (*at).into());
        }
        batch
    }

    /// For when their batch is stored.
    pub fn remove(self) {
        for (path, ..) in &self.notes {
            let _ = fs::remove_file(path);
        }
    }
}

/// A client that could not wait for this process took what it had sent for lost. It is not, after all.
pub(super) fn withdraw_own(log: &Path, started: SystemTime) {
    for entry in entries(log).filter(|entry| is_about_us(entry, started)) {
        let _ = fs::remove_file(entry.path());
    }
}

/// An older note is about an earlier process with the same id.
fn is_about_us(entry: &DirEntry, started: SystemTime) -> bool {
    entry.file_name().to_string_lossy().ends_with(&format!("-pid{}", std::process::id()))
        && written(entry) >= Some(started)
}

fn written(entry: &DirEntry) -> Option<SystemTime> {
    entry.metadata().ok()?.modified().ok()
}

fn entries(log: &Path) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(folder_of(log)).into_iter().flatten().flatten()
}

fn folder_of(log: &Path) -> PathBuf {
    log.with_added_extension("lost")
}
