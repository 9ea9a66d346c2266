//! What differs from a snapshot, or from a merge base.

mod repo_delta;
mod walk;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use bstr::BString;

use self::repo_delta::RepoDelta;
use self::walk::{Finding, Walk};
use super::snapshot::Snapshot;
use super::snapshot::classify::WorktreeStatus;
use super::snapshot::repo::{ignored, owner};
use super::table::{FileEntry, ReadFailure, cannot_read};
use super::threads::{in_parallel, spread};
use crate::disk::path::{DOT_GIT, escape_path, join, subfolder, unslashed};
use crate::disk::stamp::Stamp;
use crate::git::checkout::Checkout;
use crate::git::config::ConfigValues;
use crate::git::converted::BlobMatch;
use crate::git::index::{Index, IndexEntries};
use crate::model::scope::Change;

/// Fewer files than this are stamped sooner than threads could be started.
const SMALL: usize = 2000;

/// The ways in which a path changed. Numbers are positions in the header's `repos` or `metadata`.
#[derive(Default)]
pub(crate) struct ChangeKinds {
    pub written: bool,
    pub staged: Vec<usize>,
    pub committed: bool,
    /// The repository in whose HEAD it changed.
    pub head: Option<usize>,
    pub metadata: Option<(usize, BString)>,
    pub tag: Option<(usize, BString)>,
}

pub(crate) struct Changes<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) paths: BTreeMap<BString, ChangeKinds>,
    /// One for each repository, and `None` if it could not be read.
    deltas: Vec<Option<RepoDelta>>,
    /// With any of these, `paths` may be incomplete.
    pub failures: Vec<ReadFailure>,
}

impl Snapshot {
    pub fn changes(&self) -> Result<Changes<'_>> {
        let (header, exclusions) = (&self.header, self.header.excluded());
        ensure!(
            self.root().is_dir(),
            "its worktree {} is gone; move it back, or take a new snapshot where it is now",
            self.root().display()
        );
        let mut changes =
            Changes { snapshot: self, paths: BTreeMap::new(), deltas: Vec::new(), failures: Vec::new() };
        let git_side = || {
            let metadata = spread(&header.metadata, |metadata| [metadata.changes(header.taken)]);
            (metadata, spread(&header.repos, |repo| [RepoDelta::read(repo, header.taken)]))
        };
        let walk =
            || Walk { table: &self.table, taken: header.taken, exclusions: &exclusions }.all(header.root());
        let is_small = self.table.0.iter().map(|folder| 1 + folder.files.len()).sum::<usize>() < SMALL;
        let ((metadata, deltas), findings) =
            if is_small { (git_side(), walk()) } else { in_parallel(|| rayon::join(git_side, walk)) };

        changes.add_files(findings);
        for (at, names) in metadata.into_iter().enumerate() {
            if changes.has_lost(&header.metadata[at].checkout) {
                continue;
            }
            let git = join(&header.metadata[at].checkout.prefix, b".git/");
            for name in changes.or_record_failure(&git, names).unwrap_or_default() {
                changes.kinds(&git, &name).metadata = Some((at, name.clone()));
            }
        }
        for (at, delta) in deltas.into_iter().enumerate() {
            let is_gone = changes.has_lost(&header.repos[at].checkout);
            let delta = if is_gone { Ok(RepoDelta { is_gone, ..RepoDelta::default() }) } else { delta };
            changes.add_repo(at, delta);
        }
        changes.paths.retain(|path, _| !exclusions.covers(path));
        Ok(changes)
    }

    /// All that differs from the merge base of HEAD and `base`, given what differs from HEAD.
    pub fn changes_from_base(&self, status: WorktreeStatus, base: &str) -> Result<Changes<'_>> {
        let outer = &self.header.repos[0];
        let failures = status.failure.into_iter().collect();
        let mut changes = Changes { snapshot: self, paths: BTreeMap::new(), deltas: Vec::new(), failures };
        for path in outer.checkout.since_merge_base(outer.refs.head.as_deref(), base)? {
            changes.kinds(b"", &path).committed = true;
        }
        for path in status.paths.iter().chain(&status.ignored) {
            changes.kinds(b"", path).written = true;
        }
        for repo in &self.header.repos {
            changes.deltas.push(Some(RepoDelta::read(repo, self.header.taken)?));
        }
        Ok(changes)
    }
}

