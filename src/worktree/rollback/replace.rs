//! Replacing one file. The job's version is moved to the rescue folder first, and no symlink is followed.

use std::cell::OnceCell;
use std::fs;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::{AtFlags, CWD, Gid, Mode, Uid};

use super::rescue::Rescue;
use crate::disk::draft::Draft;
use crate::disk::open::open_folder;
use crate::disk::path::{DOT_GIT, as_path, escape_path, folders_above, join, split, stays_inside, unslashed};
use crate::disk::stamp::{Owner, Stamp};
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
        let draft = match &before.content {
            Content::Link(_) => None,
            _ => Some(self.draft(&parent, target.path, before)?),
        };
        match Stamp::of(&parent, name)? {
            Some(now) if now.kind().is_dir() && name != DOT_GIT => {
                let folder = as_path(target.base).join(as_path(target.path));
                remove_empty(&folder).ok().context("a folder with files that stay is in its place")?;
            }
            Some(_) => self.rescue.take(target.section, target.base, parent.as_fd(), target.path)?,
            None => {}
        }
        if let Content::Link(link) = &before.content {
            rustix::fs::symlinkat(link.as_slice(), &parent, name)?;
            give_back(&parent, name, before.stamp.owner);
        }
        Ok(draft.map_or(Ok(()), |draft| draft.replace_in(&parent, as_path(name)))?)
    }

    fn draft(&self, parent: &OwnedFd, path: &[u8], before: &FileEntry) -> Result<Draft> {
        let draft = Draft::within(parent.try_clone()?, 0o600)?;
        let mut file = draft.file();
        match before.content.backup() {
            Some(backup) => self.snapshot.backups.restore(backup, &mut file)?,
            None => self.check_out(path, before.stamp.size, &mut file)?,
        }
        // A build would take an old object file with a new time for up to date.
        if let (Content::Kept(_), Ok(nanoseconds)) = (&before.content, u64::try_from(before.stamp.modified)) {
            file.set_modified(UNIX_EPOCH + Duration::from_nanos(nanoseconds))?;
        }
        let (user, group) = ids(parent, before.stamp.owner);
        let _ = rustix::fs::fchown(file, user, group);
        rustix::fs::fchmod(file, before.stamp.permissions())?;
        Ok(draft)
    }

    fn check_out(&self, path: &[u8], size: u64, to: &mut dyn Write) -> Result<()> {
        let snapshot = self.snapshot;
        let at = owner(&snapshot.header.repos, path);
        let repo = &snapshot.header.repos[at];
        let (opened, entries) = &self.opened[at];
        let repository =
            opened.get_or_init(|| repo.checkout.open()).as_ref().map_err(|why| anyhow!("{why:#}"))?;
        let entries = entries.get_or_init(|| repo.index.entries());
        let entry = entries.of(repo.checkout.inner(path)).first().context("it has no backup")?;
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
    /// Opens its folder one step at a time, so that no symlink is followed. With `make`, a missing folder is made, and
    /// each gets its owner back and loses any permission that it has gained.
    pub fn parent(&self, make: bool) -> Result<OwnedFd> {
        let base = as_path(self.base);
        ensure!(base.canonicalize()? == base, "{} is now behind a symlink", base.display());
        ensure!(stays_inside(self.path), "it is no path in a worktree");
        let mut parent = open_folder(CWD, self.base)?;
        for folder in folders_above(self.path) {
            let name = split(unslashed(folder)).1;
            let before = self.folders.folder(folder).map(|before| before.stamp);
            let mode = before.map(|before| before.permissions() | Mode::RWXU);
            let found = Stamp::of(&parent, name)?;
            if make && found.is_none() {
                rustix::fs::mkdirat(&parent, name, mode.unwrap_or(Mode::RWXU | Mode::RWXG | Mode::RWXO))?;
                give_back(&parent, name, before.and_then(|before| before.owner));
            } else if let Some(owner) = before.and_then(|before| before.owner)
                && make
                && found.is_some_and(|now| now.kind().is_dir() && now.owner != Some(owner))
            {
                give_back(&parent, name, Some(owner));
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

/// Gives a file its earlier owner. Only root may give one away, and the bytes matter more, so a refusal is no error.
pub(super) fn give_back(parent: &OwnedFd, name: &[u8], owner: Option<Owner>) {
    let (user, group) = ids(parent, owner);
    let _ = rustix::fs::chownat(parent, name, user, group, AtFlags::SYMLINK_NOFOLLOW);
}

/// If the snapshot knows no owner, it is the folder's.
fn ids(parent: &OwnedFd, owner: Option<Owner>) -> (Option<Uid>, Option<Gid>) {
    let owner = owner.or_else(|| Stamp::from(rustix::fs::fstat(parent).ok()?).owner);
    owner.map(|owner| (Uid::from_raw_unchecked(owner.user), Gid::from_raw_unchecked(owner.group))).unzip()
}
