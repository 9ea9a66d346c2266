//! Deciding what a snapshot must keep of each file: nothing if git has it or ignores it, else a copy.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use git2::Oid;
use rayon::prelude::*;

use super::backups::{Backups, Sum};
use super::checkout::owner;
use super::content::{Content, open, read};
use super::converted::Likeness;
use super::ignore::ignored;
use super::index::{GITLINK, Record, Records, SKIP_WORKTREE, SYMLINK};
use super::path::{DOT_GIT, join, subfolder, unslashed};
use super::scan::{Entry, Folder, Table};
use super::snapshot::{Fresh, Head, Repo};
use super::walk::{Doubt, cannot_read};
use crate::git::program;

/// How a worktree differs from its HEAD.
#[derive(Default)]
pub(crate) struct Dirt {
    /// Edited, staged or untracked, in order.
    pub paths: Vec<BString>,
    pub ignored: Vec<BString>,
    /// Why there may be more.
    pub doubt: Option<Doubt>,
}

/// One repository's index, while its files are sorted out.
struct Tracked<'a> {
    repo: &'a Repo,
    fresh: &'a Fresh,
    records: Records<'a>,
    seen: Vec<AtomicBool>,
    /// Paths whose bytes only a filter could make again from their blobs.
    filtered: HashSet<BString>,
}

enum Loose<'a> {
    Untracked(BString, &'a mut Entry),
    Dirty(BString),
}

pub(super) fn classify(table: &mut Table, head: &Head, fresh: &[Fresh], backups: &Backups) -> Result<Dirt> {
    let (root, own) = (head.root(), head.own());
    let tracked = head.repos.par_iter().zip(fresh).map(|(repo, fresh)| Tracked::new(repo, fresh, table));
    let tracked: Vec<_> = tracked.collect::<Result<_>>()?;
    let unreadable = |folder: &Folder| Some(cannot_read(&folder.path, folder.unreadable.as_ref()?));
    let mut dirt = Dirt { doubt: table.0.iter().find_map(unreadable), ..Dirt::default() };

    let sort = |folder| {
        let Folder { path: folder, files, .. }: &mut Folder = folder;
        let tracked = &tracked[owner(&head.repos, folder)];
        let (mut loose, mut path) = (Vec::new(), folder.clone());
        for file in files {
            path.truncate(folder.len());
            path.extend_from_slice(&file.name);
            if file.name == DOT_GIT {
                file.content = Content::save(&join(root, &path), file.stamp, backups)?;
            } else if own.covers(&path) {
                continue;
            } else if let Some(at) = tracked.records.position(&path[tracked.repo.checkout.prefix.len()..]) {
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
            Loose::Dirty(path) => dirt.paths.push(path),
            Loose::Untracked(path, file) => {
                paths.push(path);
                files.push(file);
            }
        }
    }

    let strangers = head.repos.iter().filter(|repo| repo.is_untracked).map(|repo| &repo.checkout.prefix);
    let asked = paths.iter().map(|path| path.as_slice()).chain(strangers.clone().map(|it| unslashed(it)));
    let ignored = ignored(&head.repos, &asked.collect::<Vec<_>>())?;
    files.into_par_iter().zip(&paths).try_for_each(|(file, path)| {
        let place = || join(root, path);
        file.content = if file.stamp.kind().is_file() && ignored.contains(path.as_slice()) {
            let sum = || open(&place()).and_then(Sum::of).ok().map(Box::new);
            Content::Ignored(if file.stamp.is_settled(head.taken) { None } else { sum() })
        } else {
            Content::save(&place(), file.stamp, backups)?
        };
        anyhow::Ok(())
    })?;

    dirt.paths.extend(tracked.iter().flat_map(|tracked| tracked.unseen(head, table)));
    // A repository that is no submodule is one untracked thing, whatever the state of its own files.
    let is_ours = |path: &&BString| !head.repos[owner(&head.repos, unslashed(path))].is_untracked;
    dirt.paths.retain(|path| is_ours(&path) && !own.covers(path));
    for path in paths.iter().chain(strangers).filter(is_ours) {
        let list = if ignored.contains(unslashed(path)) { &mut dirt.ignored } else { &mut dirt.paths };
        list.push(path.clone());
    }
    dirt.paths.sort_unstable();
    dirt.paths.dedup();
    Ok(dirt)
}

impl<'a> Tracked<'a> {
    fn new(repo: &'a Repo, fresh: &'a Fresh, table: &Table) -> Result<Self> {
        let records = repo.index.records();
        let seen = records.0.iter().map(|_| AtomicBool::new(false)).collect();
        Ok(Self { filtered: filtered(repo, fresh, &records, table)?, repo, fresh, records, seen })
    }

    /// Notes the content of a tracked file, and says whether it is clean.
    fn keep(&self, at: usize, file: &mut Entry, backups: &Backups) -> Result<bool> {
        self.seen[at].store(true, Relaxed);
        let (record, checkout) = (&self.records.0[at], &self.repo.checkout);
        let place = || join(&checkout.root, record.path);
        let is_plain = file.stamp.kind().is_file() && record.stage() == 0;
        let vouched = record.stage() == 0 && self.repo.index.vouches(self.fresh.cached[at], file.stamp);
        let likeness = match (is_plain, vouched && !self.filtered.contains(record.path)) {
            (true, true) => Likeness::Exact,
            (true, false) => {
                checkout.likeness(&place(), file.stamp.size, record.id).unwrap_or(Likeness::Different)
            }
            (false, _) => Likeness::Different,
        };
        file.content = match likeness {
            Likeness::Exact => Content::Clean,
            _ => Content::save(&place(), file.stamp, backups)?,
        };
        let has_its_bytes = match &file.content {
            Content::Link(target) => record.mode == SYMLINK && checkout.is_blob(target, record.id),
            _ if vouched => true,
            _ => {
                likeness == Likeness::Exact
                    || (likeness == Likeness::Converted && self.fresh.cached[at].has_size(file.stamp.size))
            }
        };
        let has_its_mode =
            !is_plain || !self.fresh.minds_modes || (record.mode ^ file.stamp.mode) & 0o100 == 0;
        Ok(has_its_bytes && has_its_mode && (vouched || !is_plain || record.mode != SYMLINK))
    }

    /// What is dirty without being a file on the disk: staged, deleted, or a submodule at another commit.
    fn unseen(&self, head: &Head, table: &Table) -> Vec<BString> {
        let prefix = &self.repo.checkout.prefix;
        let is_dirty = |record: &Record<'_>| {
            let folder = subfolder(prefix, record.path);
            let inner = &head.repos[owner(&head.repos, &folder)];
            if record.mode == GITLINK && inner.checkout.prefix == folder {
                return inner.refs.head != Oid::from_bytes(record.id).ok().map(|id| id.to_string());
            }
            let is_there = if record.mode == GITLINK {
                table.folder(&folder).is_some()
            } else {
                table.file(unslashed(&folder)).is_some()
            };
            !(is_there || (self.fresh.is_sparse && record.flags & SKIP_WORKTREE != 0))
        };
        let unseen = self
            .records
            .0
            .iter()
            .zip(&self.seen)
            .filter(|(record, seen)| !seen.load(Relaxed) && is_dirty(record));
        let staged = self.repo.staged.keys().map(|path| path.as_bstr());
        unseen.map(|(record, _)| record.path).chain(staged).map(|path| join(prefix, path)).collect()
    }
}

