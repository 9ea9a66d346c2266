//! Files whose bytes differ from their blobs. Line endings and LFS pointers are converted here, which runs no filter
//! and trusts no attribute that a job may have edited. Files with any other conversion have to be backed up.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use git2::{ObjectFormat, ObjectType, Oid};

use super::checkout::{Checkout, plain};
use super::config::RepoSettings;
use super::index::IndexEntries;
use super::program;
use crate::disk::open::{open, read};
use crate::disk::path::{as_path, join};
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

const CONVERSIONS: [&str; 3] = ["filter", "ident", "working-tree-encoding"];

/// The tracked paths that have any other conversion. `in_tree` are the absolute paths of the `.gitattributes` files.
pub(crate) fn filtered(
    checkout: &Checkout,
    settings: &RepoSettings,
    entries: &IndexEntries<'_>,
    in_tree: impl Iterator<Item = BString>,
) -> Result<HashSet<BString>> {
    let places = in_tree.chain([join(&checkout.common_dir, b"info/attributes")]);
    let converts =
        |word: &[u8]| word != b"filter=lfs" && CONVERSIONS.iter().any(|name| word.starts_with_str(name));
    // Asking about every path is slow, and few repositories need it.
    let mut texts = places.chain(settings.global_attributes.clone()).filter_map(|place| read(&place).ok());
    if !texts.any(|text| text.split(u8::is_ascii_whitespace).any(converts)) {
        return Ok(HashSet::default());
    }
    let paths = bstr::join("\0", entries.0.iter().map(|entry| entry.path));
    let printed =
        checkout.ask_index(&[&["check-attr", "--stdin", "-z"][..], &CONVERSIONS].concat(), &paths, &[0])?;
    let fields: Vec<_> = program::fields(&printed).collect();
    let answers = fields.as_chunks().0.iter();
    let converted = answers.filter(|[_, _, value]| !matches!(*value, b"unspecified" | b"unset" | b"lfs"));
    Ok(converted.map(|[path, ..]| (*path).into()).collect())
}
