//! Losses that the log could not be told of. Each is an empty file, `LOG.lost/KIND-COUNT-ANYTHING`,
//! which can usually be made even on a full disk. Readers count them where they lie, and a writer moves them in.

use std::fs::{self, DirEntry, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Log;
use super::batch::Batch;
use super::writer::{BackgroundWriter, Finished};
use crate::compare::evidence::Loss;

const ENDING: &str = "lost";

pub(super) struct Note {
    pub path: PathBuf,
    pub kind: Loss,
    pub count: u32,
    pub written: SystemTime,
}

impl Note {
    /// `None` for any other file, and for a note that has just been removed.
    fn read(entry: &DirEntry) -> Option<Self> {
        let name = entry.file_name().into_string().ok()?;
        let (kind, rest) = name.split_once('-')?;
        let count: u64 = rest.split_once('-')?.0.parse().ok()?;
        Some(Self {
            path: entry.path(),
            kind: kind.parse().ok()?,
            count: count.try_into().unwrap_or(u32::MAX),
            written: entry.metadata().ok()?.modified().ok()?,
        })
    }

    /// An older note is about an earlier process with the same id.
    fn is_about_us(&self, started: SystemTime) -> bool {
        self.path.to_string_lossy().ends_with(&format!("-pid{}", std::process::id()))
            && self.written >= started
    }
}

impl Log {
    /// For a writer that gives up. If this fails too, there is nowhere left to put it.
    pub(crate) fn note_loss(log: &Path, kind: Loss, count: u64) {
        if count > 0 {
            let folder = folder_of(log);
            let name = format!("{}-{count}-{:x}", kind.as_str(), RandomState::new().hash_one(0));
            let _ = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(name)));
        }
    }

    /// The log that this folder has notes for. It may never have been made.
    #[cfg(feature = "cli")]
    pub(crate) fn noted_in(folder: &Path) -> Option<PathBuf> {
        let log = folder.extension().filter(|ending| *ending == ENDING).map(|_| folder.with_extension(""))?;
        all(&log).is_ok_and(|notes| !notes.is_empty()).then_some(log)
    }
}

impl BackgroundWriter {
    /// How many losses to leave a note of. If the last write did not succeed, it cannot be said which of them the log
    /// was told of earlier, so it is all of them.
    pub(crate) fn untold(&self, finished: &Finished) -> u64 {
        let has_unwritten = finished.lost > self.lost();
        if has_unwritten || finished.error.is_some() { finished.lost } else { 0 }
    }
}

/// Notes that only this process may count, until it is dropped.
pub(super) struct LossNotes {
    _locked_folder: File,
    notes: Vec<Note>,
}

impl LossNotes {
    /// `None` if there are none, or another process is counting them.
    pub fn claim(log: &Path, started: SystemTime) -> Option<Self> {
        let folder = File::open(folder_of(log)).ok().filter(|folder| folder.try_lock().is_ok())?;
        let mut notes = all(log).ok()?;
        notes.retain(|note| !note.is_about_us(started));
        Some(Self { _locked_folder: folder, notes })
    }

    pub fn batch(&self) -> Batch {
        let mut batch = Batch::default();
        for note in &self.notes {
            batch.sums.lose(note.kind, note.count.into(), note.written.into());
        }
        batch
    }

    /// For when their batch is stored.
    pub fn remove(self) {
        for note in &self.notes {
            let _ = fs::remove_file(&note.path);
        }
    }
}

/// A client that could not wait for this process took what it had sent for lost. It is not, after all.
pub(super) fn withdraw_own(log: &Path, started: SystemTime) {
    for note in all(log).iter().flatten().filter(|note| note.is_about_us(started)) {
        let _ = fs::remove_file(&note.path);
    }
}

pub(super) fn all(log: &Path) -> io::Result<Vec<Note>> {
    match fs::read_dir(folder_of(log)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        entries => entries?.filter_map(|entry| entry.map(|entry| Note::read(&entry)).transpose()).collect(),
    }
}

/// Beside the file itself, so that it is the same by whichever link the log is reached.
pub(super) fn folder_of(log: &Path) -> PathBuf {
    log.canonicalize().as_deref().unwrap_or(log).with_added_extension(ENDING)
}
