//! What differs from a snapshot, or from a merge base.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;

use super::checkout::{Checkout, owner};
use super::classify::Dirt;
use super::converted::Likeness;
use super::ignore::ignored;
use super::index::{Index, Records};
use super::path::{DOT_GIT, join, spelled, subfolder, unslashed};
use super::refs::{Refs, tip};
use super::scan::{Entry, Moment, Stamp};
use super::settings::Settings;
use super::snapshot::{Repo, Snapshot};
use super::threads::{in_parallel, spread};
use super::walk::{Doubt, Sighting, Walk, cannot_read};
use crate::model::scope::Change;
use crate::model::text::quoted;

/// Fewer files than this are stamped sooner than threads could be started.
const SMALL: usize = 2000;

/// In which ways a path changed. Numbers are positions in the snapshot's lists.
#[derive(Default)]
pub(super) struct How {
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
    pub(super) paths: BTreeMap<BString, How>,
    /// For each repository that could be read.
    now: Vec<Option<Now>>,
    /// Why there may be more.
    pub doubts: Vec<Doubt>,
}

/// What has changed in a repository itself.
#[derive(Default)]
struct Now {
    /// Only if it changed.
    index: Option<Index>,
    staged: Vec<BString>,
    committed: Vec<BString>,
    /// Committed on the snapshot's branch, which HEAD has left.
    left_behind: Vec<BString>,
    /// See [`Refs::leap_from`].
    leap: Option<String>,
    /// Its `.git` is gone, so its files are plain files.
    is_gone: bool,
    /// Moved or deleted.
    tags: Vec<BString>,
}

impl Now {
    fn read(repo: &Repo, taken: Moment) -> Result<Self> {
        let mut now = Self { index: repo.index.reread(&repo.checkout, taken)?, ..Self::default() };
        if let Some(index) = &now.index {
            now.staged =
                repo.index.records().differences(&index.records()).into_iter().map(Into::into).collect();
        }
        if !repo.ref_files.are_untouched(taken) {
            let branch = repo.refs.branch.as_ref().and_then(|name| String::from_utf8(name.to_vec()).ok());
            let (repository, (refs, branch_tip)) = repo.checkout.read(move |repository| {
                let branch_tip = branch.map(|name| tip(repository, &name)).transpose()?.flatten();
                Ok((Refs::read(repository)?, branch_tip))
            })?;
            let since =
                |commit: &Option<String>| repo.checkout.between(repo.refs.head.as_deref(), commit.as_deref());
            now.committed = since(&refs.head)?;
            if branch_tip.is_some() && branch_tip != refs.head {
                now.left_behind = since(&branch_tip)?;
            }
            now.leap = refs.leap_from(&repo.refs, &repository);
            let moved = repo.refs.tags.iter().filter(|(tag, id)| refs.tags.get(*tag) != Some(id));
            now.tags = moved.map(|(tag, _)| tag.clone()).collect();
        }
        Ok(now)
    }
}

impl Snapshot {
    pub fn changes(&self) -> Result<Changes<'_>> {
        let (head, own) = (&self.head, self.head.own());
        ensure!(
            self.root().is_dir(),
            "its worktree {} is gone; move it back, or take a new snapshot where it is now",
            self.root().display()
        );
        let mut changes =
            Changes { snapshot: self, paths: BTreeMap::new(), now: Vec::new(), doubts: Vec::new() };
        let git_side = || {
            let metadata = spread(&head.metadata, |metadata| [metadata.changes(head.taken)]);
            (metadata, spread(&head.repos, |repo| [Now::read(repo, head.taken)]))
        };
        let walk = || Walk { table: &self.table, taken: head.taken, own: &own }.all(head.root());
        let is_small = self.table.0.iter().map(|folder| 1 + folder.files.len()).sum::<usize>() < SMALL;
        let ((metadata, now), sightings) =
            if is_small { (git_side(), walk()) } else { in_parallel(|| rayon::join(git_side, walk)) };

