//! Undoing the move of a file that has no backup. At its new path it looks new, but it is the user's only copy.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use bstr::BString;
use foldhash::HashMap;
use rustix::fs::CWD;

use super::replace::Target;
use crate::disk::path::{DOT_GIT, escape_path, folders_above, join, split, unslashed};
use crate::disk::stamp::Stamp;
use crate::worktree::diff::Changes;
use crate::worktree::snapshot::Snapshot;
use crate::worktree::table::{Content, FileEntry};

/// Returns the paths that it dealt with: `Ok` if one needs nothing more, or the reason why it must be left alone.
pub(super) fn move_back(
    changes: &Changes<'_>,
    chosen: impl Fn(&str) -> bool,
) -> BTreeMap<BString, Result<()>> {
    let (snapshot, mut settled) = (changes.snapshot, BTreeMap::new());
    let written = || changes.paths.iter().filter(|(_, kinds)| kinds.written);
    let vanished = written().filter_map(|(path, _)| {
        let before = snapshot
            .table
            .file(path)
            .filter(|it| matches!(it.content, Content::Ignored(_) | Content::Unread))?;
        let is_there = snapshot.stamp(path).is_some_and(|now| now.inode == before.stamp.inode);
        (!is_there).then_some((before.stamp.inode, (path, before)))
    });
    let vanished: HashMap<_, _> = vanished.collect();
    if vanished.is_empty() {
        return settled;
    }
    let origin = |path: &[u8]| {
        let now = snapshot.stamp(path)?;
        let (origin, before) = *vanished.get(&now.inode)?;
        snapshot.is_moved(origin, before, path, now).then_some((origin, before.stamp.mode == now.mode))
    };

    // A `.git` folder under another name shows as the files in it, which share one outcome.
    let mut tried = HashMap::<&[u8], Option<Result<()>>>::default();
    for (path, _) in written().filter(|(path, kinds)| !kinds.committed && chosen(&escape_path(path))) {
        if settled.contains_key(path) {
            continue;
        }
        let new_folders = folders_above(path).filter(|folder| snapshot.table.folder(folder).is_none());
        for from in new_folders.map(unslashed).chain([path.as_slice()]) {
            let outcome = tried.entry(from).or_insert_with(|| {
                let (to, has_its_mode) = origin(from)?;
                let mut rename = || {
                    ensure!(chosen(&escape_path(to)), "removing that was allowed");
                    ensure!(has_its_mode, "its permissions changed");
                    snapshot.rename(from, to)?;
                    settled.insert(to.clone(), Ok(()));
                    Ok(())
                };
                Some(
                    rename()
                        .map_err(|why| why.context(format!("it is the only copy of {}", escape_path(to)))),
                )
            });
            match outcome {
                None => continue,
                // The move overwrote another file, which still has to be restored.
                Some(Ok(())) if snapshot.table.file(path).is_some() => {}
                Some(Ok(())) => drop(settled.insert(path.clone(), Ok(()))),
                Some(Err(why)) => drop(settled.insert(path.clone(), Err(anyhow!("{why:#}")))),
            }
            break;
        }
    }
    settled
}

impl Snapshot {
    pub(super) fn stamp(&self, path: &[u8]) -> Option<Stamp> {
        Stamp::of(CWD, &join(self.header.root(), path)).ok()?
    }

    /// Whether `path` is the file `before` under a new name. The inode alone is no proof, since a freed one is reused.
    fn is_moved(&self, origin: &[u8], before: &FileEntry, path: &[u8], now: Stamp) -> bool {
        if !before.stamp.kind().is_dir() {
            let marks = |stamp: Stamp| (stamp.kind(), stamp.size, stamp.modified);
            return marks(before.stamp) == marks(now);
        }
        let metadata = self.header.metadata.iter().find(|it| join(&it.checkout.prefix, DOT_GIT) == origin);
        now.kind().is_dir()
            && (now.modified == before.stamp.modified
                || metadata.is_some_and(|it| it.is_at(&join(self.header.root(), path))))
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        let target = |path| Target { base: self.header.root(), path, folders: &self.table, section: b"" };
        let (source, parent) = (target(from).parent(false)?, target(to).parent(true)?);
        ensure!(Stamp::of(&parent, split(to).1)?.is_none(), "something else is there now");
        rustix::fs::renameat(&source, split(from).1, &parent, split(to).1)?;
        target(from).prune();
        Ok(())
    }
}
