//! Taking a snapshot.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use bstr::BString;
use git2::Repository;
use rayon::prelude::*;
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};

use super::backups::{Backup, Backups};
use super::checkout::{Checkout, blob, owner};
use super::classify::{Dirt, classify};
use super::content::Content;
use super::ignore::ignored;
use super::index::{Cached, GITLINK, Index};
use super::metadata::Metadata;
use super::own::Own;
use super::path::{DOT_GIT, as_path, join, spelled, unslashed};
use super::refs::{RefFiles, Refs, operation};
use super::scan::{Moment, Table};
use super::threads::in_parallel;

pub(crate) struct Snapshot {
    pub(super) head: Head,
    pub(super) table: Table,
    pub(super) backups: Backups,
}

/// All but the table.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub note: String,
    pub taken: Moment,
    pub own: Own,
    /// Sorted by prefix, so the outer one is first.
    pub repos: Vec<Repo>,
    /// Also for a `.git` folder that is no repository yet.
    pub metadata: Vec<Metadata>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Repo {
    pub checkout: Checkout,
    /// It is nested, and the outer repository does not reach it through submodules.
    pub is_untracked: bool,
    pub refs: Refs,
    pub ref_files: RefFiles,
    /// Such as a merge that was under way.
    pub operation: Option<String>,
    pub index: Index,
    /// Where the index differs from HEAD, and whether HEAD has the path.
    pub staged: BTreeMap<BString, bool>,
    /// By id, the blobs that only the index holds: once they leave it, `gc` may prune them.
    pub blobs: BTreeMap<BString, Backup>,
}

/// What is needed of a repository only while the snapshot is taken.
pub(super) struct Fresh {
    pub cached: Vec<Cached>,
    /// `core.fileMode`.
    pub minds_modes: bool,
    pub is_sparse: bool,
    pub global_attributes: Option<BString>,
}

impl Snapshot {
    /// Also says what differs from HEAD. `note` is kept for the caller.
    pub fn take(outer: Checkout, note: String, mut own: Own, backups: Backups) -> Result<(Self, Dirt)> {
        let taken = Moment::now();
        own.git_folders(&outer);
        let inside = own.under(&outer.root);
        let (mut table, first) = std::thread::scope(|threads| {
            let first =
                std::thread::Builder::new().spawn_scoped(threads, || Repo::read(outer.clone(), &backups))?;
            let table = in_parallel(|| Table::scan(CWD, &outer.root, BString::default(), &inside));
            anyhow::Ok((table, first.join().map_err(|_| anyhow!("it crashed; please report this"))??))
        })?;
        if let Some(why) = table.folder(b"").map_or(Some("it is gone"), |root| root.unreadable.as_deref()) {
            bail!("cannot read {}: {why}", as_path(&outer.root).display());
        }

        let (mut nested, mut watched) = (Vec::new(), vec![outer.clone()]);
        for folder in table.0.iter().skip(1) {
            let Some(entry) = folder.file(DOT_GIT) else { continue };
            if let Some(checkout) = outer.nested(&folder.path) {
                watched.push(checkout.clone());
                nested.push(checkout);
            } else if entry.stamp.kind().is_dir() {
                let root = join(&outer.root, &folder.path);
                let git_dir = join(&root, b".git/");
                let prefix = folder.path.clone();
                watched.push(Checkout {
                    prefix,
                    root,
                    common_dir: git_dir.clone(),
                    git_dir,
                    ..Checkout::default()
                });
            }
        }
        // A broken one that git ignores is plain files.
        let is_ignored = |it: &Checkout| {
            ignored(std::slice::from_ref(&first.0), &[unslashed(&it.prefix)])
                .is_ok_and(|found| !found.is_empty())
        };
        let read = |checkout: &Checkout| {
            Some(Repo::read(checkout.clone(), &backups)).filter(|read| read.is_ok() || !is_ignored(checkout))
        };
        let nested: Vec<_> = in_parallel(|| nested.par_iter().filter_map(read).collect::<Result<_>>())?;
        let (mut repos, fresh): (Vec<_>, Vec<_>) = [first].into_iter().chain(nested).unzip();
        mark_untracked(&mut repos);

        let watch = |checkout: Checkout| {
            let place = checkout.git_dir.clone();
            Metadata::read(checkout, &outer.root, &backups)
                .with_context(|| format!("cannot read {}", spelled(&place)))
        };
        let metadata = watched.into_iter().map(watch).collect::<Result<_>>()?;
        let mut head = Head { note, taken, own: Own::default(), repos, metadata };
        head.own.extend(own, &head.repos);
        let dirt = in_parallel(|| classify(&mut table, &head, &fresh, &backups))?;
        Ok((Self { head, table, backups }, dirt))
    }

