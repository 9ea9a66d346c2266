//! Replacing one file. The job's version is moved to the rescue folder first, and no symlink is followed.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Stat, Uid};

use super::rescue::Rescue;
use crate::disk::open::open_folder;
use crate::disk::path::{DOT_GIT, as_path, escape_path, folders_above, is_name, join, split, unslashed};
use crate::disk::stamp::Stamp;
use crate::git::checkout::OpenRepo;
use crate::git::index::IndexEntries;
use crate::worktree::snapshot::Snapshot;
use crate::worktree::snapshot::repo::owner;
use crate::worktree::table::{Content, FileEntry, Table};

pub(super) struct Rollback<'a> {
    pub snapshot: &'a Snapshot,
    pub rescue: Rescue,
    /// Each repository and its index at the snapshot, opened when first needed.
    pub opened: Vec<(OnceCell<Result<OpenRepo>>, OnceCell<IndexEntries<'a>>)>,
}

impl Rollback<'_> {
    pub fn put_back(&mut self, target: &Target<'_>, before: Option<&FileEntry>) -> Result<()> {
        let name = split(target.path).1;
        let Some(before) = before else {
            let parent = target.parent(false)?;
            if Stamp::of(&parent, name)?.is_some() {
                self.rescue.take(target.section, target.base, parent.as_fd(), target.path)?;
            }
            target.prune();
            return Ok(());
        };
        match before.content {
            Content::Ignored(_) => bail!("git ignored it, and the snapshot did not keep it"),
            Content::Unread => bail!("it has no backup"),
            _ => {}
        }
        let parent = target.parent(true)?;
        // The old version is written in full before the job's version is touched.
        let draft = format!(".assess-rollback-{:x}", RandomState::new().hash_one(name));
        let mut swap = || {
            self.draft(&parent, &draft, target.path, before)?;
            match Stamp::of(&parent, name)? {
                Some(now) if now.kind().is_dir() && name != DOT_GIT => {
                    let folder = as_path(target.base).join(as_path(target.path));
                    remove_empty(&folder).ok().context("a folder with files that stay is in its place")?;
                }
                Some(_) => self.rescue.take(target.section, target.base, parent.as_fd(), target.path)?,
                None => {}
            }
            Ok(rustix::fs::renameat(&parent, &draft, &parent, name)?)
        };
        swap().inspect_err(|_| {
            let _ = rustix::fs::unlinkat(&parent, &draft, AtFlags::empty());
        })
    }

    fn draft(&self, parent: &OwnedFd, draft: &str, path: &[u8], before: &FileEntry) -> Result<()> {
        // If a job recreated the file as root, its owner is not the earlier one.
        let replaced = rustix::fs::statat(parent, split(path).1, AtFlags::SYMLINK_NOFOLLOW).ok();
        let replaced =
            replaced.filter(|now| now.st_uid != 0 || Stamp::from(*now).inode == before.stamp.inode);
        if let Content::Link(target) = &before.content {
            rustix::fs::symlinkat(target.as_slice(), parent, draft)?;
            return keep_owner(parent, draft.as_bytes(), replaced);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(parent, draft, flags, Mode::RUSR | Mode::WUSR)?);
        match before.content.backup() {
            Some(backup) => self.snapshot.backups.restore(backup, &mut file)?,
            None => self.check_out(path, before.stamp.size, &mut file)?,
        }
        // A build would take an old object file with a new time for up to date.
        if let (Content::Kept(_), Ok(nanoseconds)) = (&before.content, u64::try_from(before.stamp.modified)) {
            file.set_modified(UNIX_EPOCH + Duration::from_nanos(nanoseconds))?;
        }
        keep_owner(parent, draft.as_bytes(), replaced)?;
        Ok(rustix::fs::fchmod(&file, before.stamp.permissions())?)
    }

    fn check_out(&self, path: &[u8], size: u64, to: &mut dyn Write) -> Result<()> {
        let snapshot = self.snapshot;
        let at = owner(&snapshot.header.repos, path);
        let repo = &snapshot.header.repos[at];
        let (opened, entries) = &self.opened[at];
        let repository =
            opened.get_or_init(|| repo.checkout.open()).as_ref().map_err(|why| anyhow!("{why:#}"))?;
        let entries = entries.get_or_init(|| repo.index.entries());
        let entry = entries.of(&path[repo.checkout.prefix.len()..]).first().context("it has no backup")?;
        repo.checkout.check_out(repo.blob(repository, entry.id, &snapshot.backups)?, size, to)
    }
}

/// Removes a folder that holds nothing but folders.
fn remove_empty(folder: &Path) -> io::Result<()> {
    for inner in folder.read_dir()? {
        let inner = inner?;
        if inner.file_type()?.is_dir() {
            remove_empty(&inner.path())?;
        }
    }
    fs::remove_dir(folder)
}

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
    /// Opens its folder one step at a time, so that no symlink is followed. With `make`, each is made ready for a
    /// file to come back: it is there, and open to no one whom it kept out before.
    pub fn parent(&self, make: bool) -> Result<OwnedFd> {
        let base = as_path(self.base);
        ensure!(base.canonicalize()? == base, "{} is now behind a symlink", base.display());
        ensure!(self.path.split(|byte| *byte == b'/').all(is_name), "it is no path in a worktree");
        let mut parent = open_folder(CWD, self.base)?;
        for folder in folders_above(self.path) {
            let name = split(unslashed(folder)).1;
            let mode = self.folders.folder(folder).map(|before| before.stamp.permissions() | Mode::RWXU);
            let found = Stamp::of(&parent, name)?;
            if make && found.is_none() {
                rustix::fs::mkdirat(&parent, name, mode.unwrap_or(Mode::RWXU | Mode::RWXG | Mode::RWXO))?;
                keep_owner(&parent, name, None)?;
            }
            parent = open_folder(&parent, name)
                .with_context(|| format!("cannot enter {}", escape_path(folder)))?;
            if let Some((now, before)) = found.map(Stamp::permissions).zip(mode)
                && make
                && !before.contains(now)
            {
                // Another user's folder refuses this, and the bytes matter more.
                let _ = rustix::fs::fchmod(&parent, now & before);
            }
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
fn keep_owner(parent: &OwnedFd, made: &[u8], replaced: Option<Stat>) -> Result<()> {
    if rustix::process::geteuid().is_root() {
        let like = replaced.map_or_else(|| rustix::fs::fstat(parent), Ok)?;
        let (user, group) = (Uid::from_raw(like.st_uid), Gid::from_raw(like.st_gid));
        // Some file systems refuse this even to root, and the bytes matter more.
        let _ = rustix::fs::chownat(parent, made, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    }
    Ok(())
}
