//! Putting paths back as they were at the snapshot. Each step moves something to safety before it replaces it,
//! so a rollback that is killed has lost nothing, and can be run again.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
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
use super::own::RESCUE;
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
        let Snapshot { head, table, .. } = self.snapshot;
        let fallback = as_path(&head.repos[0].checkout.common_dir).join("assess").join(RESCUE);
        let homes = head.own.rescue().map(Path::to_owned).into_iter().chain([fallback]).collect();
        let opened = head.repos.iter().map(|_| Default::default()).collect();
        let mut rollback = Rollback { snapshot: self.snapshot, rescue: Rescue::new(homes), opened };

        let mut paths: Vec<_> = self.paths.iter().filter(|(path, _)| chosen(&spelled(path))).collect();
        // Metadata first, so that git is as it was. Then what is new, which may be in the way of what was there.
        paths.sort_by_cached_key(|(path, how)| (how.metadata.is_none(), table.file(path).is_some()));
        let mut left: BTreeMap<_, _> = paths
            .iter()
            .filter_map(|(path, how)| Some(((*path).clone(), rollback.path(path, how).err()?)))
            .collect();
        for at in 0..head.repos.len() {
            for (path, why) in rollback.index(at, &paths) {
                left.entry(path).or_insert_with(|| why.context("its index entry was left"));
            }
        }

        let outcome = |(path, _): (&BString, _)| {
            let why = left.get(path).map(|why| match rollback.save_earlier_work(path) {
                Ok(true) => format!("{why:#}; the uncommitted work that it had is in the rescue folder"),
                _ => format!("{why:#}"),
            });
            (spelled(path), why)
        };
        Outcome { paths: paths.into_iter().map(outcome).collect(), rescue: rollback.rescue.folder }
    }

    /// The changed paths at which nothing was at the snapshot.
    pub fn new_paths(&self) -> impl Iterator<Item = String> {
        self.paths.keys().filter(|path| self.snapshot.table.file(path).is_none()).map(|path| spelled(path))
    }
}

struct Rollback<'a> {
    snapshot: &'a Snapshot,
    rescue: Rescue,
    /// For each repository, when it is first needed.
    opened: Vec<(Option<Repository>, OnceCell<Records<'a>>)>,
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
        let (opened, records) = &mut self.opened[at];
        let repository = opened.take().map_or_else(|| repo.checkout.open(), Ok)?;
        let (repository, records) = (opened.insert(repository), records.get_or_init(|| repo.index.records()));
        let record = records.of(&path[repo.checkout.prefix.len()..]).first().context("it has no backup")?;
        repo.checkout.check_out(repo.blob(repository, record.id, &snapshot.backups)?, size, to)
    }

    /// Restores one repository's index entries, and gives the paths for which it could not.
    fn index(&mut self, at: usize, paths: &[(&BString, &How)]) -> Vec<(BString, anyhow::Error)> {
        let repos = &self.snapshot.head.repos;
        let prefix = &repos[at].checkout.prefix;
        let paths = paths.iter().filter(|(_, how)| !how.committed);
        let staged = paths.clone().filter(|(_, how)| how.staged.contains(&at));
        // A written path's entry may have gained a flag, such as assume-unchanged.
        let written = paths.filter(|(path, how)| how.written && owner(repos, path) == at);
        let inner: BTreeSet<_> =
            staged.clone().chain(written).map(|(path, _)| &path[prefix.len()..]).collect();
        if inner.is_empty() {
            return Vec::new();
        }
        match restage(&repos[at], &inner, &self.snapshot.backups, &mut self.rescue) {
            Ok(left) => left.into_iter().map(|(path, why)| (join(prefix, path), why)).collect(),
            Err(why) => staged.map(|(path, _)| ((*path).clone(), anyhow!("{why:#}"))).collect(),
        }
    }

    /// For a path that is left: the snapshot may have the only copy of what it held, and does not last.
    fn save_earlier_work(&mut self, path: &[u8]) -> Result<bool> {
        let Snapshot { head, table, backups } = self.snapshot;
        let at = owner(&head.repos, path);
        let (repo, records) =
            (&head.repos[at], self.opened[at].1.get_or_init(|| head.repos[at].index.records()));
        let staged =
            records.of(&path[repo.checkout.prefix.len()..]).first().and_then(|it| repo.blobs.get(it.id));
        let written = table.file(path).and_then(|file| match &file.content {
            Content::Saved(backup) => Some(&**backup),
            _ => None,
        });
        for (section, backup) in [("earlier", written), ("earlier-staged", staged)] {
            if let Some(backup) = backup {
                self.rescue.write_with(section.as_bytes(), path, |file| backups.restore(backup, file))?;
            }
        }
        Ok(written.or(staged).is_some())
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