        changes.add_files(sightings);
        for (at, names) in metadata.into_iter().enumerate() {
            if changes.has_lost(&head.metadata[at].checkout) {
                continue;
            }
            let git = join(&head.metadata[at].checkout.prefix, b".git/");
            for name in changes.or_doubt(&git, names).unwrap_or_default() {
                changes.how(&git, &name).metadata = Some((at, name.clone()));
            }
        }
        for (at, now) in now.into_iter().enumerate() {
            let is_gone = changes.has_lost(&head.repos[at].checkout);
            changes.add_repo(at, if is_gone { Ok(Now { is_gone, ..Now::default() }) } else { now });
        }
        changes.paths.retain(|path, _| !own.covers(path));
        Ok(changes)
    }

    /// All that differs from the merge base of HEAD and `base`, given what differs from HEAD.
    pub fn changes_from_base(&self, dirt: Dirt, base: &str) -> Result<Changes<'_>> {
        let outer = &self.head.repos[0];
        let doubts = dirt.doubt.into_iter().collect();
        let mut changes = Changes { snapshot: self, paths: BTreeMap::new(), now: Vec::new(), doubts };
        let repository = outer.checkout.open()?;
        let tip = repository.revparse_single(base).and_then(|found| found.peel_to_commit());
        let tip =
            tip.map_err(|_| anyhow!("the base {} is no commit; fetch it, or name another", quoted(base)))?;
        let head = outer.refs.head.as_deref().context("HEAD has no commit to compare with the base")?;
        let fork = repository.merge_base(tip.id(), outer.checkout.id(head)?).map_err(|_| {
            anyhow!("HEAD and {} have no merge base; in a shallow clone, fetch more history", quoted(base))
        })?;
        for path in outer.checkout.between(Some(&fork.to_string()), Some(head))? {
            changes.how(b"", &path).committed = true;
        }
        for path in dirt.paths.iter().chain(&dirt.ignored) {
            changes.how(b"", path).written = true;
        }
        changes.now = self
            .head
            .repos
            .iter()
            .map(|repo| Now::read(repo, self.head.taken).map(Some))
            .collect::<Result<_>>()?;
        Ok(changes)
    }
}

