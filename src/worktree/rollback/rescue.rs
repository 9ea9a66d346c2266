//! The folder that gets whatever a rollback replaces or removes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;

use crate::clock::Clock;
use crate::disk::open::{open, private_folder};
use crate::disk::path::{as_bytes, as_path, split, stays_inside};
use crate::worktree::exclusions::RESCUE;

/// The folder is made when it is first needed.
pub(super) struct Rescue {
    /// Where it may go, best first.
    homes: Vec<PathBuf>,
    /// Allows the temporary folder if no home works. It is set only for copies, as no file should be moved there.
    pub is_last_chance: bool,
    pub folder: Option<PathBuf>,
}

impl Rescue {
    pub fn new(homes: Vec<PathBuf>) -> Self {
        Self { homes, is_last_chance: false, folder: None }
    }

    /// Moves `path` here from `base`. `parent` is its open folder.
    pub fn take(&mut self, section: &[u8], base: &[u8], parent: BorrowedFd<'_>, path: &[u8]) -> Result<()> {
        let to = self.place(section, path)?;
        match rustix::fs::renameat(parent, split(path).1, rustix::fs::CWD, &to) {
            Err(Errno::XDEV) => {
                let from = as_path(base).join(as_path(path));
                copy(&from, &to).context("cannot save it")?;
                if from.symlink_metadata()?.is_dir() {
                    fs::remove_dir_all(from)
                } else {
                    fs::remove_file(from)
                }
            }
            moved => moved.map_err(Into::into),
        }
        .context("cannot move it")
    }

    pub fn write(&mut self, section: &[u8], path: &[u8], bytes: &[u8]) -> Result<()> {
        self.write_with(section, path, |file| Ok(file.write_all(bytes)?))
    }

    pub fn write_with(
        &mut self,
        section: &[u8],
        path: &[u8],
        write: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let mut file = File::create_new(self.place(section, path)?)?;
        write(&mut file).and_then(|()| Ok(file.sync_all()?)).context("cannot save it")
    }

    fn place(&mut self, section: &[u8], path: &[u8]) -> Result<PathBuf> {
        // A job can write any path into an index.
        ensure!(stays_inside(path), "it is no path in a worktree");
        let folder =
            self.folder.take().map_or_else(|| self.make(), Ok).context("cannot make a rescue folder")?;
        let mut place = self.folder.insert(folder).join(as_path(section));
        for name in as_path(path) {
            // Nothing is written through a symlink that was rescued earlier.
            ensure!(!place.is_symlink(), "a symlink of the same name as its folder was rescued");
            fs::create_dir_all(&place)?;
            place.push(name);
        }
        ensure!(place.symlink_metadata().is_err(), "another file of its name was rescued");
        Ok(place)
    }

    fn make(&self) -> io::Result<PathBuf> {
        let time = Clock::default().now().utc().format("%Y%m%d-%H%M%S-").to_string();
        let make = |home: &Path, prefix: &str| {
            let private = fs::Permissions::from_mode(0o700);
            Ok(tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(home)?.keep())
        };
        let mut made = Err(io::ErrorKind::NotFound.into());
        for home in &self.homes {
            made = made.or_else(|_| private_folder(home).and_then(|()| make(home, &time)));
        }
        if self.is_last_chance {
            made = made.or_else(|_| make(&std::env::temp_dir(), &format!("{RESCUE}-{time}")));
        }
        made
    }
}

/// Copies to another file system, and syncs the copy, since the original is removed next.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        symlink(from.read_link()?, to)
    } else if found.is_dir() {
        fs::create_dir(to)?;
        from.read_dir()?.try_for_each(|inner| inner.and_then(|it| copy(&it.path(), &to.join(it.file_name()))))
    } else if found.is_file() {
        let mut file = File::create_new(to)?;
        io::copy(&mut open(as_bytes(from))?, &mut file)?;
        file.set_permissions(fs::Permissions::from_mode(found.permissions().mode() & 0o777))?;
        file.sync_all()
    } else {
        // A FIFO or a socket holds nothing.
        Ok(())
    }
}