    pub fn note(&self) -> &str {
        &self.head.note
    }

    pub fn root(&self) -> &Path {
        as_path(self.head.root())
    }

    /// The largest file of which it has a copy.
    pub fn largest_backup(&self) -> Option<String> {
        let files =
            self.table.0.iter().flat_map(|folder| folder.files.iter().map(move |file| (folder, file)));
        let saved = files.filter(|(_, file)| matches!(file.content, Content::Saved(_)));
        saved
            .max_by_key(|(_, file)| file.stamp.size)
            .map(|(folder, file)| spelled(&join(&folder.path, &file.name)))
    }

    /// Fails if a job has left its repository so that opening it would hang.
    pub fn ensure_safe_to_open(&self) -> Result<()> {
        self.head.repos[0].checkout.open().map(drop)
    }

    /// Adds files of ours that were not known when it was taken.
    pub fn disown(&mut self, own: Own) {
        self.head.own.extend(own, &self.head.repos);
    }
}

impl Head {
    pub fn root(&self) -> &BString {
        &self.repos[0].checkout.root
    }

    pub fn own(&self) -> Own {
        self.own.under(self.root())
    }
}

impl Repo {
    fn read(checkout: Checkout, backups: &Backups) -> Result<(Self, Fresh)> {
        let root = checkout.root.clone();
        let read = || {
            let (repository, refs) = checkout.read(Refs::read)?;
            let operation = operation(&checkout).map(str::to_owned);
            let ref_files = RefFiles::read(&checkout, &repository, &refs);
            let (index, cached) = Index::read(&checkout)?;
            let staged = checkout.staged(refs.head.as_deref())?;
            let mut blobs = BTreeMap::new();
            if !staged.is_empty() && backups.file().is_some() {
                let records = index.records();
                for record in staged.keys().flat_map(|path| records.of(path)).filter(|it| it.mode != GITLINK)
                {
                    if let Ok(bytes) = blob(&repository, record.id) {
                        blobs.insert(record.id.to_owned(), backups.save(bytes.as_slice())?);
                    }
                }
            }
            let config = repository.config()?;
            let minds_modes = config.get_bool("core.fileMode").unwrap_or(true);
            let is_sparse = config.get_bool("core.sparseCheckout").unwrap_or(false);
            let fresh =
                Fresh { cached, minds_modes, is_sparse, global_attributes: global_attributes(&config) };
            anyhow::Ok((
                Self { checkout, is_untracked: false, refs, ref_files, operation, index, staged, blobs },
                fresh,
            ))
        };
        read().with_context(|| format!("cannot read the repository in {}", as_path(&root).display()))
    }

    pub fn blob(&self, repository: &Repository, id: &[u8], backups: &Backups) -> Result<Vec<u8>> {
        let Some(backup) = self.blobs.get(bstr::BStr::new(id)) else { return blob(repository, id) };
        let mut bytes = Vec::new();
        backups.restore(backup, &mut bytes).map(|()| bytes)
    }
}

impl AsRef<Checkout> for Repo {
    fn as_ref(&self) -> &Checkout {
        &self.checkout
    }
}

fn mark_untracked(repos: &mut [Repo]) {
    if repos.len() == 1 {
        return;
    }
    let records: Vec<_> = repos.iter().map(|repo| repo.index.records()).collect();
    let mut untracked = vec![false];
    for repo in &repos[1..] {
        let path = unslashed(&repo.checkout.prefix);
        let parent = owner(repos, path);
        untracked.push(
            untracked[parent] || records[parent].of(&path[repos[parent].checkout.prefix.len()..]).is_empty(),
        );
    }
    for (repo, is_untracked) in repos.iter_mut().zip(untracked) {
        repo.is_untracked = is_untracked;
    }
}

fn global_attributes(config: &git2::Config) -> Option<BString> {
    let settings = || {
        std::env::var_os("XDG_CONFIG_HOME")
            .map(Into::into)
            .or_else(|| Some(std::env::home_dir()?.join(".config")))
    };
    let place =
        config.get_path("core.attributesFile").ok().or_else(|| Some(settings()?.join("git/attributes")))?;
    Some(super::path::as_bytes(&place.canonicalize().ok()?).into())
}
