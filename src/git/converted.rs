//! Converting line endings and LFS pointers, so that a clean file can be compared with its blob or restored from it.
//!
//! Doing it here runs no filter, and trusts no attribute that a job may have edited.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use git2::{ObjectFormat, ObjectType, Oid};

use super::checkout::{Checkout, plain};
use crate::disk::open::{open, read};
use crate::disk::path::as_path;
use crate::disk::sum::Sum;

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\n";
/// A larger file is not read into memory, and so is not taken for text.
const MAX_TEXT: u64 = 64 << 20;

#[derive(PartialEq)]
pub(crate) enum BlobMatch {
    Exact,
    Converted,
    Different,
}

impl Checkout {
    fn lfs(&self) -> PathBuf {
        as_path(&self.common_dir).join(as_path(self.lfs_storage.as_ref().map_or(b"lfs", |folder| folder)))
    }

    /// Compares the plain file at `place` with a blob.
    pub fn match_blob(&self, place: &[u8], size: u64, id: &[u8]) -> Result<BlobMatch> {
        let bytes = (size <= MAX_TEXT).then(|| read(place)).transpose()?;
        let is_exact = match &bytes {
            Some(bytes) => self.is_blob(bytes, id),
            None => {
                Oid::hash_file_ext(ObjectType::Blob, as_path(place), self.format()).map_err(plain)?.as_bytes()
                    == id
            }
        };
        if is_exact {
            return Ok(BlobMatch::Exact);
        } else if bytes
            .is_some_and(|it| it.contains_str("\r\n") && self.is_blob(&it.replace("\r\n", "\n"), id))
        {
            return Ok(BlobMatch::Converted);
        } else if !self.lfs().exists() {
            return Ok(BlobMatch::Different);
        }
        let sum = Sum::of(open(place)?)?;
        let pointer =
            format!("{LFS_POINTER}oid sha256:{}\nsize {}\n", Oid::from_bytes(&sum.digest)?, sum.length);
        Ok(if self.is_blob(pointer.as_bytes(), id) { BlobMatch::Converted } else { BlobMatch::Different })
    }

    /// Writes a clean file again from its blob. Its earlier `size` shows which conversion git made.
    pub fn check_out(&self, mut blob: Vec<u8>, size: u64, to: &mut dyn Write) -> Result<()> {
        if let Some((sum, hex)) = lfs_pointer(&blob).filter(|(sum, _)| sum.length == size) {
            let stored = self.lfs().join(format!("objects/{}/{}/{hex}", &hex[..2], &hex[2..4]));
            return sum.deliver(File::open(stored).context("LFS no longer has it")?, to);
        }
        if blob.len() as u64 != size {
            blob = blob.replace("\r\n", "\n").replace("\n", "\r\n");
        }
        ensure!(blob.len() as u64 == size, "git's copy does not have its exact bytes");
        Ok(to.write_all(&blob)?)
    }
}

fn lfs_pointer(blob: &[u8]) -> Option<(Sum, &str)> {
    let fields = blob.strip_prefix(LFS_POINTER.as_bytes())?.to_str().ok()?;
    let field = |name| fields.lines().find_map(|line| line.strip_prefix(name));
    let hex = field("oid sha256:").filter(|hex| hex.len() == 64)?;
    let digest = Oid::from_str_ext(hex, ObjectFormat::Sha256).ok()?.as_bytes().try_into().ok()?;
    Some((Sum { length: field("size ")?.parse().ok()?, digest }, hex))
}
