//! Git's index. The usual kind is read here, since starting git would cost more than a small audit does in all.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::path::{as_path, folders_above, subfolder, unslashed};
use super::scan::{Moment, SECOND, Stamp};

pub(super) const GITLINK: u32 = 0o160_000;
pub(super) const SYMLINK: u32 = 0o120_000;

// The two 16-bit flag fields of an entry, the second above the first.
pub(super) const ASSUME_UNCHANGED: u32 = 0x8000;
pub(super) const INTENT_TO_ADD: u32 = 0x2000_0000;
pub(super) const SKIP_WORKTREE: u32 = 0x4000_0000;
const STAGE: u32 = 0x3000;
const EXTENDED: u32 = 0x4000;
/// In bytes, and on the short side.
const TYPICAL_RECORD: usize = 48;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Record<'a> {
    #[serde(borrow)]
    pub path: &'a BStr,
    #[serde(borrow)]
    pub id: &'a BStr,
    pub mode: u32,
    pub flags: u32,
}

impl Record<'_> {
    /// Above 0 in a conflict.
    pub fn stage(&self) -> u32 {
        (self.flags & STAGE) >> 12
    }

    /// What a commit would get from it.
    pub fn substance(&self) -> (&BStr, u32, u32) {
        (self.id, self.mode, self.flags & (STAGE | INTENT_TO_ADD))
    }
}

/// The stamp that git saw when it last found the file clean: ctime and mtime in two parts each, inode and size.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Cached([u32; 6]);

impl Cached {
    /// Git stores 0 when it does not know.
    pub fn has_size(self, size: u64) -> bool {
        [0, size as u32].contains(&self.0[5])
    }
}

impl From<Stamp> for Cached {
    fn from(stamp: Stamp) -> Self {
        let parts = |time: i64| (time.div_euclid(SECOND) as u32, time.rem_euclid(SECOND) as u32);
        let (changed, modified) = (parts(stamp.changed), parts(stamp.modified));
        Self([changed.0, changed.1, modified.0, modified.1, stamp.inode as u32, stamp.size as u32])
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    /// Of the file, if there is one.
    pub stamp: Option<Stamp>,
    /// [`Record`]s end to end, so that two indexes compare in one step.
    pub listing: BString,
}

impl Index {
    /// Also gives each record's cached stamp.
    pub fn read(checkout: &Checkout) -> Result<(Self, Vec<Cached>)> {
        let place = as_path(&checkout.git_dir).join("index");
        let Some(stamp) = stamp(checkout)? else { return Ok(Default::default()) };
        ensure!(stamp.kind().is_file(), "{} is not a plain file", place.display());
        let mut bytes = Vec::new();
        File::open(&place)?.read_to_end(&mut bytes)?;
        let listed = match Listed::from_file(&bytes, if checkout.sha256 { 32 } else { 20 }) {
            Some(listed) => listed,
            None => {
                let printed = checkout.ask_index(&["ls-files", "-z", "--stage", "--debug"], b"", &[0])?;
                Listed::from_git(&printed, checkout)
                    .context("cannot understand what `git ls-files` printed")?
            }
        };
        Ok((Self { stamp: Some(stamp), listing: listed.listing.into() }, listed.cached))
    }

    /// The index as it is now, or `None` if it lists the same.
    pub fn reread(&self, checkout: &Checkout, taken: Moment) -> Result<Option<Self>> {
        if self.stamp.zip(stamp(checkout)?).is_some_and(|(before, now)| before.vouches_for(now, taken)) {
            return Ok(None);
        }
        Ok(Some(Self::read(checkout)?.0).filter(|now| now.listing != self.listing))
    }

    pub fn records(&self) -> Records<'_> {
        let mut rest = self.listing.as_slice();
        let next = || {
            let (record, after) = postcard::take_from_bytes::<Record<'_>>(rest).ok()?;
            rest = after;
            Some(record)
        };
        let mut records = Vec::with_capacity(self.listing.len() / TYPICAL_RECORD);
        records.extend(std::iter::from_fn(next));
        Records(records)
    }

    /// Whether git's cached stamp proves the file clean. One as new as the index itself proves nothing.
    pub fn vouches(&self, cached: Cached, now: Stamp) -> bool {
        cached == now.into() && self.stamp.is_some_and(|index| now.modified.max(now.changed) < index.modified)
    }
}

fn stamp(checkout: &Checkout) -> Result<Option<Stamp>> {
    match rustix::fs::stat(as_path(&checkout.git_dir).join("index")) {
        Err(rustix::io::Errno::NOENT) => Ok(None),
        stat => Ok(Some(stat.context("cannot read its index")?.into())),
    }
}

