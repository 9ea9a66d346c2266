//! The note that a client keeps standing while it runs, and its counter. `assess record --help` describes both.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::loss_notes::Note;
use super::senders::{SILENCE, Sender};
use crate::proc_stat::ProcStat;

/// A healthy `assess` stores a call in a tenth of a second, and its client's note says so within another second.
const STALLED: Duration = Duration::from_secs(3);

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
        let [Some(pid), Some(started), Some(boot), Some(namespace)] =
            [0, 1, 2, 3].map(|at| self.host_part(at))
        else {
            return Host::Gone;
        };
        // Only within one boot and namespace do a process id and its start time mean one process, and never another.
        if boot_id().as_deref() != Some(boot) || pid_namespace().as_deref() != Some(namespace) {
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

    /// Whether some call has waited longer than a healthy `assess` takes.
    fn is_stalled(&self) -> bool {
        self.time("waiting").is_some_and(|since| since.elapsed().is_ok_and(|wait| wait > STALLED))
    }

    /// What it says of its client. While it runs and its `assess` keeps up, its calls are still on their way.
    pub(super) fn sender(&self) -> Sender {
        let is_healthy = self.host() != Host::Gone && self.is_served() && !self.is_stalled();
        let made = if is_healthy { 0 } else { self.calls_made() };
        Sender { id: self.id().to_owned(), kind: self.kind, made, settled: 0, seen: self.written.into() }
    }

    fn calls_made(&self) -> u64 {
        let counted = || self.counters().iter().find_map(|path| self.read_counter(path));
        // A counter on a disk outlasts a crash of the machine, but its last calls may not.
        let is_of_this_boot = boot_id().is_none_or(|ours| self.host_part(2) == Some(&ours));
        is_of_this_boot.then(counted).flatten().unwrap_or(self.count)
    }

    fn host_part(&self, place: usize) -> Option<&str> {
        self.field("host")?.split('.').nth(place)
    }

    /// Where its counter may be.
    fn counters(&self) -> [PathBuf; 2] {
        ["/dev/shm", "/tmp"].map(|folder| format!("{folder}/assess-{}", self.id()).into())
    }

    /// Anyone can make a file there, so it must belong to the note's owner.
    fn read_counter(&self, path: &Path) -> Option<u64> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let mut counter = File::options().read(true).custom_flags(flags).open(path).ok()?;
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
            self.remove_counter();
        }
    }

    fn remove_counter(&self) {
        for counter in self.counters() {
            let _ = fs::remove_file(counter);
        }
    }
}

fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.get(..8)?.to_owned())
}

fn pid_namespace() -> Option<String> {
    Some(fs::metadata("/proc/self/ns/pid").ok()?.ino().to_string())
}

/// `None` once it has ended, even if its parent has yet to wait for it.
fn start_of(pid: &str) -> Option<String> {
    ProcStat::read(pid).filter(|stat| stat.field(3) != Some('Z'))?.field(22)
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
            std::thread::sleep(Duration::from_millis(if held.is_some() { 1000 } else { 100 }));
        }
    }

    /// For when the client has closed its pipe or died. What is lost no longer depends on the counter.
    pub fn close(&self, settled: u64) {
        for note in self.find() {
            let made = note.calls_made();
            let closed =
                note.path.with_file_name(Note::name(note.kind, made, &self.id, note.written) + "-host");
            if made <= settled {
                note.remove();
            } else if fs::rename(&note.path, closed).is_ok() {
                note.remove_counter();
            }
        }
    }
}
