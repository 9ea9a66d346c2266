//! Deciding what a snapshot must keep of each file: nothing if git has it or ignores it, else a copy.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use rayon::prelude::*;

use super::header::Header;
use super::repo::{Repo, ignored, owner};
use crate::disk::open::open;
use crate::disk::path::{DOT_GIT, join, subfolder, unslashed};
use crate::disk::sum::Sum;
use crate::git::config::RepoSettings;
use crate::git::converted::{BlobMatch, filtered};
use crate::git::index::{GITLINK, IndexEntries, IndexEntry, SKIP_WORKTREE, SYMLINK};
use crate::worktree::backups::Backups;
use crate::worktree::table::{Content, FileEntry, Folder, ReadFailure, Table, cannot_read};

/// How a worktree differs from its HEAD.
#[derive(Default)]
pub(crate) struct WorktreeStatus {
    /// Edited, staged or untracked, in order.
    pub paths: Vec<BString>,
    pub ignored: Vec<BString>,
    /// The ignored files that the scope may not write and that have no copy, in words.
    pub not_kept: Vec<String>,
    /// If set, the lists may be incomplete.
    pub failure: Option<ReadFailure>,
}

/// One repository's index, while its files are classified.
struct Tracked<'a> {
    repo: &'a Repo,
    settings: &'a RepoSettings,
    entries: IndexEntries<'a>,
    seen: Vec<AtomicBool>,
    /// Paths that cannot be restored from their blobs without running a filter.
    filtered: HashSet<BString>,
}

enum Loose<'a> {
    Untracked(BString, &'a mut FileEntry),
    Dirty(BString),
}

pub(super) fn classify(
    table: &mut Table,
    header: &Header,
    settings: &[RepoSettings],
    backups: &Backups,
) -> Result<WorktreeStatus> {
    let (root, exclusions) = (header.root(), header.excluded());
    let tracked =
        header.repos.par_iter().zip(settings).map(|(repo, settings)| Tracked::new(repo, settings, table));
    let tracked: Vec<_> = tracked.collect::<Result<_>>()?;
    let unreadable = |folder: &Folder| Some(cannot_read(&folder.path, folder.unreadable.as_ref()?));
    let mut status =
        WorktreeStatus { failure: table.0.iter().find_map(unreadable), ..WorktreeStatus::default() };

    let sort = |folder| {
        let Folder { path: folder, files, .. }: &mut Folder = folder;
        let tracked = &tracked[owner(&header.repos, folder)];
        let (mut loose, mut path) = (Vec::new(), folder.clone());
        for file in files {
            path.truncate(folder.len());
            path.extend_from_slice(&file.name);
            if file.name == DOT_GIT {
                file.content = Content::save(&join(root, &path), file.stamp, backups)?;
            } else if exclusions.covers(&path) {
                continue;
            } else if let Some(at) = tracked.entries.position(tracked.repo.checkout.inner(&path)) {
                if !tracked.keep(at, file, backups)? {
                    loose.push(Loose::Dirty(path.clone()));
                }
            } else {
                loose.push(Loose::Untracked(path.clone(), file));
            }
        }
        anyhow::Ok(loose)
    };
    let (mut paths, mut files) = (Vec::new(), Vec::new());
    for loose in table.0.par_iter_mut().map(sort).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        match loose {
            Loose::Dirty(path) => status.paths.push(path),
            Loose::Untracked(path, file) => {
                paths.push(path);
                files.push(file);
            }
        }
    }

    let nested = header.repos.iter().filter(|repo| repo.is_untracked).map(|repo| &repo.checkout.prefix);
    let asked = paths.iter().map(|path| path.as_slice()).chain(nested.clone().map(|it| unslashed(it)));
    let ignored = ignored(&header.repos, &asked.collect::<Vec<_>>())?;
    files.into_par_iter().zip(&paths).try_for_each(|(file, path)| {
        let place = || join(root, path);
        file.content = if file.stamp.kind().is_file() && ignored.contains(path.as_slice()) {
            let sum = || open(&place()).and_then(Sum::of).ok().map(Box::new);
            Content::Ignored(if file.stamp.is_settled(header.taken) { None } else { sum() })
        } else {
            Content::save(&place(), file.stamp, backups)?
        };
        anyhow::Ok(())
    })?;

    status.paths.extend(tracked.iter().flat_map(|tracked| tracked.unseen(header, table)));
    // A nested repository that is not a submodule counts as one untracked path, whatever the state of its own files.
    let is_in_outer = |path: &&BString| !header.repos[owner(&header.repos, unslashed(path))].is_untracked;
    status.paths.retain(|path| is_in_outer(&path) && !exclusions.covers(path));
    for path in paths.iter().chain(nested).filter(is_in_outer) {
        let list = if ignored.contains(unslashed(path)) { &mut status.ignored } else { &mut status.paths };
        list.push(path.clone());
    }
    status.paths.sort_unstable();
    status.paths.dedup();
    Ok(status)
}

