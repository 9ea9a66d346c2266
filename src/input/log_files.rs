//! Telling logs from other files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::files::cannot_read;
use crate::disk::sqlite::{database_of, is_database};

/// By name. A file is one if it is named like one, even if it is damaged, or if it begins like one.
/// So is one that was never made, if `noted_in` finds its notes in a folder. Links to folders are not followed.
pub(crate) fn beneath(folder: &Path, noted_in: fn(&Path) -> Option<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut logs = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| cannot_read(folder))? {
        let entry = entry.with_context(|| cannot_read(folder))?;
        let path = entry.path();
        if entry.file_type().with_context(|| cannot_read(&path))?.is_dir() {
            logs.extend(beneath(&path, noted_in)?);
            logs.extend(noted_in(&path).filter(|log| !log.exists()));
        } else if path.is_file() && is_log(&path) {
            logs.push(path);
        }
    }
    logs.sort();
    Ok(logs)
}

/// For a path that is about to be replaced.
pub(crate) fn refuse_a_log(path: &Path) -> Result<()> {
    ensure!(!is_log(path), "it may be a log, and was left as it is; name another file");
    refuse_a_side_file(path)
}

/// For a path that is about to be written. It need not exist.
pub(crate) fn refuse_a_side_file(path: &Path) -> Result<()> {
    let is_side_file = database_of(path).is_some_and(is_log);
    ensure!(!is_side_file, "SQLite would take {} for a part of a log; name another file", path.display());
    Ok(())
}

fn is_log(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    ["db", "sqlite", "sqlite3"].iter().any(|known| ending == *known) || is_database(path)
}
