//! Copies of what git could not give back, one after another in one file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Some bytes' length and SHA-256.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Sum {
    pub length: u64,
    pub digest: [u8; 32],
}

impl Sum {
    pub fn of(bytes: impl Read) -> io::Result<Self> {
        Self::copy(bytes, &mut io::sink())
    }

    pub fn copy(mut from: impl Read, to: &mut dyn Write) -> io::Result<Self> {
        let mut tee = Tee(Sha256::new(), to);
        let length = io::copy(&mut from, &mut tee)?;
        Ok(Self { length, digest: tee.0.finalize().into() })
    }

    /// Copies bytes that must have this sum.
    pub fn deliver(self, from: impl Read, to: &mut dyn Write) -> Result<()> {
        ensure!(Self::copy(from.take(self.length), to)? == self, "its backup is damaged");
        Ok(())
    }
}

struct Tee<'a>(Sha256, &'a mut dyn Write);

impl Write for Tee<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        self.1.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Backup {
    pub sum: Sum,
    offset: u64,
}

/// The default keeps sums only, which is enough for an audit but not for a rollback.
#[derive(Default)]
pub(crate) struct Backups(Option<Mutex<File>>);

impl Backups {
    /// New copies go at the end of the file.
    pub fn new(file: File) -> Self {
        Self(Some(Mutex::new(file)))
    }

    pub(super) fn file(&self) -> Option<MutexGuard<'_, File>> {
        self.0.as_ref().map(|file| file.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn save(&self, bytes: impl Read) -> io::Result<Backup> {
        let Some(mut file) = self.file() else { return Ok(Backup { sum: Sum::of(bytes)?, offset: 0 }) };
        let offset = file.seek(SeekFrom::End(0))?;
        Ok(Backup { sum: Sum::copy(bytes, &mut *file)?, offset })
    }

    pub(super) fn restore(&self, backup: &Backup, to: &mut dyn Write) -> Result<()> {
        let mut file = self.file().context("the snapshot keeps no backups")?;
        file.seek(SeekFrom::Start(backup.offset))?;
        backup.sum.deliver(&*file, to)
    }
}