impl Changes<'_> {
    fn how(&mut self, folder: &[u8], path: &[u8]) -> &mut How {
        self.paths.entry(join(folder, path)).or_default()
    }

    /// Whether its `.git` is a change and all that it held is gone. That one breach then stands for the rest.
    fn has_lost(&self, checkout: &Checkout) -> bool {
        self.paths.get(&join(&checkout.prefix, DOT_GIT)).is_some_and(|how| how.written) && checkout.is_gone()
    }

    /// Why a path that is committed is left.
    pub(super) fn why_committed(&self, how: &How) -> String {
        match how.head.and_then(|at| self.now[at].as_ref()?.leap.as_ref()) {
            Some(leap) => format!("{leap}, and it differs between those commits"),
            None => "it is already committed".to_owned(),
        }
    }

    /// Each changed configuration file, with the keys that changed in it.
    pub fn changed_keys(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        self.paths.iter().filter_map(|(path, how)| {
            let (at, name) = how.metadata.as_ref()?;
            let keys = self.snapshot.head.metadata[*at].compare_settings(name, Settings::changed_keys)?;
            (!keys.is_empty()).then(|| (spelled(path), Vec::from_iter(keys)))
        })
    }

    /// The submodules that are in their places, and at which only the outer repository's pointer changed.
    pub fn pointers(&self) -> impl Iterator<Item = String> {
        let submodules = self.snapshot.head.repos[1..].iter().filter(|repo| !repo.is_untracked);
        let paths = submodules.map(|repo| unslashed(&repo.checkout.prefix));
        let only_pointer = |path: &&[u8]| {
            self.paths.get(bstr::BStr::new(path)).is_some_and(|how| !how.written)
                && !self.paths.contains_key(&join(&subfolder(path, b""), DOT_GIT))
        };
        paths.filter(only_pointer).map(spelled)
    }

    fn or_doubt<T>(&mut self, path: &[u8], result: Result<T>) -> Option<T> {
        result.map_err(|why| self.doubts.push(cannot_read(path, why))).ok()
    }

    fn add_repo(&mut self, at: usize, now: Result<Now>) {
        let repo = &self.snapshot.head.repos[at];
        let (prefix, git) = (&repo.checkout.prefix, join(&repo.checkout.prefix, b".git/"));
        let now = self.or_doubt(&git, now);
        if let Some(now) = &now {
            for path in &now.staged {
                self.how(prefix, path).staged.push(at);
            }
            for path in &now.committed {
                self.how(prefix, path).head = Some(at);
            }
            for path in now.committed.iter().chain(&now.left_behind) {
                self.how(prefix, path).committed = true;
            }
            for tag in &now.tags {
                self.how(&git, tag).tag = Some((at, tag.clone()));
            }
        }
        self.now.push(now);
    }

    fn add_files(&mut self, sightings: Vec<Sighting<'_>>) {
        let mut suspects = Vec::new();
        for sighting in sightings {
            match sighting {
                Sighting::Changed(path) => self.paths.entry(path).or_default().written = true,
                Sighting::Suspect(path, before, now) => suspects.push((path, before, now)),
                Sighting::Doubt(why) => self.doubts.push(why),
            }
        }
        let (snapshot, repos) = (self.snapshot, &self.snapshot.head.repos);
        let records: Vec<OnceLock<Records<'_>>> = repos.iter().map(|_| OnceLock::new()).collect();
        let is_same = |(path, before, now): &(BString, &Entry, Stamp)| {
            let place = join(snapshot.head.root(), path);
            if let Some(is_same) = before.is_same(&place, *now)? {
                return Ok(is_same);
            }
            let at = owner(repos, path);
            let (checkout, records) =
                (&repos[at].checkout, records[at].get_or_init(|| repos[at].index.records()));
            let record =
                records.of(&path[checkout.prefix.len()..]).first().context("the snapshot is damaged")?;
            Ok(checkout.likeness(&place, now.size, record.id)? != Likeness::Different)
        };
        let verdicts = spread(&suspects, |suspect| [is_same(suspect)]);
        for ((path, ..), is_same) in suspects.into_iter().zip(verdicts) {
            if self.or_doubt(&path, is_same) == Some(false) {
                self.paths.entry(path).or_default().written = true;
            }
        }
    }

    /// The changes, to be judged. Git is asked what it ignores and tracks only for the paths where that `matters`.
    /// If it cannot say, those are left out, and there is a doubt.
    pub fn list(&mut self, matters: impl Fn(&str) -> bool) -> Vec<Change> {
        let (mut changes, mut asked) = (Vec::with_capacity(self.paths.len()), Vec::new());
        for (path, how) in &self.paths {
            let change = Change { path: spelled(path).into(), ..Change::default() };
            if how.metadata.is_none() && how.tag.is_none() && matters(&change.path) {
                asked.push((unslashed(path), how.committed, change));
            } else {
                changes.push(change);
            }
        }
        if !asked.is_empty() {
            match self.describe(asked) {
                Ok(described) => changes.extend(described),
                Err(why) => self.doubts.push(Doubt {
                    what: "cannot tell what git ignores and tracks".to_owned(),
                    why: format!("{why:#}"),
                }),
            }
        }
        changes
    }

    fn describe(&self, asked: Vec<(&[u8], bool, Change)>) -> Result<Vec<Change>> {
        let repos = &self.snapshot.head.repos;
        let ignored = ignored(repos, &asked.iter().map(|(path, ..)| *path).collect::<Vec<_>>())?;
        let mut described: Vec<_> = asked
            .into_iter()
            .map(|(path, tracked, change)| {
                (path, Change { ignored: ignored.contains(path), tracked, ..change })
            })
            .collect();
        for (repo, now) in repos.iter().zip(&self.now) {
            let prefix = repo.checkout.prefix.as_slice();
            let from = described.partition_point(|(path, _)| *path < prefix);
            if !described.get(from).is_some_and(|(path, _)| path.starts_with(prefix)) {
                continue;
            }
            let now = now.as_ref().context("a repository could not be read")?;
            if now.is_gone {
                continue;
            }
            let (before, after) = (repo.index.records(), now.index.as_ref().map(Index::records));
            for (path, change) in &mut described[from..] {
                let Some(path) = path.strip_prefix(prefix) else { break };
                // What only the later HEAD has was committed, and is marked already.
                change.tracked |= after.as_ref().unwrap_or(&before).position(path).is_some()
                    || repo.was_in_head(&before, path);
            }
        }
        Ok(described.into_iter().map(|(_, change)| change).collect())
    }
}

impl Repo {
    /// HEAD had what the index had, but for what was staged. Asking so opens no pack.
    fn was_in_head(&self, index: &Records<'_>, path: &[u8]) -> bool {
        self.staged.get(bstr::BStr::new(path)).copied().unwrap_or_else(|| index.position(path).is_some())
    }
}
