//! Finds the files whose metadata differs from the snapshot's.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use bstr::BString;
use rustix::fs::{CWD, Dir};

use crate::disk::open::{enter_folder, open_folder};
use crate::disk::path::{join, subfolder};
use crate::disk::stamp::{Moment, Stamp};
use crate::worktree::exclusions::Exclusions;
use crate::worktree::table::{FileEntry, Folder, ReadFailure, Table, cannot_read};
use crate::worktree::threads::spread;

/// A very large folder is shared out in batches of this many files.
const BATCH: usize = 512;

pub(super) enum FileFinding<'a> {
    /// It was made or removed.
    Changed(BString),
    /// Its stamp changed, or is too new to be trusted, so its content has to be compared.
    Suspect(BString, &'a FileEntry, Stamp),
    Unreadable(ReadFailure),
}

pub(super) struct Walk<'a> {
    pub table: &'a Table,
    pub taken: Moment,
    pub exclusions: &'a Exclusions,
}

impl<'a> Walk<'a> {
    pub fn all(&self, root: &[u8]) -> Vec<FileFinding<'a>> {
        self.folder(CWD, root, BString::default())
    }

    fn folder(&self, parent: BorrowedFd<'_>, name: &[u8], path: BString) -> Vec<FileFinding<'a>> {
        if self.exclusions.covers(&path) {
            return Vec::new();
        }
        let Some(before) = self.table.folder(&path) else {
            return all_of(&Table::scan(parent, name, path, self.exclusions).0).collect();
        };
        if let Some(why) = &before.unreadable {
            return vec![unreadable(&path, format_args!("{why}, at the snapshot"))];
        }
        match enter_folder(parent, name).and_then(|handle| self.compare(handle.as_fd(), before)) {
            Ok(findings) => findings,
            Err(error) => vec![unreadable(&path, error)],
        }
    }

    fn compare(&self, handle: BorrowedFd<'_>, before: &'a Folder) -> io::Result<Vec<FileFinding<'a>>> {
        let suspect = |file: &'a FileEntry, now: Option<Stamp>| match now {
            Some(now) if file.stamp.vouches_for(now, self.taken) => None,
            Some(now) => Some(FileFinding::Suspect(join(&before.path, &file.name), file, now)),
            None => Some(FileFinding::Changed(join(&before.path, &file.name))),
        };
        let mut findings = Vec::new();
        let listed;
        let stamp = rustix::fs::fstat(handle)?.into();
        // Making, removing or renaming anything in a folder changes the folder's own stamp.
        let folders = if before.stamp.vouches_for(stamp, self.taken) {
            let look = |file: &'a FileEntry| Stamp::of(handle, &file.name).map(|now| suspect(file, now));
            let batches: Vec<_> = before.files.chunks(BATCH).collect();
            let found = spread(&batches, |files| files.iter().filter_map(|file| look(file).transpose()));
            findings = found.into_iter().collect::<io::Result<_>>()?;
            &before.folders
        } else {
            listed = Folder::read(&mut Dir::new(open_folder(handle, b".")?)?, before.path.clone(), stamp)?;
            let now = |file: &FileEntry| listed.file(&file.name).map(|now| now.stamp);
            findings.extend(before.files.iter().filter_map(|file| suspect(file, now(file))));
            let made = listed.files.iter().filter(|file| before.file(&file.name).is_none());
            findings.extend(made.map(|file| FileFinding::Changed(join(&before.path, &file.name))));
            for gone in before.folders.iter().filter(|name| listed.folders.binary_search(name).is_err()) {
                findings.extend(all_of(self.table.under(&subfolder(&before.path, gone))));
            }
            &listed.folders
        };
        let inner = |name: &BString| self.folder(handle, name, subfolder(&before.path, name));
        findings.extend(spread(folders, inner));
        Ok(findings)
    }
}

/// For folders that were made or removed whole.
fn all_of<'a>(folders: &[Folder]) -> impl Iterator<Item = FileFinding<'a>> {
    folders.iter().flat_map(|folder| {
        let files = folder.files.iter().map(|file| FileFinding::Changed(join(&folder.path, &file.name)));
        files.chain(folder.unreadable.iter().map(|why| unreadable(&folder.path, why)))
    })
}

fn unreadable<'a>(folder: &[u8], why: impl std::fmt::Display) -> FileFinding<'a> {
    FileFinding::Unreadable(cannot_read(folder, why))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::{path::as_bytes, sum::Sum};
    use crate::worktree::table::Content;

    /// To imitate a coarse clock, the folder is stamped after the writes, and the table is edited to lack them.
    #[test]
    fn a_stamp_as_new_as_the_snapshot_proves_nothing() {
        let (taken, dir, exclusions) = (Moment::now(), tempfile::tempdir().unwrap(), Exclusions::default());
        let root = subfolder(as_bytes(dir.path()), b"");
        for name in ["edited", "made"] {
            std::fs::write(dir.path().join(name), "new").unwrap();
        }
        let mut table = Table::scan(CWD, &root, BString::default(), &exclusions);
        table.0[0].files.pop();
        table.0[0].files[0].content = Content::Ignored(Some(Box::new(Sum::of(&b"old"[..]).unwrap())));

        let findings = Walk { table: &table, taken, exclusions: &exclusions }.all(&root);
        let [FileFinding::Suspect(edited, before, now), FileFinding::Changed(made)] = &findings[..] else {
            panic!("{} findings, or other ones", findings.len());
        };
        assert_eq!([edited, made], ["edited", "made"]);
        assert_eq!(before.is_same(&join(&root, edited), *now).unwrap(), Some(false));
    }
}
