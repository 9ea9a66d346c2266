//! Git's index. The common kind is parsed here, since starting git costs more than a small audit. Git does all
//! writing, so its lock is honoured and every kind of index works.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use bstr::{BStr, BString, ByteSlice};
use git2::Oid;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::program;
use crate::disk::path::{as_path, folders_above, subfolder, unslashed};
use crate::disk::stamp::{Moment, SECOND, Stamp};

pub(crate) const GITLINK: u32 = 0o160_000;
pub(crate) const SYMLINK: u32 = 0o120_000;

// The two 16-bit flag fields of an entry, the second above the first.
pub(crate) const ASSUME_UNCHANGED: u32 = 0x8000;
pub(crate) const INTENT_TO_ADD: u32 = 0x2000_0000;
pub(crate) const SKIP_WORKTREE: u32 = 0x4000_0000;
const STAGE: u32 = 0x3000;
const EXTENDED: u32 = 0x4000;
const PATH_LENGTH: u32 = 0x0fff;
/// A low estimate of an entry's encoded size, in bytes.
const TYPICAL_ENTRY: usize = 48;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct IndexEntry<'a> {
    #[serde(borrow)]
    pub path: &'a BStr,
    #[serde(borrow)]
    pub id: &'a BStr,
    pub mode: u32,
    pub flags: u32,
}

impl IndexEntry<'_> {
    /// Above 0 in a conflict.
    pub fn stage(&self) -> u32 {
        (self.flags & STAGE) >> 12
    }

    pub fn hex_id(&self) -> Result<String> {
        Ok(Oid::from_bytes(self.id)?.to_string())
    }

    /// The fields that decide what a commit would contain.
    fn substance(&self) -> (&BStr, u32, u32) {
        (self.id, self.mode, self.flags & (STAGE | INTENT_TO_ADD))
    }
}

/// The stamp that git saw when it last found the file clean: ctime and mtime in two parts each, inode and size.
#[derive(Clone, Copy, PartialEq)]
struct Cached([u32; 6]);

impl From<Stamp> for Cached {
    fn from(stamp: Stamp) -> Self {
        let parts = |time: i64| (time.div_euclid(SECOND) as u32, time.rem_euclid(SECOND) as u32);
        let (changed, modified) = (parts(stamp.changed), parts(stamp.modified));
        Self([changed.0, changed.1, modified.0, modified.1, stamp.inode as u32, stamp.size as u32])
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Of the file, if there is one.
    pub stamp: Option<Stamp>,
    /// The encoded entries, end to end, so that two indexes compare in one step.
    pub listing: BString,
    /// One for each entry. A snapshot's file does not keep them.
    #[serde(skip)]
    cached: Vec<Cached>,
}

impl Index {
    pub fn read(checkout: &Checkout) -> Result<Self> {
        Self::read_part(checkout, None)
    }

    /// With at least the entries whose paths are `wanted`, or else with all.
    pub fn read_part(checkout: &Checkout, wanted: Option<&BTreeSet<&[u8]>>) -> Result<Self> {
        let place = as_path(&checkout.git_dir).join("index");
        let Some(stamp) = stamp(checkout)? else { return Ok(Self::default()) };
        ensure!(stamp.kind().is_file(), "{} is not a plain file", place.display());
        let file = File::open(&place)?;
        let length = file.metadata()?.len();
        let index = match Self::from_file(file, length, if checkout.sha256 { 32 } else { 20 }, wanted) {
            Some(index) => index,
            None => {
                let printed = checkout.ask_index(&["ls-files", "-z", "--stage", "--debug"], b"", &[0])?;
                Self::from_git(&printed, checkout).context("cannot understand what `git ls-files` printed")?
            }
        };
        Ok(Self { stamp: Some(stamp), ..index })
    }

