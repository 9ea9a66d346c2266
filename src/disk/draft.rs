//! Replacing a file in one step, so that no reader sees half of it.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub(crate) const PREFIX: &str = ".assess-draft-";

/// A file under a temporary name. It is removed if it is dropped before [`Self::replace`].
pub(crate) struct Draft(tempfile::NamedTempFile);

impl Draft {
    /// `folder` must be the one that the file will end up in. The umask applies to `mode`.
    pub fn new(folder: &Path, mode: u32, contents: &[u8]) -> io::Result<Self> {
        let mode = Permissions::from_mode(mode);
        let mut file =
            tempfile::Builder::new().prefix(PREFIX).rand_bytes(8).permissions(mode).tempfile_in(folder)?;
        file.write_all(contents)?;
        Ok(Self(file))
    }

    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Closes the file first, because Linux refuses to run a script that is open for writing.
    pub fn replace(self, path: &Path) -> io::Result<()> {
        self.0.into_temp_path().persist(path).map_err(|failed| failed.error)
    }
}
