//! Taking a snapshot, and storing it.

pub(super) mod classify;
pub(super) mod file;
mod header;
mod keep;
pub(super) mod metadata;
mod owners;
pub(super) mod repo;
mod scan;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use bstr::BString;
use rayon::prelude::*;
use rustix::fs::CWD;

use self::classify::{WorktreeStatus, classify};
use self::header::Header;
use self::keep::{keep_ignored, repositories_left_out};
use self::metadata::Metadata;
use self::repo::{Repo, ignored, mark_untracked, owner};
use super::backups::Backups;
use super::exclusions::Exclusions;
use super::table::Table;
use super::threads::in_parallel;
use crate::disk::path::{DOT_GIT, as_path, escape_path, join, unslashed};
use crate::disk::stamp::Moment;
use crate::git::checkout::Checkout;
use crate::git::config::RepoSettings;
use crate::git::ignore::IgnoreRules;
use crate::model::scope::Scope;

pub(crate) struct Snapshot {
    pub(super) header: Header,
    pub(super) table: Table,
    pub(super) backups: Backups,
}

impl Snapshot {
    /// Takes a snapshot, and also returns what differs from HEAD. The scope is stored with it.
    pub fn take(
        outer: Checkout,
        scope: &Scope,
        mut exclusions: Exclusions,
        backups: Backups,
    ) -> Result<(Self, WorktreeStatus)> {
        let taken = Moment::now();
        exclusions.git_folders(&outer);
        let inside = exclusions.under(&outer.root);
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
        // A broken repository that git ignores is treated as plain files.
        let is_ignored = |it: &Checkout| {
            ignored(std::slice::from_ref(&first.0), &[unslashed(&it.prefix)])
                .is_ok_and(|found| !found.is_empty())
        };
        let read = |checkout: &Checkout| {
            Some(Repo::read(checkout.clone(), &backups)).filter(|read| read.is_ok() || !is_ignored(checkout))
        };
        let nested: Vec<_> = in_parallel(|| nested.par_iter().filter_map(read).collect::<Result<_>>())?;
        let (mut repos, settings): (Vec<_>, Vec<_>) = [first].into_iter().chain(nested).unzip();
        mark_untracked(&mut repos);

        if scope.new_ignored {
            copy_ignore_rules(&mut repos, &settings, &table);
        }

        let watch = |checkout: Checkout| {
            // If the repository was read, its checkout is used, since that also has its settings.
            let read = &repos[owner(&repos, &checkout.prefix)].checkout;
            let checkout = if read.prefix == checkout.prefix { read.clone() } else { checkout };
            let place = checkout.git_dir.clone();
            Metadata::read(checkout, &outer.root, &backups)
                .with_context(|| format!("cannot read {}", escape_path(&place)))
        };
        let metadata = watched.into_iter().map(watch).collect::<Result<_>>()?;
        let note = serde_json::to_string(scope)?;
        let mut header = Header { note, taken, exclusions: Exclusions::default(), repos, metadata };
        header.exclude(exclusions);
        let mut status = in_parallel(|| classify(&mut table, &header, &settings, &backups))?;
        status.not_kept = keep_ignored(&mut table, header.root(), scope, &backups)?;
        if backups.file().is_some() {
            status.not_kept.extend(repositories_left_out(&header.repos, scope)?);
        }
        Ok((Self { header, table, backups }, status))
    }

    pub fn scope(&self) -> Result<Scope> {
        serde_json::from_str(&self.header.note).context("its scope is damaged")
    }

    pub fn root(&self) -> &Path {
        as_path(self.header.root())
    }

    pub fn common_dir(&self) -> &Path {
        as_path(&self.header.repos[0].checkout.common_dir)
    }

    /// The largest file of which it has a copy.
    pub fn largest_backup(&self) -> Option<String> {
        let files =
            self.table.0.iter().flat_map(|folder| folder.files.iter().map(move |file| (folder, file)));
        let saved = files.filter(|(_, file)| file.content.backup().is_some());
        let (folder, file) = saved.max_by_key(|(_, file)| file.stamp.size)?;
        Some(escape_path(&join(&folder.path, &file.name)))
    }

    /// About how many bytes of disk it takes to put back every file of which it has a copy.
    pub fn room_to_restore(&self) -> u64 {
        const BLOCK: u64 = 4096;
        let files = self.table.0.iter().flat_map(|folder| &folder.files);
        let saved = files.filter(|file| file.content.backup().is_some());
        saved.map(|file| file.stamp.size + 2 * BLOCK).sum()
    }

    /// Fails if opening the repository would hang, as it does when a job leaves a FIFO in it.
    pub fn ensure_safe_to_open(&self) -> Result<()> {
        self.header.repos[0].checkout.open().map(drop)
    }

    /// Excludes more files, which were not known when the snapshot was taken.
    pub fn exclude(&mut self, exclusions: Exclusions) {
        self.header.exclude(exclusions);
    }
}

fn copy_ignore_rules(repos: &mut [Repo], settings: &[RepoSettings], table: &Table) {
    for (repo, settings) in repos.iter_mut().zip(settings) {
        let prefix = &repo.checkout.prefix;
        let in_tree = table
            .under(prefix)
            .iter()
            .filter_map(|folder| Some(join(&folder.path[prefix.len()..], &folder.file(b".gitignore")?.name)));
        if let Some(extras) = &mut repo.extras {
            extras.ignore_rules = Some(IgnoreRules::read(&repo.checkout, settings, in_tree));
        }
    }
}
