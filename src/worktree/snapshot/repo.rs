//! What a snapshot knows of each repository in the tree.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bstr::BString;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::disk::path::{as_path, folders_above, unslashed};
use crate::git::checkout::{Checkout, OpenRepo};
use crate::git::config::RepoSettings;
use crate::git::ignore::IgnoreRules;
use crate::git::index::{GITLINK, Index, IndexEntries};
use crate::git::reflogs::RefState;
use crate::git::refs::{REPLACEMENTS, RefFiles, Refs, Tips, operation};
use crate::worktree::backups::{Backup, Backups};

#[derive(Serialize, Deserialize)]
pub(crate) struct Repo {
    pub checkout: Checkout,
    /// True for a nested repository that the outer one does not reach through submodules.
    pub is_untracked: bool,
    pub refs: Refs,
    pub ref_files: RefFiles,
    /// The git command that was under way, such as a merge.
    pub operation: Option<String>,
    pub index: Index,
    /// Where the index differs from HEAD, and whether HEAD has the path.
    pub staged: BTreeMap<BString, bool>,
    /// By id, the blobs that only the index holds: once they leave it, `gc` may prune them.
    pub blobs: BTreeMap<BString, Backup>,
    /// `None` in a snapshot of format 2. It is stored after the tables.
    #[serde(skip)]
    pub extras: Option<RepoExtras>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RepoExtras {
    pub tips: Tips,
    /// See [`Checkout::pack_unmerged`].
    pub pack: Option<Backup>,
    /// Only if the scope has `new_ignored`.
    pub ignore_rules: Option<IgnoreRules>,
}

impl Repo {
    pub fn read(mut checkout: Checkout, backups: &Backups) -> Result<(Self, RepoSettings)> {
        let root = checkout.root.clone();
        let read = || {
            let (repository, (refs, tips)) = checkout.read(|it| Ok((Refs::read(it)?, Tips::read(it)?)))?;
            let settings = checkout.read_settings()?;
            let operation = operation(&checkout).map(str::to_owned);
            let ref_files = RefFiles::read(&checkout, &repository, &refs);
            let index = Index::read(&checkout)?;
            let staged = checkout.staged(refs.head.as_deref())?;
            let has_backups = backups.file().is_some();
            let mut blobs = BTreeMap::new();
            if has_backups && !staged.is_empty() {
                let entries = index.entries();
                for entry in staged.keys().flat_map(|path| entries.of(path)).filter(|it| it.mode != GITLINK) {
                    if let Ok(bytes) = repository.blob(entry.id) {
                        blobs.insert(entry.id.to_owned(), backups.save(bytes.as_slice())?);
                    }
                }
            }
            let pack = has_backups.then(|| checkout.pack_unmerged(RefState { refs: &refs, tips: &tips }));
            let pack = pack.flatten().map(|pack| backups.save(pack.as_slice())).transpose()?;
            let extras = Some(RepoExtras { tips, pack, ignore_rules: None });
            let repo = Self {
                checkout,
                is_untracked: false,
                refs,
                ref_files,
                operation,
                index,
                staged,
                blobs,
                extras,
            };
            anyhow::Ok((repo, settings))
        };
        read().with_context(|| format!("cannot read the repository in {}", as_path(&root).display()))
    }

    /// What a tag or a replacement led to.
    pub fn guarded_ref(&self, name: &BString) -> Option<&String> {
        let replacement = self.extras.as_ref().filter(|_| name.starts_with(REPLACEMENTS.as_bytes()));
        self.refs.tags.get(name).or_else(|| replacement?.tips.refs.get(name))
    }

    /// A blob's bytes, from its backup if it has one.
    pub fn blob(&self, repository: &OpenRepo, id: &[u8], backups: &Backups) -> Result<Vec<u8>> {
        self.blobs.get(bstr::BStr::new(id)).map_or_else(|| repository.blob(id), |backup| backups.read(backup))
    }

    /// Whether HEAD had the path. The index and `staged` answer that without opening a pack.
    pub fn was_in_head(&self, index: &IndexEntries<'_>, path: &[u8]) -> bool {
        self.staged.get(bstr::BStr::new(path)).copied().unwrap_or_else(|| index.position(path).is_some())
    }
}

pub(super) fn mark_untracked(repos: &mut [Repo]) {
    if repos.len() == 1 {
        return;
    }
    let entries: Vec<_> = repos.iter().map(|repo| repo.index.entries()).collect();
    let mut untracked = vec![false];
    for repo in &repos[1..] {
        let path = unslashed(&repo.checkout.prefix);
        let parent = owner(repos, path);
        untracked
            .push(untracked[parent] || entries[parent].of(repos[parent].checkout.inner(path)).is_empty());
    }
    for (repo, is_untracked) in repos.iter_mut().zip(untracked) {
        repo.is_untracked = is_untracked;
    }
}

/// The position of the innermost repository that contains the path. They are sorted, with the outer one first.
pub(crate) fn owner(repos: &[Repo], path: &[u8]) -> usize {
    let at = |prefix: &[u8]| repos.binary_search_by(|repo| repo.checkout.prefix.as_slice().cmp(prefix)).ok();
    if repos.len() == 1 { 0 } else { folders_above(path).rev().find_map(at).unwrap_or(0) }
}

/// Those of the paths that their own repository ignores, or that are in a repository which is itself ignored.
pub(crate) fn ignored<'a>(repos: &[Repo], paths: &[&'a [u8]]) -> Result<HashSet<&'a [u8]>> {
    ignored_by(repos, paths, |repo, paths| repo.checkout.ignored(paths))
}

/// As [`ignored`], by the rules at the snapshot. Without those, none is.
pub(crate) fn ignored_before<'a>(repos: &[Repo], paths: &[&'a [u8]]) -> Result<HashSet<&'a [u8]>> {
    ignored_by(repos, paths, |repo, paths| {
        let rules = repo.extras.as_ref().and_then(|extras| extras.ignore_rules.as_ref());
        rules.map_or_else(|| Ok(HashSet::default()), |rules| rules.ignored(&repo.checkout.prefix, paths))
    })
}

type Ask = for<'a> fn(&Repo, Vec<&'a [u8]>) -> Result<HashSet<&'a [u8]>>;

fn ignored_by<'a>(repos: &[Repo], paths: &[&'a [u8]], ask: Ask) -> Result<HashSet<&'a [u8]>> {
    let mut by_owner = BTreeMap::<usize, Vec<&[u8]>>::new();
    for path in paths {
        // The folder of a nested repository belongs to the one around it.
        by_owner.entry(owner(repos, unslashed(path))).or_default().push(path);
    }
    let mut ignored = HashSet::default();
    for (at, paths) in by_owner {
        let repo = &repos[at];
        if repo.is_untracked && !ignored_by(repos, &[&repo.checkout.prefix], ask)?.is_empty() {
            ignored.extend(paths);
        } else {
            ignored.extend(ask(repo, paths)?);
        }
    }
    Ok(ignored)
}
