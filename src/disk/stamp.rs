//! Telling from its metadata whether a file may have been written.

use std::io;
use std::os::fd::AsFd;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, FileType, Mode, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

pub(crate) const SECOND: i64 = 1_000_000_000;

/// A file's metadata. Every write moves `changed`, the ctime, and no program can set it back.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
    #[serde(with = "postcard::fixint::le")]
    pub modified: i64,
    #[serde(with = "postcard::fixint::le")]
    pub changed: i64,
    /// A snapshot stores it apart, and an older one not at all.
    #[serde(skip)]
    pub owner: Option<Owner>,
}

/// Another owner means another ctime, so stamps compare alike whether or not they know theirs.
impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        let fields = |it: &Self| (it.inode, it.size, it.mode, it.modified, it.changed);
        fields(self) == fields(other)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub user: u32,
    pub group: u32,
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
            owner: Some(Owner { user: stat.st_uid, group: stat.st_gid }),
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

    /// Whether it is old enough that any write after `moment` changes it. File times move in ticks of up to two seconds.
    pub fn is_settled(self, moment: Moment) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 };
        self.changed.saturating_add(tick + SECOND / 25) < moment.0
    }

    /// Whether a file that had this stamp at `moment` has certainly not been written since.
    pub fn vouches_for(self, now: Self, moment: Moment) -> bool {
        self == now && self.is_settled(moment)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Moment(i64);

impl Moment {
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64))
    }
}