    /// The index as it is now, or `None` if it lists the same.
    pub fn reread(&self, checkout: &Checkout, taken: Moment) -> Result<Option<Self>> {
        if self.stamp.zip(stamp(checkout)?).is_some_and(|(before, now)| before.vouches_for(now, taken)) {
            return Ok(None);
        }
        Ok(Some(Self::read(checkout)?).filter(|now| now.listing != self.listing))
    }

    pub fn entries(&self) -> IndexEntries<'_> {
        let mut rest = self.listing.as_slice();
        let next = || {
            let (entry, after) = postcard::take_from_bytes::<IndexEntry<'_>>(rest).ok()?;
            rest = after;
            Some(entry)
        };
        let mut entries = Vec::with_capacity(self.listing.len() / TYPICAL_ENTRY);
        entries.extend(std::iter::from_fn(next));
        IndexEntries(entries)
    }

    /// Whether the stamp cached in entry `at` proves the file clean. A stamp as new as the index proves nothing.
    pub fn vouches(&self, at: usize, now: Stamp) -> bool {
        let is_older = |index: Stamp| now.modified.max(now.changed) < index.modified;
        self.cached[at] == now.into() && self.stamp.is_some_and(is_older)
    }

    /// Whether git has written or staged the file of entry `at` since it had this stamp.
    pub fn has_seen_since(&self, at: usize, before: Stamp) -> bool {
        self.cached[at].0[..2] > Cached::from(before).0[..2]
    }

    /// Whether the size cached in entry `at` is this one, or is 0, which git stores when it does not know.
    pub fn has_size(&self, at: usize, size: u64) -> bool {
        [0, size as u32].contains(&self.cached[at].0[5])
    }
}

fn stamp(checkout: &Checkout) -> Result<Option<Stamp>> {
    match rustix::fs::stat(as_path(&checkout.git_dir).join("index")) {
        Err(rustix::io::Errno::NOENT) => Ok(None),
        stat => Ok(Some(stat.context("cannot read its index")?.into())),
    }
}

/// Sorted by path, then stage.
pub(crate) struct IndexEntries<'a>(pub Vec<IndexEntry<'a>>);

impl<'a> IndexEntries<'a> {
    pub fn position(&self, path: &[u8]) -> Option<usize> {
        let at = self.0.partition_point(|entry| entry.path.as_bytes() < path);
        self.0.get(at).filter(|entry| entry.path == path).map(|_| at)
    }

    /// The path's entries: one, or several in a conflict.
    pub fn of(&self, path: &[u8]) -> &[IndexEntry<'a>] {
        let from = self.position(path).map_or(&[][..], |at| &self.0[at..]);
        &from[..from.iter().take_while(|entry| entry.path == path).count()]
    }

    /// The paths that cannot be in one index with this one: a file where it needs a folder, or the reverse.
    pub fn clashing(&self, path: &[u8]) -> impl Iterator<Item = &'a BStr> {
        let above = folders_above(path).flat_map(|folder| self.of(unslashed(folder)));
        let folder = subfolder(path, b"");
        let below = &self.0[self.0.partition_point(|entry| entry.path < folder)..];
        above.chain(below.iter().take_while(move |entry| entry.path.starts_with(&folder))).map(|it| it.path)
    }

    /// The paths whose content, mode or stage differs between the two indexes.
    pub fn differences<'s>(&'s self, other: &'s Self) -> Vec<&'a BStr> {
        let (mut left, mut right, mut paths) = (self.0.as_slice(), other.0.as_slice(), Vec::new());
        while let Some(path) = left.first().into_iter().chain(right.first()).map(|entry| entry.path).min() {
            let take = |rest: &mut &'s [IndexEntry<'a>]| {
                let count = rest.iter().take_while(|entry| entry.path == path).count();
                rest.split_off(..count).unwrap_or_default().iter().map(IndexEntry::substance)
            };
            if !take(&mut left).eq(take(&mut right)) {
                paths.push(path);
            }
        }
        paths
    }
}

