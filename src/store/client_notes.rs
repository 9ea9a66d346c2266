//! The note that a client keeps standing while it runs, and its counter. `assess record --help` describes both.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use super::loss_notes::Note;
use super::senders::{SILENCE, Sender};

#[derive(PartialEq)]
enum Host {
    Running,
    Gone,
    /// In another container or on another machine.
    Unknown,
}

impl Note {
    pub(super) fn is_a_clients(&self) -> bool {
        self.field("host").is_some()
    }

    fn host(&self) -> Host {
        let process = self.field("host").and_then(|host| host.split_once('.'));
        let Some((pid, (started, place))) =
            process.and_then(|(pid, rest)| Some((pid, rest.split_once('.')?)))
        else {
            return Host::Gone;
        };
        if our_place().as_deref() != Some(place) {
            Host::Unknown
        } else if start_of(pid).as_deref() == Some(started) {
            Host::Running
        } else {
            Host::Gone
        }
    }

    /// Whether an `assess` has locked it. A note that has just been renamed counts as locked.
    fn is_served(&self) -> bool {
        !File::open(&self.path).is_ok_and(|note| note.try_lock_shared().is_ok())
    }

    /// Whether a writer may take it away.
    pub(super) fn is_final(&self) -> bool {
        match self.host() {
            Host::Running => false,
            Host::Gone => true,
            Host::Unknown => !self.is_served() && self.written.elapsed().is_ok_and(|age| age > SILENCE),
        }
    }

    /// What it says of its client. While both it and its `assess` run, its calls are still on their way.
    pub(super) fn sender(&self) -> Sender {
        let made = if self.host() != Host::Gone && self.is_served() { 0 } else { self.calls_made() };
        Sender { id: self.id().to_owned(), kind: self.kind, made, settled: 0, seen: self.written.into() }
    }

    fn calls_made(&self) -> u64 {
        self.read_counter().unwrap_or(self.count)
    }

    fn counter(&self) -> PathBuf {
        format!("/dev/shm/assess-{}", self.id()).into()
    }

    /// Anyone can make a file there, so it must belong to the note's owner.
    fn read_counter(&self) -> Option<u64> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let mut counter = File::options().read(true).custom_flags(flags).open(self.counter()).ok()?;
        let found = counter.metadata().ok()?;
        if (found.uid(), found.nlink(), found.len()) != (self.path.metadata().ok()?.uid(), 1, 8) {
            return None;
        }
        let mut bytes = [0; 8];
        counter.read_exact(&mut bytes).ok()?;
        Some(u64::from_ne_bytes(bytes).min(Note::MAX_COUNT))
    }

    pub(super) fn remove(&self) {
        if fs::remove_file(&self.path).is_ok() && self.is_a_clients() {
            let _ = fs::remove_file(self.counter());
        }
    }
}

/// Where a process id and its start time mean one process, and never another.
fn our_place() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{}.{}", boot.get(..8)?, fs::metadata("/proc/self/ns/pid").ok()?.ino()))
}

/// `None` once it has ended, even if its parent has yet to wait for it.
fn start_of(pid: &str) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18).map(str::to_owned)
}

/// A client's note, as the process that it feeds sees it.
#[cfg(feature = "cli")]
#[derive(Clone)]
pub(crate) struct ClientNote {
    pub log: PathBuf,
    pub id: String,
}

#[cfg(feature = "cli")]
impl ClientNote {
    fn find(&self) -> impl Iterator<Item = Note> {
        let notes = super::loss_notes::all(&self.log).unwrap_or_default();
        notes.into_iter().filter(|note| note.is_a_clients() && note.id() == self.id)
    }

    /// Keeps it locked for as long as this process lives.
    pub fn vouch(&self) -> ! {
        let mut held: Option<File> = None;
        loop {
            if !held.as_ref().is_some_and(|note| note.metadata().is_ok_and(|note| note.nlink() > 0)) {
                held = self
                    .find()
                    .find_map(|note| File::open(note.path).ok().filter(|it| it.try_lock().is_ok()));
            }
            std::thread::sleep(std::time::Duration::from_millis(if held.is_some() { 1000 } else { 100 }));
        }
    }

    /// For when the client has closed its pipe or died. What is lost no longer depends on the counter.
    pub fn close(&self, settled: u64) {
        for note in self.find() {
            let made = note.calls_made();
            let at = note.field("at").unwrap_or_default();
            let closed =
                note.path.with_file_name(format!("{}-{made}-{}-at{at}-host", note.kind.as_str(), self.id));
            if made <= settled {
                note.remove();
            } else if fs::rename(&note.path, closed).is_ok() {
                let _ = fs::remove_file(note.counter());
            }
        }
    }
}
