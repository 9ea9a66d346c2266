//! What a snapshot knows of a file's bytes, and whether they are still the same.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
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
                now.kind() == kind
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

/// A clean file's bytes, which are not always its blob's. The file's size tells which conversion git made, so
/// no filter has to run, and no attribute that a job may have edited is believed.
pub(super) enum CheckedOut {
    Bytes(Vec<u8>),
    /// A file of Git LFS, and where its store has it.
    Large(Sum, PathBuf),
    /// The blob of a file that had both kinds of line ending.
    Mixed(Vec<u8>),
}

impl CheckedOut {
    pub fn new(blob: Vec<u8>, size: u64, common_dir: &[u8]) -> Self {
        if let Some((sum, hex)) = lfs_pointer(&blob).filter(|(sum, _)| sum.length == size) {
            let place = format!("lfs/objects/{}/{}/{hex}", &hex[..2], &hex[2..4]);
            return Self::Large(sum, as_path(common_dir).join(place));
        }
        if blob.len() as u64 == size {
            return Self::Bytes(blob);
        }
        let windows = blob.replace("\r\n", "\n").replace("\n", "\r\n");
        if windows.len() as u64 == size { Self::Bytes(windows) } else { Self::Mixed(blob) }
    }

    pub fn is_at(&self, place: &[u8]) -> io::Result<bool> {
        Ok(match self {
            Self::Bytes(bytes) => read(place)? == *bytes,
            Self::Large(sum, _) => Sum::of(open(place)?)? == *sum,
            Self::Mixed(blob) => {
                open(place)?.metadata()?.len() <= 2 * blob.len() as u64
                    && read(place)?.replace("\r\n", "\n") == *blob
            }
        })
    }

    pub fn write(&self, to: &mut dyn Write) -> Result<()> {
        match self {
            Self::Bytes(bytes) => Ok(to.write_all(bytes)?),
            Self::Large(sum, stored) => sum.deliver(File::open(stored).context("LFS no longer has it")?, to),
            Self::Mixed(_) => anyhow::bail!("git's copy does not have its exact bytes"),
        }
    }
}

fn lfs_pointer(blob: &[u8]) -> Option<(Sum, &str)> {
    let fields = blob.strip_prefix(b"version https://git-lfs.github.com/spec/v1\n")?.to_str().ok()?;
    let field = |name| fields.lines().find_map(|line| line.strip_prefix(name));
    let hex = field("oid sha256:").filter(|hex| hex.is_ascii())?;
    let digest = git2::Oid::from_str_ext(hex, git2::ObjectFormat::Sha256).ok().filter(|_| hex.len() == 64)?;
    Some((Sum { length: field("size ")?.parse().ok()?, digest: digest.as_bytes().try_into().ok()? }, hex))
}