impl Index {
    fn push(&mut self, mut entry: IndexEntry<'_>, cached: [u32; 6]) -> Option<()> {
        entry.flags &= STAGE | ASSUME_UNCHANGED | INTENT_TO_ADD | SKIP_WORKTREE;
        self.cached.push(Cached(cached));
        postcard::to_io(&entry, &mut *self.listing).ok().map(drop)
    }

    /// Versions 2 and 3 of gitformat-index(5). `None` leaves any other to git: version 4, a split or a sparse index,
    /// or one with a path that is too long for its length field.
    pub fn from_file(
        file: impl Read,
        length: u64,
        id_length: usize,
        wanted: Option<&BTreeSet<&[u8]>>,
    ) -> Option<Self> {
        let mut window =
            Window { source: file.take(length.checked_sub(id_length as u64)?), bytes: Vec::new(), at: 0 };
        let number = |rest: &mut &[u8], length| {
            Some(rest.split_off(..length)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
        };
        let entries = window.parse(|rest| {
            rest.split_off(..4).filter(|name| *name == b"DIRC")?;
            number(rest, 4).filter(|version| matches!(version, 2 | 3))?;
            number(rest, 4)
        })?;
        let mut index = Self::default();
        if wanted.is_none() {
            index.listing.reserve(length as usize);
            index.cached.reserve(length as usize / 64);
        }
        for _ in 0..entries {
            window.parse(|rest| {
                let start = rest.len();
                let (words, _) = rest.split_off(..40)?.as_chunks::<4>();
                let word = |at: usize| u32::from_be_bytes(words[at]);
                let id = rest.split_off(..id_length)?.as_bstr();
                let mut flags = number(rest, 2)?;
                if flags & EXTENDED != 0 {
                    flags |= number(rest, 2)? << 16;
                }
                let path_length = Some(flags & PATH_LENGTH).filter(|length| *length < PATH_LENGTH)?;
                let path = rest.split_off(..path_length as usize)?.as_bstr();
                rest.split_off(..8 - (start - rest.len()) % 8).filter(|padding| padding[0] == 0)?;
                if wanted.is_none_or(|wanted| wanted.contains(path.as_bytes())) {
                    index
                        .push(IndexEntry { path, id, mode: word(6), flags }, [0, 1, 2, 3, 5, 9].map(word))?;
                }
                Some(())
            })?;
        }
        // An extension whose name is not in capitals changes what the entries mean.
        while !window.parse(|rest| Some(rest.is_empty()))? {
            let length = window.parse(|rest| {
                rest.split_off(..4).filter(|name| name[0].is_ascii_uppercase())?;
                number(rest, 4)
            })?;
            window.skip(length as usize)?;
        }
        Some(index)
    }

    /// Each entry is `MODE ID STAGE\tPATH\0` and five lines of labelled numbers.
    fn from_git(mut rest: &[u8], checkout: &Checkout) -> Option<Self> {
        let mut index = Self::default();
        while !rest.is_empty() {
            let (entry, after) = rest.split_once_str("\0")?;
            let (details, after) = after.split_at(after.find_iter("\n").nth(4)? + 1);
            rest = after;
            let (head, path) = entry.split_once_str("\t")?;
            let mut head = head.to_str().ok()?.split(' ');
            let (mode, id) = (u32::from_str_radix(head.next()?, 8).ok()?, checkout.id(head.next()?).ok()?);
            let (numbers, flags) = details.to_str().ok()?.split_once("flags:")?;
            let numbers = numbers.split([' ', ':', '\t', '\n']).filter_map(|word| word.parse().ok());
            let numbers: [u32; 9] = numbers.collect::<Vec<_>>().try_into().ok()?;
            let flags = u32::from_str_radix(flags.trim(), 16).ok()?;
            let entry = IndexEntry { path: path.as_bstr(), id: id.as_bytes().as_bstr(), mode, flags };
            index.push(entry, [0, 1, 2, 3, 5, 8].map(|at| numbers[at]))?;
        }
        Some(index)
    }
}

/// The part of a file that is being parsed. Fresh memory for all of a large index costs more than parsing it.
struct Window<R> {
    source: R,
    bytes: Vec<u8>,
    at: usize,
}

impl<R: Read> Window<R> {
    /// More than any entry takes.
    const AHEAD: usize = 8 << 10;
    const STEP: u64 = 128 << 10;

