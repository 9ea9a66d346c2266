//! Losses that the log could not be told of. Each is an empty file, `LOG.lost/KIND-COUNT-RANDOM`,
//! which can usually be made even on a full disk. Readers count them where they lie, and a writer moves them in.
//! A client's note counts all of its calls instead, and only those that are not in the log are lost.

use std::fs::{self, DirEntry, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Log;
use super::batch::Batch;
use super::senders::Sender;
use super::writer::{BackgroundWriter, Finished};
use crate::compare::evidence::Loss;
use crate::model::text::hash;

const ENDING: &str = "lost";

#[derive(Clone)]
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

    pub fn id(&self) -> &str {
        self.rest.split('-').next().unwrap_or_default()
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.rest.split('-').skip(1).find_map(|field| field.strip_prefix(name))
    }

    /// For a note that is no client's. Its id is the same beside each copy of the `log` with this identity.
    pub(super) fn losses(&self, log: &str) -> Sender {
        // A note that grows is renamed.
        let (count, rest) =
            if self.field("at").is_some() { (0, self.id()) } else { (self.count, &*self.rest) };
        let id = hash(format!("{log} {} {count} {rest}", self.kind.as_str()).as_bytes());
        let (kind, made, seen) = (self.kind, self.count, self.written.into());
        Sender { id: format!("note-{id:016x}"), kind, made, settled: 0, unnoted: 0, seen }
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
    last: Option<Note>,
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
        let path_for = |id: &str, count| self.folder.join(Note::name(self.kind, count, id, at));
        let grown = self.last.take().and_then(|last| {
            let path = path_for(last.id(), last.count + count);
            // A writer may have moved it into the log.
            fs::rename(&last.path, &path).ok().map(|()| path)
        });
        let path = grown.unwrap_or_else(|| {
            let id = self.id.unwrap_or_else(|| RandomState::new().hash_one(0));
            let path = path_for(&format!("{id:x}"), count);
            let _ = fs::create_dir_all(&self.folder).and_then(|()| File::create(&path));
            path
        });
        self.last = Note::named(&path, at);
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
            let last = note_of(log, files);
            let more = count.saturating_sub(last.as_ref().map_or(0, |note| note.count));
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
    /// The log's identity.
    log: String,
    /// The ids of all the notes, whether or not they are among these.
    noted: Vec<String>,
}

impl LossNotes {
    /// `None` if there are none, or another process is counting them. That of the `files` being loaded is left.
    pub fn claim(log: &Log, files: Option<u64>) -> Option<Self> {
        let folder = File::open(folder_of(&log.path)).ok().filter(|folder| folder.try_lock().is_ok())?;
        let (mut notes, log) = (all(&log.path).ok()?, super::open::identity(&log.connection).ok()?);
        let id = |note: &Note| if note.is_a_clients() { note.id().to_owned() } else { note.losses(&log).id };
        let noted = notes.iter().map(id).collect();
        notes.retain(|note| note.is_final() && !note.is_of(files));
        Some(Self { _locked_folder: folder, notes, log, noted })
    }

    pub fn batch(&self) -> Batch {
        let sender =
            |note: &Note| if note.is_a_clients() { note.gone_client() } else { note.losses(&self.log) };
        let mut batch = Batch::default();
        batch.senders.changed.extend(self.notes.iter().map(sender));
        batch.senders.noted = Some(self.noted.clone());
        batch
    }

    /// For when their batch is stored.
    pub fn remove(self) {
        for note in &self.notes {
            note.remove();
        }
    }
}

/// A log's notes, as a reader finds them. It must do so before it reads the log, since a writer removes what it has stored.
#[cfg(feature = "cli")]
#[derive(Clone)]
pub(super) struct Noted {
    clients: Vec<Sender>,
    others: Vec<Note>,
}

#[cfg(feature = "cli")]
impl Noted {
    pub fn read(log: &Path) -> anyhow::Result<Self> {
        use anyhow::Context;

        let notes = all(log).with_context(|| format!("cannot read {}", folder_of(log).display()))?;
        let (clients, others): (Vec<_>, Vec<_>) = notes.into_iter().partition(Note::is_a_clients);
        Ok(Self { clients: clients.iter().map(Note::client).collect(), others })
    }

    pub fn is_empty(&self) -> bool {
        self.clients.is_empty() && self.others.is_empty()
    }

    /// The clients, and the other notes. `log` is its identity.
    pub fn senders(self, log: &str) -> (Vec<Sender>, Vec<Sender>) {
        (self.clients, self.others.iter().map(|note| note.losses(log)).collect())
    }

    pub fn all(self, log: &str) -> impl Iterator<Item = Sender> {
        let (clients, others) = self.senders(log);
        clients.into_iter().chain(others)
    }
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
