//! What differs from a snapshot, or from a merge base.

mod list;
mod losses;
mod repo_delta;
mod walk;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use foldhash::HashSet;
use rustix::fs::CWD;

use self::repo_delta::RepoDelta;
use self::walk::{FileFinding, Walk};
use super::snapshot::Snapshot;
use super::snapshot::classify::WorktreeStatus;
use super::snapshot::repo::{ignored, owner};
use super::table::{Content, FileEntry, ReadFailure, cannot_read};
use super::threads::{in_parallel, spread};
use crate::disk::open::link_target;
use crate::disk::path::{DOT_GIT, escape_path, join, subfolder, unslashed};
use crate::disk::stamp::Stamp;
use crate::git::checkout::Checkout;
use crate::git::converted::BlobMatch;
use crate::git::history::{Oid, RepoHistory};
use crate::git::index::{IndexEntries, SYMLINK};
use crate::model::scope::{ChangeKind, Scope};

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
    /// A tag or a replacement.
    pub reference: Option<(usize, BString)>,
    /// The keys that changed, in a configuration file.
    pub settings: Vec<String>,
    /// `None` if only the index or HEAD can tell.
    pub change: Option<ChangeKind>,
}

pub(crate) struct Changes<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) paths: BTreeMap<BString, ChangeKinds>,
    /// One for each repository, and `None` if it could not be read.
    pub(super) deltas: Vec<Option<RepoDelta>>,
    /// With any of these, `paths` may be incomplete.
    pub failures: Vec<ReadFailure>,
}

