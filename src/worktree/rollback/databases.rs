//! An SQLite database and its side files go back together or not at all. A mix of two moments is corrupt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow};
use bstr::BString;
use foldhash::HashSet;

use crate::disk::path::{as_bytes, as_path, escape_path};
use crate::disk::sqlite::{database_of, has_data, is_database, is_in_use, side_files};
use crate::worktree::diff::{ChangeKinds, Changes};
use crate::worktree::snapshot::Snapshot;
use crate::worktree::table::Content;

/// Adds the chosen paths that must be left alone to `settled`, which has those that were moved back.
pub(super) fn keep_together(
    changes: &Changes<'_>,
    chosen: &[(&BString, &ChangeKinds)],
    settled: &mut BTreeMap<BString, Result<()>>,
) {
    let snapshot = changes.snapshot;
    let chosen: HashSet<_> = chosen.iter().map(|(path, _)| path.as_slice()).collect();
    let is_chosen = |path: &[u8]| chosen.contains(path);
    let paths = chosen.iter().map(|path| as_path(path));
    let databases: BTreeSet<&Path> = paths.map(|path| database_of(path).unwrap_or(path)).collect();
    for database in databases {
        let parts = [database.to_owned()].into_iter().chain(side_files(database));
        let mut parts: Vec<BString> = parts.map(|part| as_bytes(&part).into()).collect();
        parts.retain(|part| changes.paths.get(part).is_some_and(|kinds| kinds.written));
        let place = snapshot.root().join(database);
        let is_one = match snapshot.stamp(as_bytes(database)) {
            Some(now) => now.kind().is_file() && is_database(&place),
            // Only the names tell what a deleted file was.
            None => parts.len() > 1,
        };
        if !is_one {
            continue;
        }
        parts.retain(|part| !matches!(settled.get(part), Some(Ok(()))));
        let was_there = snapshot.table.file(as_bytes(database)).is_some();
        let staying =
            parts.iter().find(|part| was_there && keeps_the_jobs_data(snapshot, part, is_chosen(part)));
        let why = match staying {
            Some(part) => {
                format!("it is one database with {}, which stays as the job left it", escape_path(part))
            }
            None if is_in_use(&place) => "another program has the database open".to_owned(),
            None => continue,
        };
        for part in parts.iter().filter(|part| Some(*part) != staying && is_chosen(part)) {
            settled.insert(part.clone(), Err(anyhow!("{why}")));
        }
    }
}

/// Whether a part that the job changed matters to the others, and will not go back.
fn keeps_the_jobs_data(snapshot: &Snapshot, part: &[u8], is_chosen: bool) -> bool {
    let before = snapshot.table.file(part);
    let goes_back = is_chosen && !before.is_some_and(|it| matches!(it.content, Content::Ignored(_)));
    let had_data = before.is_some_and(|it| it.stamp.size > 0) && !part.ends_with(b"-journal");
    // SQLite rebuilds the `-shm` file.
    !goes_back && !part.ends_with(b"-shm") && (had_data || has_data(&snapshot.root().join(as_path(part))))
}
