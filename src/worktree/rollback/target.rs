//! Reaching a path that is to be restored, without following a symlink.

use std::fs;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, CWD, Gid, Mode, Stat, Uid};

use crate::disk::open::open_folder;
use crate::disk::path::{as_path, escape_path, folders_above, is_name, join, split, unslashed};
use crate::disk::stamp::Stamp;
use crate::worktree::table::Table;

/// A path under a folder: the worktree, or a git folder.
pub(super) struct Target<'a> {
    pub base: &'a [u8],
    pub path: &'a [u8],
    /// The folders that it had at the snapshot.
    pub folders: &'a Table,
    /// Its part of the rescue folder.
    pub section: &'a [u8],
}

impl Target<'_> {
    /// Opens its folder one step at a time, so that no symlink is followed.
    pub fn parent(&self, make: bool) -> Result<OwnedFd> {
        let base = as_path(self.base);
        ensure!(base.canonicalize()? == base, "{} is now behind a symlink", base.display());
        ensure!(self.path.split(|byte| *byte == b'/').all(is_name), "it is no path in a worktree");
        let mut parent = open_folder(CWD, self.base)?;
        for folder in folders_above(self.path) {
            let name = split(unslashed(folder)).1;
            if make && Stamp::of(&parent, name)?.is_none() {
                let mode = self.folders.folder(folder).map(|before| before.stamp.permissions() | Mode::RWXU);
                rustix::fs::mkdirat(&parent, name, mode.unwrap_or(Mode::RWXU | Mode::RWXG | Mode::RWXO))?;
                keep_owner(&parent, name, None)?;
            }
            parent = open_folder(&parent, name)
                .with_context(|| format!("cannot enter {}", escape_path(folder)))?;
        }
        Ok(parent)
    }

    /// Removes the folders above it that are new and now empty.
    pub fn prune(&self) {
        let is_new = |folder: &&[u8]| !self.folders.0.is_empty() && self.folders.folder(folder).is_none();
        let mut new = folders_above(self.path).rev().take_while(is_new);
        let _ = new.try_for_each(|folder| fs::remove_dir(as_path(&join(self.base, unslashed(folder)))));
    }
}

/// When running as root, gives a new file the owner of the file that it replaces, or else the owner of its folder.
pub(super) fn keep_owner(parent: &OwnedFd, made: &[u8], replaced: Option<Stat>) -> Result<()> {
    if rustix::process::geteuid().is_root() {
        let like = replaced.map_or_else(|| rustix::fs::fstat(parent), Ok)?;
        let (user, group) = (Uid::from_raw(like.st_uid), Gid::from_raw(like.st_gid));
        // Some file systems refuse this even to root, and the bytes matter more.
        let _ = rustix::fs::chownat(parent, made, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    }
    Ok(())
}
