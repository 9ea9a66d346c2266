//! Replacing a file in one step, so that no reader sees half of it, and a writer that is killed leaves none of it.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

use super::path::folder_of;

pub(crate) const PREFIX: &str = ".assess-draft-";

/// A file with no name yet, or with a temporary name where the system needs one. Dropping it deletes it.
pub(crate) struct Draft {
    file: File,
    folder: OwnedFd,
    /// For its temporary name.
    pub id: String,
    is_named: bool,
}

impl Draft {
    /// `folder` must be the one that the file will end up in. The umask applies to `mode`.
    pub fn new(folder: &Path, mode: u32, contents: &[u8]) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let access = OFlags::PATH;
        #[cfg(not(target_os = "linux"))]
        let access = OFlags::RDONLY;
        let folder = rustix::fs::open(folder, access | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let draft = Self::within(folder, mode)?;
        draft.file().write_all(contents)?;
        Ok(draft)
    }

    pub fn within(folder: OwnedFd, mode: u32) -> io::Result<Self> {
        let id = format!("{:016x}", RandomState::new().hash_one(()));
        let open = |name: &str, how| {
            let flags = how | OFlags::RDWR | OFlags::CLOEXEC;
            rustix::fs::openat(&folder, name, flags, Mode::from_raw_mode(mode as _)).map(File::from)
        };
        #[cfg(target_os = "linux")]
        if let Some(file) = open(".", OFlags::TMPFILE).ok().filter(|file| handle_path(file).exists()) {
            return Ok(Self { file, folder, id, is_named: false });
        }
        let file = open(&format!("{PREFIX}{id}"), OFlags::CREATE | OFlags::EXCL)?;
        Ok(Self { file, folder, id, is_named: true })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn temporary_name(&self) -> String {
        format!("{PREFIX}{}", self.id)
    }

    pub fn replace(self, path: &Path) -> io::Result<()> {
        self.replace_in(CWD, path)
    }

    pub fn replace_in(mut self, folder: impl AsFd, name: &Path) -> io::Result<()> {
        let temporary = self.temporary_name();
        if !self.is_named {
            let (file, follow) = (handle_path(&self.file), AtFlags::SYMLINK_FOLLOW);
            match rustix::fs::linkat(CWD, &file, &folder, name, follow) {
                // Only a rename replaces a file.
                Err(Errno::EXIST) => rustix::fs::linkat(CWD, &file, &self.folder, &temporary, follow)?,
                linked => return Ok(linked?),
            }
            self.is_named = true;
        }
        rustix::fs::renameat(&self.folder, &temporary, folder, name)?;
        self.is_named = false;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_named {
            let _ = rustix::fs::unlinkat(&self.folder, self.temporary_name(), AtFlags::empty());
        }
    }
}

/// Replaces or makes a file in one step, and makes the folders above it.
pub(crate) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    std::fs::create_dir_all(folder_of(path))?;
    Draft::new(folder_of(path), 0o666, contents)?.replace(path)
}

fn handle_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