/// Sorted by path, then stage.
pub(super) struct Records<'a>(pub Vec<Record<'a>>);

impl<'a> Records<'a> {
    pub fn position(&self, path: &[u8]) -> Option<usize> {
        let at = self.0.partition_point(|record| record.path.as_bytes() < path);
        self.0.get(at).filter(|record| record.path == path).map(|_| at)
    }

    /// The path's record, or its several in a conflict.
    pub fn of(&self, path: &[u8]) -> &[Record<'a>] {
        let from = self.position(path).map_or(&[][..], |at| &self.0[at..]);
        &from[..from.iter().take_while(|record| record.path == path).count()]
    }

    /// The paths that cannot be in one index with this one: a file where it needs a folder, or the reverse.
    pub fn clashing(&self, path: &[u8]) -> impl Iterator<Item = &'a BStr> {
        let above = folders_above(path).flat_map(|folder| self.of(unslashed(folder)));
        let folder = subfolder(path, b"");
        let below = &self.0[self.0.partition_point(|record| record.path < folder)..];
        above.chain(below.iter().take_while(move |record| record.path.starts_with(&folder))).map(|it| it.path)
    }

    /// The paths for which a commit would get something else from the other index.
    pub fn differences(&self, other: &Self) -> Vec<&'a BStr> {
        let (mut left, mut right, mut paths) = (self.0.as_slice(), other.0.as_slice(), Vec::new());
        while let Some(path) = left.first().into_iter().chain(right.first()).map(|record| record.path).min() {
            let count =
                |records: &[Record<'_>]| records.iter().take_while(|record| record.path == path).count();
            let (ours, theirs);
            (ours, left) = left.split_at(count(left));
            (theirs, right) = right.split_at(count(right));
            if !ours.iter().map(Record::substance).eq(theirs.iter().map(Record::substance)) {
                paths.push(path);
            }
        }
        paths
    }
}

#[derive(Default)]
struct Listed {
    listing: Vec<u8>,
    cached: Vec<Cached>,
}

impl Listed {
    fn push(&mut self, mut record: Record<'_>, cached: [u32; 6]) -> Option<()> {
        record.flags &= STAGE | ASSUME_UNCHANGED | INTENT_TO_ADD | SKIP_WORKTREE;
        self.cached.push(Cached(cached));
        postcard::to_io(&record, &mut self.listing).ok().map(drop)
    }

    /// Versions 2 and 3 of gitformat-index(5). `None` leaves any other to git: version 4, a split or a sparse index.
    fn from_file(bytes: &[u8], id_length: usize) -> Option<Self> {
        let mut rest = bytes.get(..bytes.len().checked_sub(id_length)?)?.strip_prefix(b"DIRC")?;
        let number = |rest: &mut &[u8], length| {
            Some(rest.split_off(..length)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
        };
        number(&mut rest, 4).filter(|version| matches!(version, 2 | 3))?;
        let mut listed =
            Self { listing: Vec::with_capacity(bytes.len()), cached: Vec::with_capacity(bytes.len() / 64) };
        for _ in 0..number(&mut rest, 4)? {
            let start = rest.len();
            let (words, _) = rest.split_off(..40)?.as_chunks::<4>();
            let word = |at: usize| u32::from_be_bytes(words[at]);
            let id = rest.split_off(..id_length)?.as_bstr();
            let mut flags = number(&mut rest, 2)?;
            if flags & EXTENDED != 0 {
                flags |= number(&mut rest, 2)? << 16;
            }
            let path = rest.split_off(..rest.find_byte(0)?)?.as_bstr();
            rest.split_off(..8 - (start - rest.len()) % 8)?;
            listed.push(Record { path, id, mode: word(6), flags }, [0, 1, 2, 3, 5, 9].map(word))?;
        }
        // An extension whose name is not in capitals changes what the entries mean.
        while !rest.is_empty() {
            rest.split_off(..4).filter(|name| name[0].is_ascii_uppercase())?;
            let length = number(&mut rest, 4)?;
            rest.split_off(..length as usize)?;
        }
        Some(listed)
    }

    /// Each entry is `MODE ID STAGE\tPATH\0` and five lines of labelled numbers.
    fn from_git(mut rest: &[u8], checkout: &Checkout) -> Option<Self> {
        let mut listed = Self::default();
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
            let record = Record { path: path.as_bstr(), id: id.as_bytes().as_bstr(), mode, flags };
            listed.push(record, [0, 1, 2, 3, 5, 8].map(|at| numbers[at]))?;
        }
        Some(listed)
    }
}
