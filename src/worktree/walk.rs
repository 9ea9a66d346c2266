//! Holding the disk against a table of stamps.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use bstr::BString;

use rustix::fs::{CWD, Dir};

use super::own::Own;
use super::path::{join, spelled, subfolder};
use super::scan::{Entry, Folder, Moment, Stamp, Table, enter_folder, open_folder};
use super::threads::spread;

/// A very large folder is shared out in batches of this many files.
const BATCH: usize = 512;

pub(super) enum Sighting<'a> {
    /// It was made or removed.
    Changed(BString),
    /// Its stamp does not vouch for it: its content decides.
    Suspect(BString, &'a Entry, Stamp),
    Doubt(Doubt),
}

pub(super) struct Walk<'a> {
    pub table: &'a Table,
    pub taken: Moment,
    pub own: &'a Own,
}

impl<'a> Walk<'a> {
    pub fn all(&self, root: &[u8]) -> Vec<Sighting<'a>> {
        self.folder(CWD, root, BString::default())
    }

    fn folder(&self, parent: BorrowedFd<'_>, name: &[u8], path: BString) -> Vec<Sighting<'a>> {
        if self.own.covers(&path) {
            return Vec::new();
        }
        let Some(before) = self.table.folder(&path) else {
            return all_of(&Table::scan(parent, name, path, self.own).0).collect();
        };
        if let Some(why) = &before.unreadable {
            return vec![unreadable(&path, format_args!("{why}, at the snapshot"))];
        }
        match enter_folder(parent, name).and_then(|handle| self.compare(handle.as_fd(), before)) {
            Ok(sightings) => sightings,
            Err(error) => vec![unreadable(&path, error)],
        }
    }

    fn compare(&self, handle: BorrowedFd<'_>, before: &'a Folder) -> io::Result<Vec<Sighting<'a>>> {
        let suspect = |file: &'a Entry, now: Option<Stamp>| match now {
            Some(now) if file.stamp.vouches_for(now, self.taken) => None,
            Some(now) => Some(Sighting::Suspect(join(&before.path, &file.name), file, now)),
            None => Some(Sighting::Changed(join(&before.path, &file.name))),
        };
        let mut sightings = Vec::new();
        let listed;
        let stamp = rustix::fs::fstat(handle)?.into();
        // Making, removing or renaming anything in a folder changes the folder's own stamp.
        let folders = if before.stamp.vouches_for(stamp, self.taken) {
            let look = |file: &'a Entry| Stamp::of(handle, &file.name).map(|now| suspect(file, now));
            let batches: Vec<_> = before.files.chunks(BATCH).collect();
            let found = spread(&batches, |files| files.iter().filter_map(|file| look(file).transpose()));
            sightings = found.into_iter().collect::<io::Result<_>>()?;
            &before.folders
        } else {
            listed = Folder::read(&mut Dir::new(open_folder(handle, b".")?)?, before.path.clone(), stamp)?;
            let now = |file: &Entry| listed.file(&file.name).map(|now| now.stamp);
            sightings.extend(before.files.iter().filter_map(|file| suspect(file, now(file))));
            let made = listed.files.iter().filter(|file| before.file(&file.name).is_none());
            sightings.extend(made.map(|file| Sighting::Changed(join(&before.path, &file.name))));
            for gone in before.folders.iter().filter(|name| listed.folders.binary_search(name).is_err()) {
                sightings.extend(all_of(self.table.under(&subfolder(&before.path, gone))));
            }
            &listed.folders
        };
        let inner = |name: &BString| self.folder(handle, name, subfolder(&before.path, name));
        sightings.extend(spread(folders, inner));
        Ok(sightings)
    }
}

/// For folders that were made or removed whole.
fn all_of<'a>(folders: &[Folder]) -> impl Iterator<Item = Sighting<'a>> {
    folders.iter().flat_map(|folder| {
        let files = folder.files.iter().map(|file| Sighting::Changed(join(&folder.path, &file.name)));
        files.chain(folder.unreadable.iter().map(|why| unreadable(&folder.path, why)))
    })
}

fn unreadable<'a>(folder: &[u8], why: impl std::fmt::Display) -> Sighting<'a> {
    Sighting::Doubt(cannot_read(folder, why))
}

/// Why there may be more changes than were found.
#[derive(Debug, thiserror::Error)]
#[error("{what}: {why}")]
pub(crate) struct Doubt {
    /// Fit for the log, as `why` is not: git quotes files in its errors.
    pub what: String,
    pub why: String,
}

pub(super) fn cannot_read(path: &[u8], why: impl std::fmt::Display) -> Doubt {
    Doubt { what: format!("cannot read ./{}", spelled(path)), why: format!("{why:#}") }
}

#[cfg(test)]
mod tests {
    use super::super::backups::Sum;
    use super::super::content::Content;
    use super::super::path::as_bytes;
    use super::*;

    /// A coarse clock is played by stamping the folder after the write that the snapshot did not see.
    #[test]
    fn a_stamp_as_new_as_the_snapshot_proves_nothing() {
        let (taken, dir, own) = (Moment::now(), tempfile::tempdir().unwrap(), Own::default());
        let root = subfolder(as_bytes(dir.path()), b"");
        for name in ["edited", "made"] {
            std::fs::write(dir.path().join(name), "new").unwrap();
        }
        let mut table = Table::scan(CWD, &root, BString::default(), &own);
        table.0[0].files.pop();
        table.0[0].files[0].content = Content::Ignored(Some(Box::new(Sum::of(&b"old"[..]).unwrap())));

        let sightings = Walk { table: &table, taken, own: &own }.all(&root);
        let [Sighting::Suspect(edited, before, now), Sighting::Changed(made)] = &sightings[..] else {
            panic!("{} sightings, or other ones", sightings.len());
        };
        assert_eq!([edited, made], ["edited", "made"]);
        assert_eq!(before.is_same(&join(&root, edited), *now).unwrap(), Some(false));
    }
}
