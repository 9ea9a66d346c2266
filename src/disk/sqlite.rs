//! The files of any SQLite database. SQLite takes every file that is named like a side file for its own.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::process::{FlockType, fcntl_getlk};

use super::open::is_there;
use super::path::{as_bytes, as_path};

const ENDINGS: [&str; 3] = ["-wal", "-shm", "-journal"];

/// The WAL, its index and the journal. `database` must be no symlink, as they lie beside the file that it leads to.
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

pub(crate) fn is_database(path: &Path) -> bool {
    header(path) == Some(*b"SQLite format 3\0")
}

/// For a database, a WAL or a journal. SQLite may end a journal by clearing its header.
pub(crate) fn has_data(path: &Path) -> bool {
    header::<16>(path).is_some_and(|header| header[0] != 0)
}

pub(crate) fn has_wal(database: &Path) -> Option<bool> {
    // The header's "read version".
    header::<20>(database).map(|header| header[19] == 2)
}

fn header<const BYTES: usize>(path: &Path) -> Option<[u8; BYTES]> {
    let mut header = [0; BYTES];
    path.is_file().then(|| File::open(path)?.read_exact(&mut header))?.ok().map(|()| header)
}

/// Whether another process has it locked, as each that has it open with a WAL does.
pub(crate) fn is_in_use(database: &Path) -> bool {
    File::open(database)
        .is_ok_and(|file| matches!(fcntl_getlk(file, &FlockType::WriteLock.into()), Ok(Some(_))))
}
