//! Reading a table from the disk.

use std::io;
use std::os::fd::BorrowedFd;

use bstr::BString;
use rustix::fs::{Dir, FileType};

use crate::disk::open::open_folder;
use crate::disk::path::{DOT_GIT, subfolder};
use crate::disk::stamp::Stamp;
use crate::worktree::exclusions::Exclusions;
use crate::worktree::table::{Content, FileEntry, Folder, MAX_DEPTH, Table};
use crate::worktree::threads::spread;

impl Folder {
    /// Lists a folder and stamps its files. `stamp` is the folder's own, and must be taken before the listing.
    pub fn read(listing: &mut Dir, path: BString, stamp: Stamp) -> io::Result<Self> {
        let mut folder = Self { path, stamp, ..Self::default() };
        while let Some(found) = listing.read().transpose()? {
            let name = found.file_name().to_bytes();
            let enters = |kind| kind == FileType::Directory && name != DOT_GIT;
            if matches!(name, b"." | b"..") {
                continue;
            } else if enters(found.file_type()) {
                folder.folders.push(name.into());
                continue;
            }
            match Stamp::of(listing.fd()?, name)? {
                Some(stamp) if enters(stamp.kind()) => folder.folders.push(name.into()),
                Some(stamp) => {
                    folder.files.push(FileEntry { name: name.into(), stamp, content: Content::Unread })
                }
                None => {}
            }
        }
        folder.files.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        folder.folders.sort_unstable();
        Ok(folder)
    }
}

impl Table {
    /// Reads the folder `name` in `parent`, and all under it. `path` is its path in the table.
    pub fn scan(parent: BorrowedFd<'_>, name: &[u8], path: BString, exclusions: &Exclusions) -> Self {
        let mut folders = scan(parent, name, path, exclusions);
        folders.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        Self(folders)
    }
}

fn scan(parent: BorrowedFd<'_>, name: &[u8], path: BString, exclusions: &Exclusions) -> Vec<Folder> {
    if exclusions.covers(&path) {
        return Vec::new();
    }
    let read = || {
        if memchr::memchr_iter(b'/', &path).count() > MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")));
        }
        let mut listing = Dir::new(open_folder(parent, name)?)?;
        let stamp = listing.stat()?.into();
        let folder = Folder::read(&mut listing, path.clone(), stamp)?;
        let handle = listing.fd()?;
        let mut all = spread(&folder.folders, |name| scan(handle, name, subfolder(&path, name), exclusions));
        all.push(folder);
        Ok(all)
    };
    match read() {
        Ok(all) => all,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![Folder { path, unreadable: Some(error.to_string()), ..Folder::default() }],
    }
}
