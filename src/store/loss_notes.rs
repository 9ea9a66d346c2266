//! Losses that the log could not be told of. Each is an empty file, `LOG.lost/KIND-COUNT-ANYTHING`,
//! which can usually be made even on a full disk. Readers count them where they lie, and a writer moves them in.
//! A client also keeps one standing while it runs, which is no loss unless it dies.

use std::fs::{self, DirEntry, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, test_kill_process};

use super::Log;
use super::batch::Batch;
use super::writer::{BackgroundWriter, Finished};
use crate::compare::evidence::Loss;

const ENDING: &str = "lost";
/// A client renews its note more often than this, so one whose process cannot be looked up from here hides a loss no longer.
const LEASE: Duration = Duration::from_mins(1);
/// A process that is there may be asleep or busy. If its id was only used again, that hides a loss no longer than this.
const LEASE_IF_FOUND: Duration = Duration::from_hours(24);

pub(super) struct Note {
    pub path: PathBuf,
    pub kind: Loss,
    pub count: u32,
    pub written: SystemTime,
    /// The name after the count: an id, and then any fields such as `-host41`. `assess record --help` lists them.
    rest: String,
}

impl Note {
    /// `None` for any other file, and for a note that has just been removed.
    fn read(entry: &DirEntry) -> Option<Self> {
        let name = entry.file_name().into_string().ok()?;
        let (kind, rest) = name.split_once('-')?;
        let (count, rest) = rest.split_once('-')?;
        let mut note = Self {
            path: entry.path(),
            kind: kind.parse().ok()?,
            count: count.parse::<u64>().ok()?.try_into().unwrap_or(u32::MAX),
            written: entry.metadata().ok()?.modified().ok()?,
            rest: rest.to_owned(),
        };
        // A note that is renamed keeps its modification time.
        let renamed =
            note.field("at").and_then(|at| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(at)));
        note.written = renamed.unwrap_or(note.written);
        Some(note)
    }

    fn field(&self, name: &str) -> Option<u64> {
        self.rest.split('-').skip(1).find_map(|field| field.strip_prefix(name)?.parse().ok())
    }

    /// Whether the process in this field may still be running.
    fn is_held_by(&self, process: &str) -> bool {
        let Some(pid) = self.field(process).and_then(|pid| Pid::from_raw(i32::try_from(pid).ok()?)) else {
            return false;
        };
        let age = self.written.elapsed().unwrap_or_else(|ahead| ahead.duration());
        let our_namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
        if self.field("in") != Some(our_namespace) {
            return age < LEASE;
        }
        age < LEASE_IF_FOUND && test_kill_process(pid) != Err(rustix::io::Errno::SRCH) && !is_unreaped(pid)
    }
}

/// Whether it has ended, and its parent has yet to wait for it.
fn is_unreaped(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap_or_default();
    status.contains("\nState:\tZ")
}

/// A note that is kept up to date, for a process that may be killed while it is still losing records.
pub(crate) struct GrowingNote {
    folder: PathBuf,
    kind: Loss,
    last: Option<(PathBuf, u64)>,
}

impl GrowingNote {
    pub fn new(log: &Path, kind: Loss) -> Self {
        Self { folder: folder_of(log), kind, last: None }
    }

    /// If this fails too, there is nowhere left to put it.
    pub fn add(&mut self, count: u64) {
        if count == 0 {
            return;
        }
        let at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let id = RandomState::new().hash_one(0);
        let path_for = |count| self.folder.join(format!("{}-{count}-{id:x}-at{at}", self.kind.as_str()));
        // A writer may have moved the last one into the log.
        let total = match self.last.take() {
            Some((last, before)) if fs::rename(&last, path_for(before + count)).is_ok() => before + count,
            _ => {
                let _ = fs::create_dir_all(&self.folder).and_then(|()| File::create(path_for(count)));
                count
            }
        };
        self.last = Some((path_for(total), total));
    }
}

impl Log {
    /// For a writer that gives up.
    pub(crate) fn note_loss(log: &Path, kind: Loss, count: u64) {
        if count > 0 {
            GrowingNote::new(log, kind).add(count);
        }
    }

    /// For a process whose client has closed its input or died. The client's note counts all that was not
    /// acknowledged when it was written, so what has been `settled` since then comes off it.
    #[cfg(feature = "cli")]
    pub(crate) fn correct_note(log: &Path, id: &str, settled: u64) {
        for note in with_standing(log).iter().flatten().filter(|note| note.rest.split('-').next() == Some(id))
        {
            let Some(due) = note.field("due") else { continue };
            let _ = match due.saturating_sub(settled).max(note.field("least").unwrap_or(0)) {
                0 => fs::remove_file(&note.path),
                count => {
                    let is_about_us = |field: &&str| field.starts_with("pid") || field.starts_with("due");
                    let rest: Vec<_> = note.rest.split('-').filter(|field| !is_about_us(field)).collect();
                    let name = format!("{}-{count}-{}", note.kind.as_str(), rest.join("-"));
                    fs::rename(&note.path, note.path.with_file_name(name))
                }
            };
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
    pub fn claim(log: &Path) -> Option<Self> {
        let folder = File::open(folder_of(log)).ok().filter(|folder| folder.try_lock().is_ok())?;
        let mut notes = all(log).ok()?;
        // That process has yet to correct it.
        notes.retain(|note| !note.is_held_by("pid"));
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

/// The notes that stand for losses.
pub(super) fn all(log: &Path) -> io::Result<Vec<Note>> {
    let mut notes = with_standing(log)?;
    notes.retain(|note| !note.is_held_by("host"));
    Ok(notes)
}

fn with_standing(log: &Path) -> io::Result<Vec<Note>> {
    match fs::read_dir(folder_of(log)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        entries => entries?.filter_map(|entry| entry.map(|entry| Note::read(&entry)).transpose()).collect(),
    }
}

/// Beside the file itself, so that it is the same by whichever link the log is reached.
pub(crate) fn folder_of(log: &Path) -> PathBuf {
    log.canonicalize().as_deref().unwrap_or(log).with_added_extension(ENDING)
}
