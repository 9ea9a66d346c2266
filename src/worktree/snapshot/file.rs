//! A snapshot as one file: a signature, the backups, the tables, and last the tables' length and hash.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use bstr::{BStr, ByteSlice};
use rayon::prelude::*;

use super::Snapshot;
use super::header::Header;
use super::repo::RepoExtras;
use crate::disk::path::{folders_above, is_name, split, unslashed};
use crate::model::text::hash;
use crate::worktree::backups::Backups;
use crate::worktree::table::{Folder, MAX_DEPTH, Table};
use crate::worktree::threads::{in_parallel, spread};

const SIGNATURE: &[u8; 16] = b"assess snapshot ";
/// Raise it with any change to a type that is stored.
const VERSION: &[u8; 4] = b"004\n";
/// Format 3 has no owners after its tables, and format 2 no [`RepoExtras`] either. They are otherwise the same.
const READABLE: [&[u8; 4]; 3] = [b"002\n", b"003\n", VERSION];
/// Folders are stored in batches, so that every core can decode some.
const BATCH: usize = 256;
/// Enough for some twenty million files.
const MAX_TABLES: u64 = 2 << 30;
const DAMAGED: &str = "it is damaged or cut short; take a new snapshot";

pub(crate) fn is_snapshot(file: &File) -> bool {
    let mut start = [0; SIGNATURE.len()];
    file.read_exact_at(&mut start, 0).is_ok() && start == *SIGNATURE
}

impl Backups {
    /// Starts a snapshot's file, which [`Snapshot::finish`] ends.
    pub fn starting(mut file: File) -> std::io::Result<Self> {
        file.write_all(&[&SIGNATURE[..], VERSION].concat())?;
        Ok(Self::new(file))
    }
}

impl Snapshot {
    /// Writes the tables after the backups.
    pub fn finish(&mut self) -> Result<()> {
        let owners = self.owner_runs();
        let batches = self.table.0.par_chunks(BATCH).map(postcard::to_stdvec);
        let batches: Vec<_> = in_parallel(|| batches.collect::<Result<_, _>>())?;
        let batches: Vec<&BStr> = batches.iter().map(|batch| batch.as_bstr()).collect();
        let extras: Vec<_> = self.header.repos.iter().map(|repo| &repo.extras).collect();
        let mut bytes = postcard::to_stdvec(&(&self.header, batches, extras, owners))?;
        bytes.extend([bytes.len() as u64, hash(&bytes)].map(u64::to_le_bytes).as_flattened());
        let mut file = self.backups.file().context("the snapshot has no file")?;
        file.seek(SeekFrom::End(0))?;
        Ok(file.write_all(&bytes)?)
    }

    pub fn open(file: File) -> Result<Self> {
        Ok(Self { backups: Backups::new(file.try_clone()?), ..Self::decode(file)? })
    }

    /// Decodes a snapshot from untrusted bytes. The backups are not read.
    pub fn decode(mut bytes: impl Read + Seek) -> Result<Self> {
        let (mut signature, mut version, mut end) = ([0; SIGNATURE.len()], [0; VERSION.len()], [[0; 8]; 2]);
        let is_ours = bytes.read_exact(&mut signature).is_ok() && signature == *SIGNATURE;
        ensure!(is_ours, "it is not a snapshot; give the path that `assess boundary snapshot` printed");
        bytes.read_exact(&mut version).ok().context(DAMAGED)?;
        ensure!(
            READABLE.contains(&&version),
            "another version of assess took it; audit with that one, or take a new snapshot"
        );

        let before_end = bytes.seek(SeekFrom::End(-16))?;
        bytes.read_exact(end.as_flattened_mut())?;
        let [length, sum] = end.map(u64::from_le_bytes);
        ensure!(length <= before_end.min(MAX_TABLES), DAMAGED);
        bytes.seek(SeekFrom::Start(before_end - length))?;
        let mut tables = Vec::new();
        tables.try_reserve_exact(usize::try_from(length)?)?;
        bytes.take(length).read_to_end(&mut tables)?;
        ensure!(hash(&tables) == sum, DAMAGED);
        Self::from_tables(&tables).context(DAMAGED)
    }

    /// The step after the hash is checked. A fuzzer starts here, as the hash would reject nearly all its inputs.
    pub fn from_tables(tables: &[u8]) -> Option<Self> {
        let ((mut header, batches), mut rest) =
            postcard::take_from_bytes::<(Header, Vec<&BStr>)>(tables).ok()?;
        if rest.is_empty() {
            for metadata in &mut header.metadata {
                metadata.lacks_history_files = true;
            }
        } else {
            let (extras, after) = postcard::take_from_bytes::<Vec<Option<RepoExtras>>>(rest).ok()?;
            rest = after;
            for (repo, extras) in header.repos.iter_mut().zip(extras) {
                repo.extras = extras;
            }
        }
        let decode = |batch: &&BStr| {
            postcard::from_bytes::<Vec<Folder>>(batch).ok().filter(|folders| folders.iter().all(is_sound))
        };
        let decode_all = || spread(&batches, |batch| [decode(batch)]).into_iter().collect::<Option<Vec<_>>>();
        let batches = if batches.len() > 2 { in_parallel(decode_all) } else { decode_all() }?;
        let table = Table(batches.into_iter().flatten().collect());

        let prefixes = || header.repos.iter().map(|repo| &repo.checkout.prefix);
        let outer = header.repos.first()?;
        let is_whole = outer.checkout.prefix.is_empty()
            && !outer.is_untracked
            && outer.checkout.root.starts_with(b"/")
            && prefixes().all(|prefix| is_folder(prefix))
            && prefixes().is_sorted_by(|left, right| left < right)
            && table.0.is_sorted_by(|left, right| left.path < right.path)
            && table.folder(b"").is_some();
        let mut snapshot = is_whole.then(|| Self { header, table, backups: Backups::default() })?;
        if !rest.is_empty() {
            snapshot.set_owners(postcard::from_bytes(rest).ok()?);
        }
        Some(snapshot)
    }
}

/// No name may lead out of the worktree.
fn is_sound(folder: &Folder) -> bool {
    let files = || folder.files.iter().map(|file| &file.name);
    is_folder(&folder.path)
        && files().chain(&folder.folders).all(|name| is_name(name))
        && files().is_sorted_by(|left, right| left < right)
        && folder.folders.is_sorted_by(|left, right| left < right)
}

fn is_folder(path: &[u8]) -> bool {
    split(path).1.is_empty()
        && folders_above(path)
            .enumerate()
            .all(|(depth, it)| depth <= MAX_DEPTH && is_name(split(unslashed(it)).1))
}
