//! Checksums of files' contents.

use std::io::{self, BufReader, Read, Write};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The length and SHA-256 of some bytes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sum {
    pub length: u64,
    pub digest: [u8; 32],
}

impl Sum {
    pub fn of(bytes: impl Read) -> io::Result<Self> {
        Self::copy(bytes, &mut io::sink())
    }

    pub fn copy(from: impl Read, to: &mut dyn Write) -> io::Result<Self> {
        let mut tee = Tee(Sha256::new(), to);
        let length = io::copy(&mut BufReader::with_capacity(64 << 10, from), &mut tee)?;
        Ok(Self { length, digest: tee.0.finalize().into() })
    }

    /// Copies the bytes, and fails unless they have this sum.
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
