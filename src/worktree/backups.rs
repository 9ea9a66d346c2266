//! Copies of what git could not restore, stored one after another in one file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use rustix::fs::fstatvfs;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use crate::disk::sum::Sum;
use crate::panic_guard::lock;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Backup {
    pub sum: Sum,
    offset: u64,
}

/// The default value keeps sums only, which is enough for an audit but not for a rollback.
#[derive(Default)]
pub(crate) struct Backups {
    file: Option<Mutex<File>>,
    pub ignored: IgnoredCopies,
}

/// Which ignored files are copied. Build outputs never are.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum IgnoredCopies {
    /// They may be secrets, and a commit could pick the file up, or no rollback can follow.
    None,
    /// Enough to roll back breaches.
    #[default]
    Unwritable,
    /// Enough to roll back everything.
    All,
}

impl Backups {
    /// New copies go at the end of the file.
    pub fn new(file: File) -> Self {
        Self { file: Some(Mutex::new(file)), ignored: IgnoredCopies::default() }
    }

    pub(super) fn file(&self) -> Option<MutexGuard<'_, File>> {
        self.file.as_ref().map(lock)
    }

    /// Whether, with so many more bytes, it is far below the free space and any limit on a file's size.
    pub(super) fn can_spare(&self, bytes: u64) -> bool {
        let Some(file) = self.file() else { return false };
        let free = fstatvfs(&*file).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let most = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(free) / 8;
        file.metadata().is_ok_and(|file| file.len() + bytes <= most)
    }

    pub(super) fn save(&self, bytes: impl Read) -> io::Result<Backup> {
        let Some(mut file) = self.file() else { return Ok(Backup { sum: Sum::of(bytes)?, offset: 0 }) };
        let offset = file.seek(SeekFrom::End(0))?;
        Ok(Backup { sum: Sum::copy(bytes, &mut *file)?, offset })
    }

    pub(super) fn read(&self, backup: &Backup) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.restore(backup, &mut bytes).map(|()| bytes)
    }

    pub(super) fn restore(&self, backup: &Backup, to: &mut dyn Write) -> Result<()> {
        let mut file = self.file().context("the snapshot keeps no backups")?;
        file.seek(SeekFrom::Start(backup.offset))?;
        backup.sum.deliver(&*file, to)
    }
}
