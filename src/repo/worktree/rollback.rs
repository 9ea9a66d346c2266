//! Putting paths back as they were at the snapshot. Each step moves something to safety before it replaces it,
//! so a rollback that is killed has lost nothing, and can be run again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::BString;
use git2::Repository;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use super::changes::{Changes, How};
use super::checkout::{Checkout, owner, plain};
use super::content::Content;
use super::index::Records;
use super::metadata::Metadata;
use super::path::{DOT_GIT, as_path, folders_above, is_name, join, spelled, split, unslashed};
use super::rescue::Rescue;
use super::restage::restage;
use super::scan::{Entry, Stamp, Table, open_folder};
use super::snapshot::Snapshot;

pub(crate) struct Outcome {
    /// Each chosen path, and why it is not back if it is not.
    pub paths: Vec<(String, Option<String>)>,
    pub rescue: Option<PathBuf>,
}

impl Changes<'_> {
    /// Rolls back the paths that are `chosen` by their spelling. One that fails does not stop the others.
    pub fn roll_back(&self, chosen: impl Fn(&str) -> bool) -> Outcome {
        let head = &self.snapshot.head;
        let fallback = as_path(&head.repos[0].checkout.common_dir).join("assess/assess-rescue");
        let homes = head.own.rescue().map(Path::to_owned).into_iter().chain([fallback]).collect();
        let mut rollback =
            Rollback { snapshot: self.snapshot, rescue: Rescue::new(homes), opened: BTreeMap::new() };
        let mut paths: Vec<_> = self.paths.iter().filter(|(path, _)| chosen(&spelled(path))).collect();
        // Metadata first, so that git is as it was. Then what is new, which may be in the way of what was there.
        paths.sort_by_key(|(path, how)| (how.metadata.is_none(), self.snapshot.table.file(path).is_some()));

        let mut results: BTreeMap<_, _> =
            paths.iter().map(|(path, how)| (*path, rollback.path(path, how))).collect();
        for (at, repo) in head.repos.iter().enumerate() {
            let prefix = &repo.checkout.prefix;
            // An entry that differs only in a flag, such as assume-unchanged, is put back as well.
            let is_its = |path: &[u8], how: &How| {
                !how.committed
                    && (how.staged.contains(&at) || (how.written && owner(&head.repos, path) == at))
            };
            let mut own: Vec<_> = paths
                .iter()
                .filter(|(path, how)| is_its(path, how))
                .map(|(path, _)| &path[prefix.len()..])
                .collect();
            if own.is_empty() {
                continue;
            }
            own.sort_unstable();
            let restaged = restage(repo, &own, &self.snapshot.backups, &mut rollback.rescue);
            let was_staged = |path: &&[u8]| self.paths[&join(prefix, path)].staged.contains(&at);
            let all_left =
                |why| own.iter().copied().filter(was_staged).map(|path| (path, anyhow!("{why:#}"))).collect();
            for (path, why) in restaged.unwrap_or_else(all_left) {
                if let Some(result @ Ok(())) = results.get_mut(&join(prefix, path)) {
                    *result = Err(why.context("its index entry was left"));
                }
            }
        }
        let paths = results
            .into_iter()
            .map(|(path, result)| (spelled(path), result.err().map(|why| format!("{why:#}"))));
        Outcome { paths: paths.collect(), rescue: rollback.rescue.folder }
    }

    /// The changed paths at which nothing was at the snapshot.
    pub fn new_paths(&self) -> impl Iterator<Item = String> {
        self.paths.keys().filter(|path| self.snapshot.table.file(path).is_none()).map(|path| spelled(path))
    }
}

struct Rollback<'a> {
    snapshot: &'a Snapshot,
    rescue: Rescue,
    opened: BTreeMap<usize, (Repository, Records<'a>)>,
}

/// A path under a folder: the worktree, or a git folder.
struct Target<'a> {
    base: &'a [u8],
    path: &'a [u8],
    /// The folders that it had at the snapshot.
    folders: &'a Table,
    /// Its part of the rescue folder.
    section: &'a [u8],
}

