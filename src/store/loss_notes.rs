//! Losses that the log could not be told of. Each is an empty file, `LOG.lost/KIND-COUNT-ANYTHING`,
//! which can usually be made even on a full disk. Readers count them where they lie, and a writer moves them in.
//! A client's note counts all of its calls instead, and only those that are not in the log are lost.

use std::fs::{self, DirEntry, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use rusqlite::{Connection, Transaction};

use super::batch::Batch;
use super::writer::{BackgroundWriter, Finished};
use super::{Log, each};
use crate::compare::evidence::Loss;
use crate::model::time::Time;

const ENDING: &str = "lost";

pub(crate) struct Note {
    pub path: PathBuf,
    pub kind: Loss,
    pub count: u64,
    pub written: SystemTime,
    /// The name after the count: an id, and then any fields such as `-at41`. `assess record --help` lists them.
    rest: String,
}

impl Note {
    /// Far past any real count, and small enough that sums of them fit in the log.
    pub const MAX_COUNT: u64 = 1 << 48;

    /// `None` for any other file, and for a note that has just been removed.
    fn read(entry: &DirEntry) -> Option<Self> {
        Self::named(&entry.path(), entry.metadata().ok()?.modified().ok()?)
    }

    pub fn named(path: &Path, written: SystemTime) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (kind, rest) = name.split_once('-')?;
        let (count, rest) = rest.split_once('-')?;
        let mut note = Self {
            path: path.to_owned(),
            kind: kind.parse().ok()?,
            count: count.parse::<u64>().ok()?.min(Self::MAX_COUNT),
            written,
            rest: rest.to_owned(),
        };
        // A note that is renamed keeps its modification time.
        note.written = note.field("at").and_then(|at| unix_time(at.parse().ok()?)).unwrap_or(note.written);
        Some(note)
    }

    pub(super) fn name(kind: Loss, count: u64, id: &str, at: SystemTime) -> String {
        let at = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
        format!("{}-{count}-{id}-at{at}", kind.as_str())
    }

    pub(super) fn file_name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The same in every copy. A note that grows is renamed, and keeps only its kind and id.
    pub(super) fn identity(&self) -> String {
        match self.field("at") {
            Some(_) => format!("{}-{}", self.kind.as_str(), self.id()),
            None => self.file_name().to_owned(),
        }
    }

    pub fn id(&self) -> &str {
        self.rest.split('-').next().unwrap_or_default()
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.rest.split('-').skip(1).find_map(|field| field.strip_prefix(name))
    }

    /// Whether it stands for the files with this identity.
    fn is_of(&self, files: Option<u64>) -> bool {
        files.is_some_and(|files| self.id() == format!("{files:x}"))
    }
}

pub(super) fn unix_time(milliseconds: u64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(milliseconds))
}

/// A note that is kept up to date, for a process that may be killed while it is still losing records.
pub(crate) struct GrowingNote {
    folder: PathBuf,
    kind: Loss,
    /// For files that can be loaded again, their identity.
    id: Option<u64>,
    last: Option<(PathBuf, u64)>,
}

impl GrowingNote {
    pub fn new(log: &Path, kind: Loss) -> Self {
        Self { folder: folder_of(log), kind, id: None, last: None }
    }

    /// If this fails too, there is nowhere left to put it.
    pub fn add(&mut self, count: u64) {
        if count == 0 {
            return;
        }
        let at = SystemTime::now();
        let id = format!("{:x}", self.id.unwrap_or_else(|| RandomState::new().hash_one(0)));
        let path_for = |count| self.folder.join(Note::name(self.kind, count, &id, at));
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
        Self::note_loss_of(log, None, kind, count);
    }

    /// If the input was files with this identity, the note stands only until they are stored. However often that
    /// fails, they have one note, with the highest count.
    pub(crate) fn note_loss_of(log: &Path, files: Option<u64>, kind: Loss, count: u64) {
        if count > 0 {
            let last = note_of(log, files).map(|note| (note.path, note.count));
            let more = count.saturating_sub(last.as_ref().map_or(0, |(_, noted)| *noted));
            GrowingNote { id: files, last, ..GrowingNote::new(log, kind) }.add(more);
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

    /// For when all of the input has been read. If it is now in the log, an earlier try's note no longer holds.
    #[cfg(feature = "cli")]
    pub(crate) fn withdraw_note(&self, finished: &Finished) {
        let is_stored = finished.error.is_none() && self.untold(finished) == 0;
        if is_stored && let Some(note) = note_of(&self.settings().log, self.settings().files) {
            note.remove();
        }
    }
}

/// Notes that only this process may count, until it is dropped.
pub(super) struct LossNotes {
    _locked_folder: File,
    notes: Vec<Note>,
    /// The clients that have a note, whether or not it is among these.
    clients: Vec<String>,
}

impl LossNotes {
    /// `None` if there are none, or another process is counting them. That of the `files` being loaded is left.
    pub fn claim(log: &Path, files: Option<u64>) -> Option<Self> {
        let folder = File::open(folder_of(log)).ok().filter(|folder| folder.try_lock().is_ok())?;
        let mut notes = all(log).ok()?;
        let clients =
            notes.iter().filter(|note| note.is_a_clients()).map(|note| note.id().to_owned()).collect();
        notes.retain(|note| note.is_final() && !note.is_of(files));
        Some(Self { _locked_folder: folder, notes, clients })
    }

    pub fn batch(&self) -> Batch {
        let mut batch = batch_of(&self.notes);
        batch.senders.noted = Some(self.clients.clone());
        batch
    }

    /// For when their batch is stored.
    pub fn remove(self) {
        for note in &self.notes {
            note.remove();
        }
    }
}

fn batch_of(notes: &[Note]) -> Batch {
    let mut batch = Batch::default();
    for note in notes {
        if note.is_a_clients() {
            batch.senders.gone.push(note.final_sender());
        } else {
            batch.sums.lose(note.kind, note.count, note.written.into());
        }
    }
    batch
}

/// Those that a backup brought with it.
pub(super) fn copied(log: &Connection) -> rusqlite::Result<Vec<Note>> {
    let mut notes = Vec::new();
    each(log, "SELECT name, written FROM copied_notes", [], |row| {
        let (name, written): (String, Time) = row.try_into()?;
        // No file has this path, so the note says only what is in its name.
        notes.extend(Note::named(&Path::new("/dev/null").join(name), written.utc().into()));
        Ok(())
    })?;
    Ok(notes)
}

/// For the first write to a backup. If it was restored beside its notes, those count in place of their copies.
pub(super) fn take_copied(transaction: &Transaction<'_>, log: &Path) -> rusqlite::Result<Batch> {
    let mut notes = copied(transaction)?;
    if !notes.is_empty() {
        transaction.execute_batch("DELETE FROM copied_notes")?;
        let beside: HashSet<_> = all(log).unwrap_or_default().iter().map(Note::identity).collect();
        notes.retain(|note| !beside.contains(&note.identity()));
    }
    Ok(batch_of(&notes))
}

/// As [`all`], for a reader.
#[cfg(feature = "cli")]
pub(super) fn read(log: &Path) -> anyhow::Result<Vec<Note>> {
    anyhow::Context::with_context(all(log), || format!("cannot read {}", folder_of(log).display()))
}

fn note_of(log: &Path, files: Option<u64>) -> Option<Note> {
    all(log).ok()?.into_iter().find(|note| note.is_of(files))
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
pub(crate) fn folder_of(log: &Path) -> PathBuf {
    log.canonicalize().as_deref().unwrap_or(log).with_added_extension(ENDING)
}