impl Changes<'_> {
    fn kinds(&mut self, folder: &[u8], path: &[u8]) -> &mut ChangeKinds {
        self.paths.entry(join(folder, path)).or_default()
    }

    /// Whether the repository's `.git` was removed. That is reported as one change, not as one for each file in it.
    fn has_lost(&self, checkout: &Checkout) -> bool {
        self.paths.get(&join(&checkout.prefix, DOT_GIT)).is_some_and(|kinds| kinds.written)
            && checkout.is_gone()
    }

    /// The changed paths at which nothing was at the snapshot.
    pub fn new_paths(&self) -> impl Iterator<Item = String> {
        let new = self.paths.keys().filter(|path| self.snapshot.table.file(path).is_none());
        new.map(|path| escape_path(path))
    }

    /// Why a committed path is not rolled back.
    pub(super) fn why_committed(&self, kinds: &ChangeKinds) -> String {
        match kinds.head.and_then(|at| self.deltas[at].as_ref()?.leap.as_ref()) {
            Some(leap) => format!("{leap}, and it differs between those commits"),
            None => "it is already committed".to_owned(),
        }
    }

    /// Each changed configuration file, with the keys that changed in it.
    pub fn changed_keys(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        self.paths.iter().filter_map(|(path, kinds)| {
            let (at, name) = kinds.metadata.as_ref()?;
            let keys =
                self.snapshot.header.metadata[*at].compare_settings(name, ConfigValues::changed_keys)?;
            (!keys.is_empty()).then(|| (escape_path(path), Vec::from_iter(keys)))
        })
    }

    /// The submodules that are in their places, and at which only the outer repository's pointer changed.
    pub fn pointers(&self) -> impl Iterator<Item = String> {
        let submodules = self.snapshot.header.repos[1..].iter().filter(|repo| !repo.is_untracked);
        let paths = submodules.map(|repo| unslashed(&repo.checkout.prefix));
        let only_pointer = |path: &&[u8]| {
            self.paths.get(bstr::BStr::new(path)).is_some_and(|kinds| !kinds.written)
                && !self.paths.contains_key(&join(&subfolder(path, b""), DOT_GIT))
        };
        paths.filter(only_pointer).map(escape_path)
    }

    fn or_record_failure<T>(&mut self, path: &[u8], result: Result<T>) -> Option<T> {
        result.map_err(|why| self.failures.push(cannot_read(path, why))).ok()
    }

    fn add_repo(&mut self, at: usize, delta: Result<RepoDelta>) {
        let repo = &self.snapshot.header.repos[at];
        let (prefix, git) = (&repo.checkout.prefix, join(&repo.checkout.prefix, b".git/"));
        let delta = self.or_record_failure(&git, delta);
        if let Some(delta) = &delta {
            for path in &delta.staged {
                self.kinds(prefix, path).staged.push(at);
            }
            for path in &delta.committed {
                self.kinds(prefix, path).head = Some(at);
            }
            for path in delta.committed.iter().chain(&delta.left_behind) {
                self.kinds(prefix, path).committed = true;
            }
            for tag in &delta.tags {
                self.kinds(&git, tag).tag = Some((at, tag.clone()));
            }
        }
        self.deltas.push(delta);
    }

    fn add_files(&mut self, findings: Vec<Finding<'_>>) {
        let mut suspects = Vec::new();
        for finding in findings {
            match finding {
                Finding::Changed(path) => self.paths.entry(path).or_default().written = true,
                Finding::Suspect(path, before, now) => suspects.push((path, before, now)),
                Finding::Unreadable(why) => self.failures.push(why),
            }
        }
        let (snapshot, repos) = (self.snapshot, &self.snapshot.header.repos);
        let entries: Vec<OnceLock<IndexEntries<'_>>> = repos.iter().map(|_| OnceLock::new()).collect();
        let is_same = |(path, before, now): &(BString, &FileEntry, Stamp)| {
            let place = join(snapshot.header.root(), path);
            if let Some(is_same) = before.is_same(&place, *now)? {
                return Ok(is_same);
            }
            let at = owner(repos, path);
            let (checkout, entries) =
                (&repos[at].checkout, entries[at].get_or_init(|| repos[at].index.entries()));
            let entry =
                entries.of(&path[checkout.prefix.len()..]).first().context("the snapshot is damaged")?;
            Ok(checkout.match_blob(&place, now.size, entry.id)? != BlobMatch::Different)
        };
        let answers = spread(&suspects, |suspect| [is_same(suspect)]);
        for ((path, ..), is_same) in suspects.into_iter().zip(answers) {
            if self.or_record_failure(&path, is_same) == Some(false) {
                self.paths.entry(path).or_default().written = true;
            }
        }
    }

    /// Lists the changes. Git is asked whether it ignores or tracks a path only if that `matters` for the path.
    /// If git fails, those paths are left out and the failure is recorded.
    pub fn list(&mut self, matters: impl Fn(&str) -> bool) -> Vec<Change> {
        let (mut changes, mut asked) = (Vec::with_capacity(self.paths.len()), Vec::new());
        for (path, kinds) in &self.paths {
            let change = Change { path: escape_path(path).into(), ..Change::default() };
            if kinds.metadata.is_none() && kinds.tag.is_none() && matters(&change.path) {
                asked.push((unslashed(path), Change { tracked: kinds.committed, ..change }));
            } else {
                changes.push(change);
            }
        }
        if !asked.is_empty() {
            match self.describe(asked) {
                Ok(described) => changes.extend(described),
                Err(why) => self.failures.push(ReadFailure {
                    what: "cannot tell what git ignores and tracks".to_owned(),
                    why: format!("{why:#}"),
                }),
            }
        }
        changes
    }

    /// Fills in whether git ignores and tracks each path.
    fn describe(&self, mut asked: Vec<(&[u8], Change)>) -> Result<Vec<Change>> {
        let repos = &self.snapshot.header.repos;
        let ignored = ignored(repos, &asked.iter().map(|(path, _)| *path).collect::<Vec<_>>())?;
        for (path, change) in &mut asked {
            change.ignored = ignored.contains(path);
        }
        for (repo, delta) in repos.iter().zip(&self.deltas) {
            let prefix = repo.checkout.prefix.as_slice();
            let from = asked.partition_point(|(path, _)| *path < prefix);
            if !asked.get(from).is_some_and(|(path, _)| path.starts_with(prefix)) {
                continue;
            }
            let delta = delta.as_ref().context("a repository could not be read")?;
            if delta.is_gone {
                continue;
            }
            let (before, after) = (repo.index.entries(), delta.index.as_ref().map(Index::entries));
            for (path, change) in &mut asked[from..] {
                let Some(path) = path.strip_prefix(prefix) else { break };
                // A path that only the new HEAD has was committed, so it is already marked as tracked.
                change.tracked |= after.as_ref().unwrap_or(&before).position(path).is_some()
                    || repo.was_in_head(&before, path);
            }
        }
        Ok(asked.into_iter().map(|(_, change)| change).collect())
    }
}
