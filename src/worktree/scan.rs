//! The table of every file's stamp, and reading it from the disk.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use std::time::{SystemTime, UNIX_EPOCH};

use bstr::BString;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::own::Own;
use super::path::{DOT_GIT, split, subfolder};
use super::threads::spread;

pub(super) const SECOND: i64 = 1_000_000_000;
/// Each level holds a file handle and some stack.
pub(super) const MAX_DEPTH: usize = 128;

/// What the file system says of a file. No program can change a file and keep its `changed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
    #[serde(with = "postcard::fixint::le")]
    pub modified: i64,
    #[serde(with = "postcard::fixint::le")]
    pub changed: i64,
}

impl From<Stat> for Stamp {
    fn from(stat: Stat) -> Self {
        let time = |seconds: i64, nanoseconds: i64| seconds.wrapping_mul(SECOND).wrapping_add(nanoseconds);
        Self {
            inode: stat.st_ino as _,
            size: stat.st_size as _,
            mode: stat.st_mode as _,
            modified: time(stat.st_mtime as _, stat.st_mtime_nsec as _),
            changed: time(stat.st_ctime as _, stat.st_ctime_nsec as _),
        }
    }
}

impl Stamp {
    /// `None` if nothing is there.
    pub fn of(folder: impl AsFd, name: &[u8]) -> io::Result<Option<Self>> {
        match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat.into())),
            Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn kind(self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn permissions(self) -> Mode {
        Mode::from_raw_mode(self.mode as _)
    }

    /// Whether any write after `moment` must change it. The file system's clock moves in ticks, of up to two seconds.
    pub fn is_settled(self, moment: Moment) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 };
        self.changed.saturating_add(tick + SECOND / 25) < moment.0
    }

    /// Whether a file that had this stamp at `moment` is surely untouched.
    pub fn vouches_for(self, now: Self, moment: Moment) -> bool {
        self == now && self.is_settled(moment)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Moment(i64);

impl Moment {
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64))
    }
}

/// Anything but a folder. A `.git` is one whatever its kind, since it is never entered.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub name: BString,
    pub stamp: Stamp,
    pub content: Content,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Folder {
    pub path: BString,
    pub stamp: Stamp,
    /// Sorted by name, as `folders` is.
    pub files: Vec<Entry>,
    pub folders: Vec<BString>,
    /// Why nothing is known of what is in it.
    pub unreadable: Option<String>,
}

impl Folder {
    pub fn file(&self, name: &[u8]) -> Option<&Entry> {
        self.files.binary_search_by(|file| file.name.as_slice().cmp(name)).ok().map(|at| &self.files[at])
    }

    /// Lists it, and stamps its files. Its own stamp must be from before this.
    pub fn read(listing: &mut Dir, path: BString, stamp: Stamp) -> io::Result<Self> {
        let mut folder = Self { path, stamp, ..Self::default() };
        while let Some(found) = listing.read().transpose()? {
            let name = found.file_name().to_bytes();
            let enters = |kind| kind == FileType::Directory && name != DOT_GIT;
            if matches!(name, b"." | b"..") {
                continue;
            } else if enters(found.file_type()) {
                folder.folders.push(name.into());
                continue;
            }
            match Stamp::of(listing.fd()?, name)? {
                Some(stamp) if enters(stamp.kind()) => folder.folders.push(name.into()),
                Some(stamp) => {
                    folder.files.push(Entry { name: name.into(), stamp, content: Content::Unread })
                }
                None => {}
            }
        }
        folder.files.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        folder.folders.sort_unstable();
        Ok(folder)
    }
}

/// Every folder, sorted by path.
#[derive(Default)]
pub(super) struct Table(pub Vec<Folder>);

impl Table {
    /// The folder `name` of `parent`, which is called `path`, and all under it.
    pub fn scan(parent: BorrowedFd<'_>, name: &[u8], path: BString, own: &Own) -> Self {
        let mut folders = scan(parent, name, path, own);
        folders.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        Self(folders)
    }

    /// The folder and all under it.
    pub fn under(&self, path: &[u8]) -> &[Folder] {
        let from = &self.0[self.0.partition_point(|folder| folder.path.as_slice() < path)..];
        &from[..from.partition_point(|folder| folder.path.starts_with(path))]
    }

    pub fn folder(&self, path: &[u8]) -> Option<&Folder> {
        self.0.binary_search_by(|folder| folder.path.as_slice().cmp(path)).ok().map(|at| &self.0[at])
    }

    pub fn file(&self, path: &[u8]) -> Option<&Entry> {
        let (folder, name) = split(path);
        self.folder(folder)?.file(name)
    }
}

fn scan(parent: BorrowedFd<'_>, name: &[u8], path: BString, own: &Own) -> Vec<Folder> {
    if own.covers(&path) {
        return Vec::new();
    }
    let read = || {
        if memchr::memchr_iter(b'/', &path).count() > MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")));
        }
        let mut listing = Dir::new(open_folder(parent, name)?)?;
        let stamp = listing.stat()?.into();
        let folder = Folder::read(&mut listing, path.clone(), stamp)?;
        let handle = listing.fd()?;
        let mut all = spread(&folder.folders, |name| scan(handle, name, subfolder(&path, name), own));
        all.push(folder);
        Ok(all)
    };
    match read() {
        Ok(all) => all,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![Folder { path, unreadable: Some(error.to_string()), ..Folder::default() }],
    }
}

/// Fails on a symlink.
pub(super) fn open_folder(parent: impl AsFd, name: &[u8]) -> io::Result<OwnedFd> {
    open_as(parent, name, OFlags::RDONLY)
}

/// As [`open_folder`], for looking up names but not for listing them, which Linux does for less.
pub(super) fn enter_folder(parent: impl AsFd, name: &[u8]) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    return open_as(parent, name, OFlags::PATH);
    #[cfg(not(target_os = "linux"))]
    return open_folder(parent, name);
}

fn open_as(parent: impl AsFd, name: &[u8], access: OFlags) -> io::Result<OwnedFd> {
    let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}