impl Snapshot {
    pub fn changes(&self, scope: &Scope) -> Result<Changes<'_>> {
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
        let outputs = self.output_repositories(scope);
        let is_output = |checkout: &Checkout| outputs.contains(checkout.prefix.as_slice());
        for (at, names) in metadata.into_iter().enumerate() {
            let metadata = &header.metadata[at];
            if changes.has_lost(&metadata.checkout) || (is_output(&metadata.checkout) && names.is_err()) {
                continue;
            }
            let git = join(&metadata.checkout.prefix, b".git/");
            for name in changes.or_record_failure(&git, names).unwrap_or_default() {
                let kinds = changes.kinds(&git, &name);
                kinds.settings = metadata.changed_keys(&name);
                kinds.change = Some(metadata.change_to(&name));
                kinds.metadata = Some((at, name));
            }
        }
        for (at, delta) in deltas.into_iter().enumerate() {
            let checkout = &header.repos[at].checkout;
            let is_plain = changes.has_lost(checkout) || is_output(checkout);
            changes.add_repo(at, if is_plain { Ok(RepoDelta::plain()) } else { delta });
        }
        changes.paths.retain(|path, _| !exclusions.covers(path));
        Ok(changes)
    }

    /// The folders of the nested repositories that git ignores in a granted folder.
    fn output_repositories(&self, scope: &Scope) -> HashSet<&[u8]> {
        let nested = self.header.repos.iter().filter(|repo| repo.is_untracked);
        let is_granted = |folder: &&[u8]| scope.grants_output(&escape_path(folder));
        let granted: Vec<_> = nested.map(|repo| repo.checkout.prefix.as_slice()).filter(is_granted).collect();
        ignored(&self.header.repos, &granted).unwrap_or_default()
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

    /// The versions of a file in the outer repository that the job committed, on any branch, or took HEAD back to.
    pub fn committed_versions(&self, path: &str, history: &RepoHistory) -> Result<Vec<Oid>> {
        let delta = self.deltas[0].as_ref().context("the repository cannot be read")?;
        let own = delta.work.changes.iter().filter(|change| change.bytes() == path.as_bytes());
        let mut versions: Vec<_> = own.filter_map(|change| change.blob).collect();
        let has_changed =
            delta.committed.iter().any(|it| it == path) && !delta.pulled.iter().any(|it| it == path);
        let start = self.snapshot.header.repos[0].refs.head.as_ref().filter(|_| has_changed);
        let Some((start, head)) = start.zip(history.head()) else { return Ok(versions) };
        let now = history.entry(head, path)?;
        let fork = history.merge_base(&[history.oid(start)?, head])?;
        let went_back = fork.map(|fork| history.entry(fork, path)).transpose()? == Some(now);
        // A merge may have joined the job's version with another.
        versions.extend(now.filter(|_| went_back || !versions.is_empty()));
        Ok(versions)
    }

    /// Why a committed path is not rolled back.
    pub(super) fn why_committed(&self, kinds: &ChangeKinds) -> String {
        match kinds.head.and_then(|at| self.deltas[at].as_ref()?.leap.as_ref()) {
            Some(leap) => format!("{leap}, and it differs between those commits"),
            None if kinds.head.is_some() => "it is already committed".to_owned(),
            None => "it is already committed, though HEAD does not show that".to_owned(),
        }
    }

    /// Each changed configuration file, with the keys that changed in it.
    pub fn changed_keys(&self) -> impl Iterator<Item = (String, &[String])> {
        let changed = self.paths.iter().filter(|(_, kinds)| !kinds.settings.is_empty());
        changed.map(|(path, kinds)| (escape_path(path), kinds.settings.as_slice()))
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
            self.failures.extend(delta.why_no_head.as_ref().map(|why| cannot_read(&git, anyhow!("{why}"))));
            for path in &delta.staged {
                self.kinds(prefix, path).staged.push(at);
            }
            for path in &delta.committed {
                let kinds = self.kinds(prefix, path);
                kinds.head = Some(at);
                kinds.committed = true;
            }
            self.forget_pulled(at, delta);
            for path in &delta.left_behind {
                self.kinds(prefix, path).committed = true;
            }
            for change in &delta.work.changes {
                let kinds = self.kinds(prefix, change.bytes());
                kinds.committed = true;
                // With several commits to a path, the first says whether it is new.
                if kinds.head.is_none()
                    && kinds.change.is_none_or(|it| it == ChangeKind::Modified && !kinds.written)
                {
                    kinds.change = Some(change.kind);
                }
            }
            for (name, change) in &delta.refs {
                let kinds = self.kinds(&git, name);
                kinds.reference = Some((at, name.clone()));
                kinds.change = Some(*change);
            }
        }
        self.deltas.push(delta);
    }

    /// Drops the paths that only a pull changed: those that had no uncommitted work, and are now as in the index.
    fn forget_pulled(&mut self, at: usize, delta: &RepoDelta) {
        if delta.pulled.is_empty() {
            return;
        }
        let repo = &self.snapshot.header.repos[at];
        let entries = delta.index.as_ref().unwrap_or(&repo.index).entries();
        let is_as_in_index = |inner: &[u8]| {
            let place = join(&repo.checkout.root, inner);
            let file = Stamp::of(CWD, &place).ok()?.filter(|now| !now.kind().is_dir());
            Some(match (entries.of(inner), file) {
                ([], None) => true,
                ([entry], Some(_)) if entry.mode == SYMLINK => {
                    repo.checkout.is_blob(&link_target(&place).ok()?, entry.id)
                }
                ([entry], Some(now)) => {
                    (entry.mode ^ now.mode) & 0o100 == 0
                        && repo.checkout.match_blob(&place, now.size, entry.id).ok()? != BlobMatch::Different
                }
                _ => false,
            })
        };
        for inner in &delta.pulled {
            let path = join(&repo.checkout.prefix, inner);
            let was_clean = self.snapshot.table.file(&path).is_none_or(|before| {
                matches!(before.content, Content::Clean | Content::Converted(_) | Content::Link(_))
            });
            let is_written = self.paths.get(&path).is_some_and(|kinds| kinds.written);
            if !is_written || (was_clean && is_as_in_index(inner) == Some(true)) {
                self.paths.remove(&path);
            }
        }
    }

    fn add_written(&mut self, path: BString, change: ChangeKind) {
        let kinds = self.paths.entry(path).or_default();
        kinds.written = true;
        kinds.change = Some(change);
    }

    fn add_files(&mut self, findings: Vec<FileFinding<'_>>) {
        let mut suspects = Vec::new();
        for finding in findings {
            match finding {
                FileFinding::Changed(path) => {
                    let was_there = self.snapshot.table.file(&path).is_some();
                    self.add_written(path, ChangeKind::between(was_there, !was_there));
                }
                FileFinding::Suspect(path, before, now) => suspects.push((path, before, now)),
                FileFinding::Unreadable(why) => self.failures.push(why),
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
            let entry = entries.of(checkout.inner(path)).first().context("the snapshot is damaged")?;
            Ok(checkout.match_blob(&place, now.size, entry.id)? != BlobMatch::Different)
        };
        let answers = spread(&suspects, |suspect| [is_same(suspect)]);
        for ((path, ..), is_same) in suspects.into_iter().zip(answers) {
            if self.or_record_failure(&path, is_same) == Some(false) {
                self.add_written(path, ChangeKind::Modified);
            }
        }
    }
}
