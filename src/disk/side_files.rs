//! The files that SQLite keeps beside a database. It takes any file with such a name for its own.

use std::path::{Path, PathBuf};

use super::open::is_there;
use super::path::{as_bytes, as_path};

const ENDINGS: [&str; 3] = ["-wal", "-shm", "-journal"];

/// `database` must be no symlink, as they lie beside the file that it leads to.
pub(crate) fn side_files(database: &Path) -> [PathBuf; 3] {
    ENDINGS.map(|ending| as_path(&[as_bytes(database), ending.as_bytes()].concat()).to_owned())
}

pub(crate) fn has_side_files(database: &Path) -> bool {
    side_files(database).iter().any(|path| is_there(path))
}

/// `None` if `path` is not named like a side file.
pub(crate) fn database_of(path: &Path) -> Option<&Path> {
    ENDINGS.iter().find_map(|ending| as_bytes(path).strip_suffix(ending.as_bytes())).map(as_path)
}