    /// `take` gets the next `AHEAD` bytes or more, or all that are left, and splits off those that it uses.
    fn parse<T>(&mut self, take: impl FnOnce(&mut &[u8]) -> Option<T>) -> Option<T> {
        if self.bytes.len() - self.at < Self::AHEAD {
            self.bytes.drain(..std::mem::take(&mut self.at));
            self.bytes.reserve(Self::STEP as usize);
            self.source.by_ref().take(Self::STEP).read_to_end(&mut self.bytes).ok()?;
        }
        let mut rest = &self.bytes[self.at..];
        let taken = take(&mut rest);
        self.at = self.bytes.len() - rest.len();
        taken
    }

    fn skip(&mut self, mut length: usize) -> Option<()> {
        while length > 0 {
            length -= self.parse(|rest| Some(rest.split_off(..length.min(rest.len().max(1)))?.len()))?;
        }
        Some(())
    }
}

/// Applies `removals`, whose mode is 0, and then adds the `restored` entries with their flags.
pub(crate) fn update_index(
    checkout: &Checkout,
    removals: &[IndexEntry<'_>],
    restored: &[IndexEntry<'_>],
) -> Result<()> {
    let mut lines = Vec::new();
    for entry in removals.iter().chain(restored.iter().filter(|entry| entry.flags & INTENT_TO_ADD == 0)) {
        let head = format!("{:o} {} {}\t", entry.mode, entry.hex_id()?, entry.stage());
        lines.extend([head.as_bytes(), entry.path, b"\0"].concat());
    }
    let flagged =
        |flag: u32| bstr::join("\0", restored.iter().filter(|it| it.flags & flag != 0).map(|it| it.path));
    for (arguments, input) in [
        ("update-index -z --index-info", lines),
        ("--literal-pathspecs add -N -f --pathspec-from-file=- --pathspec-file-nul", flagged(INTENT_TO_ADD)),
        ("update-index -z --assume-unchanged --stdin", flagged(ASSUME_UNCHANGED)),
        ("update-index -z --skip-worktree --stdin", flagged(SKIP_WORKTREE)),
    ] {
        if !input.is_empty() {
            // Writing the index would run a hook, and the clean filter of each file that is as new as the index.
            program::output(program::disarmed(|| checkout.git())?.args(arguments.split(' ')), &input)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Both the entries and the extension that caches their trees take several windows.
    #[test]
    fn a_large_index_is_read_as_git_lists_it_and_one_that_is_cut_is_left_to_git() {
        let folder = tempfile::tempdir().unwrap();
        let script = "git init -q; id=$(git hash-object -w /dev/null)
            seq 3000 | sed \"s|.*|100644 $id\t&/$(printf %0100d 0)/file|\" | git update-index --index-info; git write-tree";
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(&folder)
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap());
        assert!(shell.output().unwrap().status.success());
        let checkout = Checkout::around(folder.path()).unwrap();
        let printed = checkout.ask_index(&["ls-files", "-z", "--stage", "--debug"], b"", &[0]).unwrap();
        let gits = Index::from_git(&printed, &checkout).unwrap();
        let bytes = std::fs::read(folder.path().join(".git/index")).unwrap();
        let read = |length: usize, wanted| Index::from_file(&bytes[..length], length as u64, 20, wanted);

        let entries = gits.entries().0;
        assert_eq!(entries.len(), 3000);
        assert!(read(bytes.len(), None).unwrap().listing == gits.listing);
        let wanted = BTreeSet::from([entries[2999].path.as_bytes(), b"absent"]);
        assert!(read(bytes.len(), Some(&wanted)).unwrap().entries().0 == entries[2999..]);
        assert!(read(bytes.len() - 1, None).is_none() && read(bytes.len() / 3, None).is_none());
    }
}
