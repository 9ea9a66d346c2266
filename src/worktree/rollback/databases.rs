//! An ignored SQLite database and its side files go back together or not at all. A mix of two moments is corrupt.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use bstr::BString;

use crate::disk::path::{as_bytes, as_path, escape_path};
use crate::disk::side_files::{database_of, side_files};
use crate::worktree::diff::Changes;
use crate::worktree::table::Content;

/// Adds the chosen paths that must be left alone to `settled`, which has those that were moved back.
pub(super) fn keep_together(
    changes: &Changes<'_>,
    chosen: impl Fn(&str) -> bool,
    settled: &mut BTreeMap<BString, Result<()>>,
) {
    let snapshot = changes.snapshot;
    for database in changes.paths.keys().filter_map(|path| database_of(as_path(path))) {
        let parts = side_files(database).into_iter().chain([database.to_owned()]);
        let mut parts: Vec<BString> = parts.map(|part| as_bytes(&part).into()).collect();
        parts.retain(|part| changes.paths.contains_key(part) && !settled.contains_key(part));
        let stays = |part: &&BString| {
            let is_left = match snapshot.table.file(part).map(|before| &before.content) {
                Some(Content::Ignored(_)) => true,
                Some(Content::Kept(_)) => !chosen(&escape_path(part)),
                _ => false,
            };
            is_left && snapshot.stamp(part).is_some()
        };
        let Some(staying) = parts.iter().find(stays) else { continue };
        for part in parts.iter().filter(|part| *part != staying && chosen(&escape_path(part))) {
            let why =
                anyhow!("it is one database with {}, which stays as the job left it", escape_path(staying));
            settled.insert(part.clone(), Err(why));
        }
    }
}