impl Rollback<'_> {
    fn path(&mut self, path: &[u8], how: &How) -> Result<()> {
        let Snapshot { head, table, .. } = self.snapshot;
        ensure!(!how.committed, "it is already committed");
        let unshared =
            |checkout: &Checkout| (!checkout.is_shared()).then_some(()).context("other worktrees share it");
        if let Some((at, name)) = &how.metadata {
            let metadata = &head.metadata[*at];
            if !Metadata::is_private(name) {
                unshared(&metadata.checkout)?;
            }
            let section = &join(b"git/", &metadata.checkout.prefix);
            let target =
                Target { base: metadata.folder_of(name), path: name, folders: &Table::default(), section };
            self.put_back(&target, metadata.files.get(name))
        } else if let Some((at, tag)) = &how.tag {
            unshared(&head.repos[*at].checkout)?;
            self.retag(*at, tag)
        } else if how.written {
            let target = Target { base: head.root(), path, folders: table, section: b"files" };
            self.put_back(&target, table.file(path))
        } else {
            Ok(())
        }
    }

    fn put_back(&mut self, target: &Target<'_>, before: Option<&Entry>) -> Result<()> {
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
            Content::Ignored(_) => bail!("git ignored it, so it has no backup"),
            Content::Unread => bail!("it has no backup"),
            _ => {}
        }
        let parent = target.parent(true)?;
        // The old version is whole before the job's is touched.
        let draft = format!(".assess-rollback-{}", std::process::id());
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
        swap().inspect_err(|why: &anyhow::Error| {
            if why.downcast_ref() != Some(&rustix::io::Errno::EXIST) {
                let _ = rustix::fs::unlinkat(&parent, &draft, AtFlags::empty());
            }
        })
    }

    fn draft(&mut self, parent: &OwnedFd, draft: &str, path: &[u8], before: &Entry) -> Result<()> {
        if let Content::Link(target) = &before.content {
            return Ok(rustix::fs::symlinkat(target.as_slice(), parent, draft)?);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(parent, draft, flags, Mode::RUSR | Mode::WUSR)?);
        match &before.content {
            Content::Saved(backup) => self.snapshot.backups.restore(backup, &mut file)?,
            _ => self.check_out(path, before.stamp.size, &mut file)?,
        }
        Ok(rustix::fs::fchmod(&file, before.stamp.permissions())?)
    }

    fn check_out(&mut self, path: &[u8], size: u64, to: &mut dyn Write) -> Result<()> {
        let snapshot = self.snapshot;
        let at = owner(&snapshot.head.repos, path);
        let repo = &snapshot.head.repos[at];
        let opened = self
            .opened
            .remove(&at)
            .map_or_else(|| anyhow::Ok((repo.checkout.open()?, repo.index.records())), Ok)?;
        let (repository, records) = self.opened.entry(at).or_insert(opened);
        let record = records.of(&path[repo.checkout.prefix.len()..]).first().context("it has no backup")?;
        repo.checked_out(repository, record.id, size, &snapshot.backups)?.write(to)
    }

    fn retag(&mut self, at: usize, tag: &BString) -> Result<()> {
        let repo = &self.snapshot.head.repos[at];
        let (repository, name) = (repo.checkout.open()?, str::from_utf8(tag)?);
        if let Ok(moved) = repository.refname_to_id(name) {
            self.rescue.write(&join(b"git/", &repo.checkout.prefix), tag, format!("{moved}\n").as_bytes())?;
        }
        let id = repo.checkout.id(&repo.refs.tags[tag])?;
        repository.reference(name, id, true, "assess: rollback").map(drop).map_err(plain)
    }
}

impl Target<'_> {
    /// Opens its folder one step at a time, so that no symlink is followed.
    fn parent(&self, make: bool) -> Result<OwnedFd> {
        let base = as_path(self.base);
        ensure!(base.canonicalize()? == base, "{} is now behind a symlink", base.display());
        ensure!(self.path.split(|byte| *byte == b'/').all(is_name), "it is no path in a worktree");
        let mut parent = open_folder(CWD, self.base)?;
        for folder in folders_above(self.path) {
            let name = split(unslashed(folder)).1;
            if make && Stamp::of(&parent, name)?.is_none() {
                let mode = self.folders.folder(folder).map(|before| before.stamp.permissions() | Mode::RWXU);
                rustix::fs::mkdirat(&parent, name, mode.unwrap_or(Mode::RWXU | Mode::RWXG | Mode::RWXO))?;
            }
            parent =
                open_folder(&parent, name).with_context(|| format!("cannot enter {}", spelled(folder)))?;
        }
        Ok(parent)
    }

    /// Removes the folders above it that are new and now empty.
    fn prune(&self) {
        let is_new = |folder: &&[u8]| !self.folders.0.is_empty() && self.folders.folder(folder).is_none();
        let mut new = folders_above(self.path).rev().take_while(is_new);
        let _ = new.try_for_each(|folder| fs::remove_dir(as_path(&join(self.base, unslashed(folder)))));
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