impl<'a> Tracked<'a> {
    fn new(repo: &'a Repo, settings: &'a RepoSettings, table: &Table) -> Result<Self> {
        let entries = repo.index.entries();
        let seen = entries.0.iter().map(|_| AtomicBool::new(false)).collect();
        // Git obeys these whether it tracks them or not.
        let attributes = table.under(&repo.checkout.prefix).iter().filter_map(|folder| {
            let name = &folder.file(b".gitattributes")?.name;
            Some(join(&repo.checkout.root, &join(repo.checkout.inner(&folder.path), name)))
        });
        let filtered = filtered(&repo.checkout, settings, &entries, attributes)?;
        Ok(Self { repo, settings, entries, seen, filtered })
    }

    /// Notes the content of a tracked file, and says whether it is clean.
    fn keep(&self, at: usize, file: &mut FileEntry, backups: &Backups) -> Result<bool> {
        self.seen[at].store(true, Relaxed);
        let (entry, checkout) = (&self.entries.0[at], &self.repo.checkout);
        let place = || join(&checkout.root, entry.path);
        let is_plain = file.stamp.kind().is_file() && entry.stage() == 0;
        let vouched = entry.stage() == 0 && self.repo.index.vouches(at, file.stamp);
        let matched = match (is_plain, vouched && !self.filtered.contains(entry.path)) {
            (true, true) => BlobMatch::Exact,
            (true, false) => {
                checkout.match_blob(&place(), file.stamp.size, entry.id).unwrap_or(BlobMatch::Different)
            }
            (false, _) => BlobMatch::Different,
        };
        file.content = match matched {
            BlobMatch::Exact => Content::Clean,
            _ => Content::save(&place(), file.stamp, backups)?,
        };
        let has_its_bytes = match &file.content {
            Content::Link(target) => entry.mode == SYMLINK && checkout.is_blob(target, entry.id),
            _ if vouched => true,
            _ => {
                matched == BlobMatch::Exact
                    || (matched == BlobMatch::Converted && self.repo.index.has_size(at, file.stamp.size))
            }
        };
        let has_its_mode =
            !is_plain || !self.settings.tracks_modes || (entry.mode ^ file.stamp.mode) & 0o100 == 0;
        let is_clean = has_its_bytes && has_its_mode && (vouched || !is_plain || entry.mode != SYMLINK);
        if is_clean && let Content::Saved(backup) = &file.content {
            file.content = Content::Converted(backup.clone());
        }
        Ok(is_clean)
    }

    /// The dirty paths that a scan of the files does not find: staged, deleted, or a submodule at another commit.
    fn unseen(&self, header: &Header, table: &Table) -> Vec<BString> {
        let prefix = &self.repo.checkout.prefix;
        let is_dirty = |entry: &IndexEntry<'_>| {
            let folder = subfolder(prefix, entry.path);
            let inner = &header.repos[owner(&header.repos, &folder)];
            if entry.mode == GITLINK && inner.checkout.prefix == folder {
                return inner.refs.head != entry.hex_id().ok();
            }
            let is_there = if entry.mode == GITLINK {
                table.folder(&folder).is_some()
            } else {
                table.file(unslashed(&folder)).is_some()
            };
            !(is_there || (self.settings.is_sparse && entry.flags & SKIP_WORKTREE != 0))
        };
        let all = self.entries.0.iter().zip(&self.seen);
        let unseen = all.filter(|(entry, seen)| !seen.load(Relaxed) && is_dirty(entry));
        let staged = self.repo.staged.keys().map(|path| path.as_bstr());
        unseen.map(|(entry, _)| entry.path).chain(staged).map(|path| join(prefix, path)).collect()
    }
}
