//! What a snapshot knows of a file's bytes, and whether they are still the same.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result};
use bstr::BString;
use rustix::fs::{CWD, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::backups::{Backup, Backups, Sum};
use super::path::as_path;
use super::scan::{Entry, Stamp};

#[derive(Serialize, Deserialize)]
pub(super) enum Content {
    /// As in the index: git can give it back.
    Clean,
    Saved(Box<Backup>),
    Link(BString),
    /// Known by its stamp, and by its sum if that stamp was too new to be trusted.
    Ignored(Option<Box<Sum>>),
    /// It has no bytes, as a socket has none, or they could not be read.
    Unread,
}

impl Content {
    /// Fails only if the copy cannot be made. `place` is absolute, here and below.
    pub fn save(place: &[u8], stamp: Stamp, backups: &Backups) -> Result<Self> {
        Ok(match stamp.kind() {
            FileType::Symlink => target(place).map_or(Self::Unread, Self::Link),
            FileType::RegularFile => match open(place) {
                Ok(file) => Self::Saved(Box::new(backups.save(file).with_context(|| {
                    format!("cannot back up {}; make room, or have git ignore it", as_path(place).display())
                })?)),
                Err(_) => Self::Unread,
            },
            _ => Self::Unread,
        })
    }
}

impl Entry {
    /// Whether the file now at `place` is the same. `None` if only git's copy can tell.
    pub fn is_same(&self, place: &[u8], now: Stamp) -> io::Result<Option<bool>> {
        let kind = self.stamp.kind();
        if !matches!(kind, FileType::RegularFile | FileType::Symlink) {
            return Ok(Some(if kind == FileType::Directory {
                (now.kind(), now.inode) == (kind, self.stamp.inode)
            } else {
                now.mode == self.stamp.mode
            }));
        }
        if (now.mode, now.size) != (self.stamp.mode, self.stamp.size) {
            return Ok(Some(false));
        }
        Ok(Some(match &self.content {
            Content::Clean => return Ok(None),
            Content::Saved(backup) => Sum::of(open(place)?)? == backup.sum,
            Content::Link(before) => target(place)? == *before,
            Content::Ignored(Some(sum)) => now == self.stamp && Sum::of(open(place)?)? == **sum,
            Content::Ignored(None) | Content::Unread => now == self.stamp,
        }))
    }
}

/// Opens a plain file. It neither follows a symlink nor waits on a FIFO.
pub(super) fn open(place: &[u8]) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(CWD, place, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}

pub(super) fn read(place: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(place)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn target(place: &[u8]) -> io::Result<BString> {
    Ok(rustix::fs::readlink(place, Vec::new())?.into_bytes().into())
}
