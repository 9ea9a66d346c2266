//! The changes in the form in which they are judged.

use std::path::Path;

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use rustix::fs::CWD;

use super::{ChangeKinds, Changes};
use crate::disk::path::{escape_path, folders_above, join, unslashed};
use crate::disk::stamp::Stamp;
use crate::git::index::{Index, IndexEntries};
use crate::model::scope::{Change, ChangeKind, Scope};
use crate::worktree::snapshot::repo::{ignored, ignored_before, owner};
use crate::worktree::table::{Content, FileEntry, ReadFailure};

/// A change that git is asked about, and the path by which it is asked.
type Asked<'a> = (&'a [u8], Change);

impl Changes<'_> {
    /// Lists the changes. Git is asked whether it ignores or tracks a path only if that bears on the scope's verdict,
    /// unless `ask_about_all`. If git fails, those paths are left out and the failure is recorded.
    pub fn list(&mut self, scope: &Scope, ask_about_all: bool) -> Vec<Change> {
        let (changes, failure) = self.try_list(scope, ask_about_all);
        self.failures.extend(failure);
        changes
    }

    /// As [`Self::list`], but the failure is returned.
    pub fn try_list(&self, scope: &Scope, ask_about_all: bool) -> (Vec<Change>, Option<ReadFailure>) {
        let (mut changes, mut asked) = (Vec::with_capacity(self.paths.len()), Vec::new());
        let mut indexes: Vec<_> = self.deltas.iter().map(|_| None).collect();
        for (path, kinds) in &self.paths {
            let change = Change {
                path: escape_path(path).into(),
                change: kinds.change.or_else(|| self.change_in_index(path, kinds, &mut indexes)),
                git_config: kinds.settings.iter().map(Into::into).collect(),
                ..Change::default()
            };
            let matters =
                ask_about_all || scope.grants_output(&change.path) || may_be_new_ignored(scope, &change);
            match stand_in(path).filter(|_| matters) {
                Some(path) => asked.push((path, Change { tracked: kinds.committed, ..change })),
                None => changes.push(change),
            }
        }
        let described = if asked.is_empty() { Ok(Vec::new()) } else { self.describe(asked, scope) };
        let failure = described.map(|described| changes.extend(described)).err().map(|why| ReadFailure {
            what: "cannot tell what git ignores and tracks".to_owned(),
            why: format!("{why:#}"),
        });
        (changes, failure)
    }

    /// The files that the job left alone, and the folders that could not be listed.
    pub fn untouched(&self) -> Vec<String> {
        let files =
            self.files().filter(|(path, file)| !self.paths.contains_key(path) && !self.is_remade(path, file));
        let closed = self.snapshot.table.0.iter().filter(|folder| folder.unreadable.is_some());
        files.map(|(path, _)| escape_path(&path)).chain(closed.map(|it| escape_path(&it.path))).collect()
    }

    /// The ignored files that the job wrote again just as they were, which an audit does not list.
    pub fn remade(&self) -> impl Iterator<Item = Change> {
        let kept = self.files().filter(|(_, file)| matches!(file.content, Content::Kept(_)));
        kept.filter(|(path, file)| !self.paths.contains_key(path) && self.is_remade(path, file)).map(
            |(path, _)| {
                let change = Some(ChangeKind::Modified);
                Change { path: escape_path(&path).into(), ignored: true, change, ..Change::default() }
            },
        )
    }

    /// For a file that is not listed. Links and ignored files with a copy are compared by content, not by stamp.
    fn is_remade(&self, path: &[u8], file: &FileEntry) -> bool {
        matches!(file.content, Content::Link(_) | Content::Kept(_))
            && Stamp::of(CWD, &join(self.snapshot.header.root(), path))
                .is_ok_and(|now| now != Some(file.stamp))
    }

    /// The ignored files that were there before the job.
    pub fn ignored_at_start(&self) -> impl Iterator<Item = String> {
        let is_ignored = |file: &FileEntry| matches!(file.content, Content::Ignored(_) | Content::Kept(_));
        self.files().filter(move |(_, file)| is_ignored(file)).map(|(path, _)| escape_path(&path))
    }

    pub fn root(&self) -> &Path {
        self.snapshot.root()
    }

    fn files(&self) -> impl Iterator<Item = (BString, &FileEntry)> {
        let folders = self.snapshot.table.0.iter();
        folders.flat_map(|folder| folder.files.iter().map(|file| (join(&folder.path, &file.name), file)))
    }

    /// The changed paths that git tracked at the snapshot.
    pub fn tracked_paths(&self) -> HashSet<String> {
        let repos = &self.snapshot.header.repos;
        let entries: Vec<_> = repos.iter().map(|repo| repo.index.entries()).collect();
        let was_tracked = |path: &[u8]| {
            let at = owner(repos, path);
            entries[at].position(repos[at].checkout.inner(path)).is_some()
        };
        self.paths.keys().filter(|path| was_tracked(path)).map(|path| escape_path(path)).collect()
    }

    /// For a path whose file was left alone. `indexes` keeps each repository's old and new entries.
    fn change_in_index<'a>(
        &'a self,
        path: &[u8],
        kinds: &ChangeKinds,
        indexes: &mut [Option<[IndexEntries<'a>; 2]>],
    ) -> Option<ChangeKind> {
        let at = kinds.head.or(kinds.staged.first().copied())?;
        let repo = &self.snapshot.header.repos[at];
        let index = self.deltas[at].as_ref()?.index.as_ref().unwrap_or(&repo.index);
        let [before, now] = indexes[at].get_or_insert_with(|| [repo.index.entries(), index.entries()]);
        let inner = repo.checkout.inner(path);
        let was_there = if kinds.head.is_some() {
            repo.was_in_head(before, inner)
        } else {
            before.position(inner).is_some()
        };
        Some(ChangeKind::between(was_there, now.position(inner).is_some()))
    }

    /// Fills in whether git ignores and tracks each path.
    fn describe(&self, mut asked: Vec<Asked<'_>>, scope: &Scope) -> Result<Vec<Change>> {
        let repos = &self.snapshot.header.repos;
        asked.sort_by_key(|(path, _)| *path);
        let ignored = ignored(repos, &asked.iter().map(|(path, _)| *path).collect::<Vec<_>>())?;
        // Outside a granted folder, the job's own rules must not be what ignores a new file.
        let needs_old_rules =
            |change: &Change| may_be_new_ignored(scope, change) && !scope.grants_output(&change.path);
        let new = asked.iter().filter(|(path, change)| needs_old_rules(change) && ignored.contains(path));
        let ignored_before = ignored_before(repos, &new.map(|(path, _)| *path).collect::<Vec<_>>())?;
        for (path, change) in &mut asked {
            change.ignored =
                ignored.contains(path) && (!needs_old_rules(change) || ignored_before.contains(path));
        }
        for (repo, delta) in repos.iter().zip(&self.deltas) {
            let prefix = repo.checkout.prefix.as_slice();
            let from = asked.partition_point(|(path, _)| *path < prefix);
            if !asked.get(from).is_some_and(|(path, _)| path.starts_with(prefix)) {
                continue;
            }
            let delta = delta.as_ref().context("a repository could not be read")?;
            if delta.is_plain {
                continue;
            }
            let (before, after) = (repo.index.entries(), delta.index.as_ref().map(Index::entries));
            for (path, change) in &mut asked[from..] {
                let Some(path) = path.strip_prefix(prefix).map(unslashed) else { break };
                // A path that only the new HEAD has was committed, so it is already marked as tracked.
                change.tracked |= after.as_ref().unwrap_or(&before).position(path).is_some()
                    || repo.was_in_head(&before, path);
            }
        }
        Ok(asked.into_iter().map(|(_, change)| change).collect())
    }
}

fn may_be_new_ignored(scope: &Scope, change: &Change) -> bool {
    scope.new_ignored && change.change == Some(ChangeKind::Created)
}

/// The path to ask git about. For a file in a nested `.git`, that is the repository's folder. Git is not asked about
/// the outer `.git`.
fn stand_in(path: &[u8]) -> Option<&[u8]> {
    let is_git = |rest: &[u8]| rest == b".git" || rest.starts_with_str(".git/");
    let repository = folders_above(path).find(|folder| is_git(&path[folder.len()..]));
    (!is_git(path)).then(|| repository.unwrap_or(unslashed(path)))
}
