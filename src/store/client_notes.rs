//! The note that a client keeps standing while it runs, and its counter. `assess record --help` describes both.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::loss_notes::{Note, unix_time};
use super::senders::{SILENCE, STALLED, Sender};
use crate::proc_stat::ProcStat;

const NO_LINK_OR_WAIT: i32 = libc::O_NOFOLLOW | libc::O_NONBLOCK;

#[derive(PartialEq)]
enum Host {
    Running,
    /// It will make no more calls, and nothing more can be learnt of those that it made.
    Gone,
    /// In another container, on another machine, or hidden from this user.
    Unknown,
}

/// What a running client last wrote into its note.
struct Progress {
    made: u64,
    settled: u64,
    waiting_since: Option<SystemTime>,
    at: SystemTime,
    /// The calls of the last tenth of a second or more, which is five times as long as a note lags.
    recent: u64,
    /// The last sign of life, from the client or its `assess`.
    alive: SystemTime,
    /// When this file was made, if it is not the one that the client writes.
    copied: Option<SystemTime>,
}

impl Progress {
    /// In a copy, the time stands still.
    fn is_long_ago(&self, time: SystemTime) -> bool {
        let now = self.copied.map_or_else(SystemTime::now, |copied| copied.max(self.at));
        now.duration_since(time).is_ok_and(|wait| wait > STALLED)
    }

    /// Whether some call has waited longer than a healthy `assess` takes.
    fn is_stalled(&self) -> bool {
        // A client keeps writing while it has calls under way, unless it is blocked or dead.
        let since = self.waiting_since.or((self.made > self.settled).then_some(self.at));
        since.is_some_and(|since| self.is_long_ago(since))
    }
}

impl Note {
    pub(super) fn is_a_clients(&self) -> bool {
        self.field("host").is_some()
    }

