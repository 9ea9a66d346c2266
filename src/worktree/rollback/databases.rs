//! An SQLite database and its side files go back together or not at all. A mix of two moments is corrupt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow};
use bstr::BString;

use crate::disk::path::{as_bytes, as_path, escape_path};
use crate::disk::sqlite::{database_of, is_database, is_in_use, side_files};
use crate::worktree::diff::Changes;
use crate::worktree::table::Content;

/// Adds the chosen paths that must be left alone to `settled`, which has those that were moved back.
pub(super) fn keep_together(
    changes: &Changes<'_>,
    chosen: impl Fn(&str) -> bool,
    settled: &mut BTreeMap<BString, Result<()>>,
) {
    let snapshot = changes.snapshot;
    let is_written = |path: &[u8]| changes.paths.get(path).is_some_and(|kinds| kinds.written);
    let paths = changes.paths.keys().filter(|path| chosen(&escape_path(path))).map(|path| as_path(path));
    let databases: BTreeSet<&Path> = paths.map(|path| database_of(path).unwrap_or(path)).collect();
    for database in databases {
        let place = snapshot.root().join(database);
        if snapshot.table.file(as_bytes(database)).is_none() || !is_database(&place) {
            continue;
        }
        let parts = [database.to_owned()].into_iter().chain(side_files(database));
        let mut parts: Vec<BString> = parts.map(|part| as_bytes(&part).into()).collect();
        parts.retain(|part| is_written(part) && !settled.contains_key(part));
        let stays = |part: &&BString| {
            let before = snapshot.table.file(part);
            let lacks_copy = before.is_some_and(|it| matches!(it.content, Content::Ignored(_)));
            let stamps = [before.map(|it| it.stamp), snapshot.stamp(part)];
            // SQLite rebuilds the `-shm` file.
            let has_data = !part.ends_with(b"-shm") && stamps.iter().flatten().any(|stamp| stamp.size > 0);
            has_data && (lacks_copy || !chosen(&escape_path(part)))
        };
        let staying = parts.iter().find(stays);
        let why = match staying {
            Some(part) => {
                format!("it is one database with {}, which stays as the job left it", escape_path(part))
            }
            None if is_in_use(&place) => "another program has the database open".to_owned(),
            None => continue,
        };
        for part in parts.iter().filter(|part| Some(*part) != staying && chosen(&escape_path(part))) {
            settled.insert(part.clone(), Err(anyhow!("{why}")));
        }
    }
}
