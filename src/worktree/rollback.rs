//! Putting paths back as they were at the snapshot. Each step moves something to safety before it replaces it,
//! so a rollback that is killed has lost nothing, and can be run again.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use git2::Repository;

use super::changes::{Changes, How};
use super::checkout::{Checkout, owner};
use super::content::Content;
use super::index::Records;
use super::metadata::Metadata;
use super::moves::move_back;
use super::own::RESCUE;
use super::path::{DOT_GIT, as_path, join, spelled};
use super::refs::operation;
use super::replace::Target;
use super::rescue::Rescue;
use super::restage::restage;
use super::scan::Table;
use super::snapshot::Snapshot;
use super::tags::retag;

pub(crate) struct Outcome {
    /// Each chosen path, and why it is not back if it is not.
    pub paths: Vec<(String, Option<String>)>,
    pub rescue: Option<PathBuf>,
    /// The git commands, such as `merge`, that the job began and left halfway, each with its worktree.
    pub unfinished: Vec<(PathBuf, &'static str)>,
}

impl Changes<'_> {
    /// Rolls back the paths that are `chosen` by their spelling. One that fails does not stop the others.
    pub fn roll_back(&self, chosen: impl Fn(&str) -> bool) -> Outcome {
        let Snapshot { head, table, .. } = self.snapshot;
        let mut paths: Vec<_> = self.paths.iter().filter(|(path, _)| chosen(&spelled(path))).collect();
        // Metadata first, so that git is as it was. Then what is new, which may be in the way of what was there.
        paths.sort_by_cached_key(|(path, how)| (how.metadata.is_none(), table.file(path).is_some()));
        let mut moved = move_back(self, &chosen);

        let opened = head.repos.iter().map(|_| Default::default()).collect();
        let mut rollback =
            Rollback { snapshot: self.snapshot, rescue: Rescue::new(self.rescue_homes()), opened };
        let mut left = BTreeMap::new();
        for (path, how) in &paths {
            let done = match moved.remove(*path) {
                _ if how.committed => Err(anyhow!(self.why_committed(how))),
                Some(done) => done,
                None => rollback.path(path, how),
            };
            left.extend(done.err().map(|why| ((*path).clone(), why)));
        }
        self.confirm_metadata(&chosen, &mut left);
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
        let affected = head
            .repos
            .iter()
            .filter(|it| paths.iter().any(|(path, _)| path.starts_with(&it.checkout.prefix)));
        let unfinished = affected.filter_map(|repo| {
            let begun = operation(&repo.checkout).filter(|now| repo.operation.as_deref() != Some(now))?;
            Some((as_path(&repo.checkout.root).to_owned(), begun))
        });
        let unfinished = unfinished.collect();
        Outcome {
            paths: paths.into_iter().map(outcome).collect(),
            rescue: rollback.rescue.folder,
            unfinished,
        }
    }

    /// Best first. Making one in a git folder that is gone would leave a stub in that folder's way.
    fn rescue_homes(&self) -> Vec<PathBuf> {
        let head = &self.snapshot.head;
        let common = as_path(&head.repos[0].checkout.common_dir);
        let homes =
            head.own.rescue().map(Path::to_owned).into_iter().chain([common.join("assess").join(RESCUE)]);
        homes.filter(|home| !home.starts_with(common) || common.is_dir()).collect()
    }

    /// Metadata that is back in its place may still be changed: in an included file, behind a symlink, or inside a
    /// `.git` that was moved back.
    fn confirm_metadata(&self, chosen: impl Fn(&str) -> bool, left: &mut BTreeMap<BString, anyhow::Error>) {
        let head = &self.snapshot.head;
        for metadata in &head.metadata {
            let git = join(&metadata.checkout.prefix, DOT_GIT);
            let inside = join(&git, b"/");
            let under =
                self.paths.range(git.clone()..).map(|(path, _)| path).take_while(|it| it.starts_with(&git));
            let claimed = under.filter(|path| **path == git || path.starts_with(&inside));
            let claimed: Vec<_> =
                claimed.filter(|path| chosen(&spelled(path)) && !left.contains_key(*path)).collect();
            if claimed.is_empty() {
                continue;
            }
            let changed = metadata.changes(head.taken);
            for path in claimed {
                let why = match &changed {
                    Ok(names) => names
                        .iter()
                        .find(|name| *path == git || *path == join(&inside, name))
                        .map(|name| anyhow!("the change is still in {}", metadata.real_files(name))),
                    Err(why) => Some(anyhow!("it cannot be checked: {why:#}")),
                };
                left.extend(why.map(|why| (path.clone(), why)));
            }
        }
    }

    /// The changed paths at which nothing was at the snapshot.
    pub fn new_paths(&self) -> impl Iterator<Item = String> {
        self.paths.keys().filter(|path| self.snapshot.table.file(path).is_none()).map(|path| spelled(path))
    }
}

pub(super) struct Rollback<'a> {
    pub snapshot: &'a Snapshot,
    pub rescue: Rescue,
    /// For each repository, when it is first needed.
    pub opened: Vec<(OnceCell<Result<Repository>>, OnceCell<Records<'a>>)>,
}

impl Rollback<'_> {
    fn path(&mut self, path: &[u8], how: &How) -> Result<()> {
        let Snapshot { head, table, .. } = self.snapshot;
        let unshared =
            |checkout: &Checkout| (!checkout.is_shared()).then_some(()).context("other worktrees share it");
        if let Some((at, name)) = &how.metadata {
            let metadata = &head.metadata[*at];
            ensure!(!Metadata::is_outside(name), "{} is outside the repository", metadata.real_files(name));
            if !Metadata::is_private(name) {
                unshared(&metadata.checkout)?;
            }
            let section = &join(b"git/", &metadata.checkout.prefix);
            let target =
                Target { base: metadata.folder_of(name), path: name, folders: &Table::default(), section };
            self.put_back(&target, metadata.files.get(name))
        } else if let Some((at, tag)) = &how.tag {
            unshared(&head.repos[*at].checkout)?;
            retag(&head.repos[*at], tag, &mut self.rescue)
        } else if how.written {
            let target = Target { base: head.root(), path, folders: table, section: b"files" };
            self.put_back(&target, table.file(path))
        } else {
            Ok(())
        }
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
}