    fn host(&self, noted: &Progress) -> Host {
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
        } else if noted.copied.is_some() || self.counted(noted).is_some() {
            Host::Gone
        } else {
            Host::Unknown
        }
    }

    /// Its name then has the exact count.
    fn is_closed(&self) -> bool {
        self.field("host") == Some("")
    }

    /// A note that is closed, or that is empty because the disk is full, has only its name to go by.
    fn progress(&self) -> Progress {
        self.read_progress().filter(|_| !self.is_closed()).unwrap_or(Progress {
            made: self.count,
            settled: 0,
            waiting_since: Some(SystemTime::UNIX_EPOCH),
            at: self.written,
            recent: 0,
            alive: self.written,
            copied: None,
        })
    }

    fn read_progress(&self) -> Option<Progress> {
        let (fields, file) = read_numbers(&self.path)?;
        let [made, settled, since, at, inode, recent, alive] = fields.map(u64::from_le_bytes);
        // Unlike the modification time, no tool carries this one over from the original.
        let changed = unix_time((file.ctime() * 1000 + file.ctime_nsec() / 1_000_000).unsigned_abs())?;
        Some(Progress {
            made: made.min(Note::MAX_COUNT),
            settled: settled.min(Note::MAX_COUNT),
            waiting_since: unix_time(since).filter(|_| since > 0),
            at: unix_time(at)?,
            recent: recent.min(Note::MAX_COUNT),
            alive: unix_time(alive)?,
            copied: (inode != file.ino()).then_some(changed),
        })
    }

    /// Whether an `assess` has locked it. A note that has just been removed counts as locked.
    fn is_served(&self) -> bool {
        !open(&self.path).is_ok_and(|note| note.try_lock_shared().is_ok())
    }

    /// Whether a writer may take it away. Until then a host that was taken for dead can still renew or remove it.
    pub(super) fn is_final(&self) -> bool {
        let noted = self.progress();
        match self.host(&noted) {
            Host::Running => false,
            Host::Gone => true,
            Host::Unknown => !self.is_served() && noted.alive.elapsed().is_ok_and(|age| age > SILENCE),
        }
    }

    /// What it says of its client. While it runs and its `assess` keeps up, its calls are still on their way.
    /// A copy says how things stood when it was made, whatever has become of the client since.
    pub(super) fn client(&self) -> Sender {
        let noted = self.progress();
        let has_assess = if noted.copied.is_some() {
            // A host that lives for a moment has no time to note that `assess` is missing.
            noted.settled > 0
        } else {
            self.host(&noted) != Host::Gone && self.is_served()
        };
        let mut found = self.sender_by(&noted);
        if has_assess && !noted.is_stalled() && found.unnoted == 0 {
            found.made = 0;
        }
        found
    }

    /// For a writer that takes it away. No call is on its way to this log any more.
    pub(super) fn gone_client(&self) -> Sender {
        self.sender_by(&self.progress())
    }

    fn sender_by(&self, noted: &Progress) -> Sender {
        Sender {
            id: self.id().to_owned(),
            kind: self.kind,
            made: self.made(noted),
            // The log may have been copied earlier than the note.
            settled: if noted.copied.is_some() { noted.settled } else { 0 },
            seen: noted.alive.into(),
            // It may have made calls after its last note, such as the one whose candidate crashed it.
            unnoted: if self.died_with_its_counter(noted) { noted.recent.max(1) } else { 0 },
        }
    }

    fn made(&self, noted: &Progress) -> u64 {
        noted.made.max(self.counted(noted).unwrap_or(0))
    }

    fn died_with_its_counter(&self, noted: &Progress) -> bool {
        let is_running = || noted.copied.is_none() && self.host(noted) == Host::Running;
        noted.is_long_ago(noted.alive) && self.lacks_counter(noted) && !is_running()
    }

    /// A client waits for the note of its first call, and at its end the note goes before the counter.
    fn lacks_counter(&self, noted: &Progress) -> bool {
        noted.made > 0 && !self.is_closed() && self.counted(noted).is_none() && self.path.exists()
    }

    /// The counter is exact, but goes with the host's container.
    fn counted(&self, noted: &Progress) -> Option<u64> {
        self.counters(noted).find_map(|path| self.read_counter(&path))
    }

    fn host_part(&self, place: usize) -> Option<&str> {
        self.field("host")?.split('.').nth(place)
    }

    /// Where its counter may be. A copy has none.
    fn counters(&self, noted: &Progress) -> impl Iterator<Item = PathBuf> {
        let folders: &[&str] = if noted.copied.is_some() { &[] } else { &["/dev/shm", "/tmp"] };
        folders.iter().map(|folder| format!("{folder}/assess-{}", self.id()).into())
    }

    /// Anyone can make a file there, so it must belong to the note's owner.
    fn read_counter(&self, path: &Path) -> Option<u64> {
        let ([count], found) = read_numbers(path)?;
        let is_its_own =
            (found.uid(), found.nlink(), found.len()) == (self.path.metadata().ok()?.uid(), 1, 8);
        is_its_own.then(|| u64::from_ne_bytes(count).min(Note::MAX_COUNT))
    }

    pub(super) fn remove(&self) {
        let noted = self.progress();
        if fs::remove_file(&self.path).is_ok() && self.is_a_clients() {
            self.remove_counter(&noted);
        }
    }

    fn remove_counter(&self, noted: &Progress) {
        for counter in self.counters(noted) {
            let _ = fs::remove_file(counter);
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(NO_LINK_OR_WAIT).open(path)
}

fn read_numbers<const COUNT: usize>(path: &Path) -> Option<([[u8; 8]; COUNT], Metadata)> {
    let mut file = open(path).ok()?;
    let mut numbers = [[0; 8]; COUNT];
    file.read_exact(numbers.as_flattened_mut()).ok()?;
    Some((numbers, file.metadata().ok()?))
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

    /// Keeps it locked, alive and up with the counter, for as long as this process lives.
    pub fn vouch(&self) -> ! {
        loop {
            if let Some((note, locked)) = self.find().find_map(Self::lock) {
                let inode = |file: io::Result<Metadata>| file.ok().map(|file| file.ino());
                while inode(note.path.metadata()) == inode(locked.metadata()) {
                    Self::renew(&note);
                    std::thread::sleep(Duration::from_secs(1));
                }
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn lock(note: Note) -> Option<(Note, File)> {
        let locked = open(&note.path).ok().filter(|file| file.try_lock().is_ok())?;
        Some((note, locked))
    }

    /// A host that is blocked, such as Node in `execSync`, cannot note its last calls itself, or that it lives.
    fn renew(note: &Note) -> Option<()> {
        use std::os::unix::fs::FileExt;

        let noted = note.read_progress()?;
        let now = u64::try_from(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_millis()).ok()?;
        let file = File::options().write(true).custom_flags(NO_LINK_OR_WAIT).open(&note.path).ok()?;
        let write = |place: u64, number: u64| file.write_all_at(&number.to_le_bytes(), place * 8).ok();
        write(6, now)?;
        let made = note.counted(&noted).filter(|made| *made > noted.made)?;
        write(3, now)?;
        write(0, made)
    }

    /// For when the client has closed its pipe or died. What is lost no longer depends on the counter.
    pub fn close(&self, settled: u64) {
        for note in self.find() {
            let noted = note.progress();
            if note.lacks_counter(&noted) {
                // Only the client knows the count. If it has died, the note's silence will show that.
                continue;
            }
            let made = note.made(&noted);
            let closed = Note::name(note.kind, made, &self.id, SystemTime::now()) + "-host";
            if made <= settled {
                note.remove();
            } else if !note.is_closed() && fs::rename(&note.path, note.path.with_file_name(closed)).is_ok() {
                note.remove_counter(&noted);
            }
        }
    }
}