/// Line endings and LFS are not among them: see [`super::converted`].
fn filtered(repo: &Repo, fresh: &Fresh, records: &Records<'_>, table: &Table) -> Result<HashSet<BString>> {
    const CONVERSIONS: [&str; 3] = ["filter", "ident", "working-tree-encoding"];
    let checkout = &repo.checkout;
    // Git heeds these whether it tracks them or not.
    let in_tree =
        table.under(&checkout.prefix).iter().filter(|folder| folder.file(b".gitattributes").is_some());
    let in_tree = in_tree.map(|folder| join(&folder.path[checkout.prefix.len()..], b".gitattributes"));
    let places = in_tree
        .map(|path| join(&checkout.root, &path))
        .chain([join(&checkout.common_dir, b"info/attributes")]);
    let converts =
        |word: &[u8]| word != b"filter=lfs" && CONVERSIONS.iter().any(|name| word.starts_with_str(name));
    // Asking about every path is slow, and few repositories need it.
    let mut texts = places.chain(fresh.global_attributes.clone()).filter_map(|place| read(&place).ok());
    if !texts.any(|text| text.split(u8::is_ascii_whitespace).any(converts)) {
        return Ok(HashSet::default());
    }
    let paths = bstr::join("\0", records.0.iter().map(|record| record.path));
    let printed =
        checkout.ask_index(&[&["check-attr", "--stdin", "-z"][..], &CONVERSIONS].concat(), &paths, &[0])?;
    let fields: Vec<_> = program::fields(&printed).collect();
    let answers = fields.as_chunks().0.iter();
    let converted = answers.filter(|[_, _, value]| !matches!(*value, b"unspecified" | b"unset" | b"lfs"));
    Ok(converted.map(|[path, ..]| (*path).into()).collect())
}
