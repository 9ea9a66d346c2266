//! The table of every folder and file in a worktree, which snapshots, diffs and rollbacks share.

use std::io;

use anyhow::{Context, Result};
use bstr::BString;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::backups::{Backup, Backups};
use crate::disk::open::{link_target, open};
use crate::disk::path::{as_path, escape_path, split};
use crate::disk::stamp::Stamp;
use crate::disk::sum::Sum;

/// Each level holds a file handle and some stack.
pub(crate) const MAX_DEPTH: usize = 128;

/// Anything but a folder. A `.git` folder counts as a file, because it is never entered.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileEntry {
    pub name: BString,
    pub stamp: Stamp,
    pub content: Content,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Folder {
    pub path: BString,
    pub stamp: Stamp,
    /// Sorted by name, as `folders` is.
    pub files: Vec<FileEntry>,
    pub folders: Vec<BString>,
    /// The error, if it could not be listed.
    pub unreadable: Option<String>,
}

impl Folder {
    pub fn file(&self, name: &[u8]) -> Option<&FileEntry> {
        self.files.binary_search_by(|file| file.name.as_slice().cmp(name)).ok().map(|at| &self.files[at])
    }
}

/// Every folder, sorted by path.
#[derive(Default)]
pub(crate) struct Table(pub Vec<Folder>);

impl Table {
    /// The folder and all under it.
    pub fn under(&self, path: &[u8]) -> &[Folder] {
        let from = &self.0[self.0.partition_point(|folder| folder.path.as_slice() < path)..];
        &from[..from.partition_point(|folder| folder.path.starts_with(path))]
    }

    pub fn folder(&self, path: &[u8]) -> Option<&Folder> {
        self.0.binary_search_by(|folder| folder.path.as_slice().cmp(path)).ok().map(|at| &self.0[at])
    }

    pub fn file(&self, path: &[u8]) -> Option<&FileEntry> {
        let (folder, name) = split(path);
        self.folder(folder)?.file(name)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Content {
    /// The same as in the index, so git can restore it.
    Clean,
    /// Uncommitted work, or one of git's own files.
    Saved(Box<Backup>),
    Link(BString),
    /// Git ignores it, and it has no copy. It has a sum if its stamp was too new to be trusted.
    Ignored(Option<Box<Sum>>),
    /// It has no bytes, as a socket has none, or they could not be read.
    Unread,
    /// Git ignores it, and it has a copy.
    Kept(Box<Backup>),
    /// It is clean, but git's copy has other bytes.
    Converted(Box<Backup>),
}

impl Content {
    pub fn backup(&self) -> Option<&Backup> {
        match self {
            Self::Saved(backup) | Self::Kept(backup) | Self::Converted(backup) => Some(backup),
            Self::Clean | Self::Link(_) | Self::Ignored(_) | Self::Unread => None,
        }
    }

    /// Fails only if the copy cannot be made. `place` is absolute, here and below.
    pub fn save(place: &[u8], stamp: Stamp, backups: &Backups) -> Result<Self> {
        Ok(match stamp.kind() {
            FileType::Symlink => link_target(place).map_or(Self::Unread, Self::Link),
            FileType::RegularFile => {
                match open(place) {
                    Ok(file) => Self::Saved(Box::new(backups.save(file).with_context(|| {
                        format!("cannot back up {}; make room", as_path(place).display())
                    })?)),
                    Err(_) => Self::Unread,
                }
            }
            _ => Self::Unread,
        })
    }
}

impl FileEntry {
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
            Content::Saved(backup) | Content::Kept(backup) | Content::Converted(backup) => {
                Sum::of(open(place)?)? == backup.sum
            }
            Content::Link(before) => link_target(place)? == *before,
            Content::Ignored(Some(sum)) => now == self.stamp && Sum::of(open(place)?)? == **sum,
            Content::Ignored(None) | Content::Unread => now == self.stamp,
        }))
    }
}

/// Something that could not be read, so there may be more changes than were found.
#[derive(Debug, thiserror::Error)]
#[error("{what}: {why}")]
pub(crate) struct ReadFailure {
    /// Safe to log. `why` is not, because git's errors quote the contents of files.
    pub what: String,
    pub why: String,
}

pub(crate) fn cannot_read(path: &[u8], why: impl std::fmt::Display) -> ReadFailure {
    ReadFailure { what: format!("cannot read ./{}", escape_path(path)), why: format!("{why:#}") }
}
