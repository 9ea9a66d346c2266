//! Opening files and folders where another program may have left a symlink or a FIFO.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use bstr::BString;
use rustix::fs::{CWD, Mode, OFlags};

/// Opens a plain file. It neither follows a symlink nor waits on a FIFO.
pub(crate) fn open(place: &[u8]) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(CWD, place, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}

pub(crate) fn read(place: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(place)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn link_target(place: &[u8]) -> io::Result<BString> {
    Ok(rustix::fs::readlink(place, Vec::new())?.into_bytes().into())
}

/// Fails on a symlink.
pub(crate) fn open_folder(parent: impl AsFd, name: &[u8]) -> io::Result<OwnedFd> {
    open_as(parent, name, OFlags::RDONLY)
}

/// Like [`open_folder`], but cheaper on Linux. The handle can look names up, and cannot list them.
pub(crate) fn enter_folder(parent: impl AsFd, name: &[u8]) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    return open_as(parent, name, OFlags::PATH);
    #[cfg(not(target_os = "linux"))]
    return open_folder(parent, name);
}

fn open_as(parent: impl AsFd, name: &[u8], access: OFlags) -> io::Result<OwnedFd> {
    let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}

/// Makes a folder that only its owner can enter. Git does not stage what is in it.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Ok(()) => fs::File::create_new(path.join(".gitignore"))?.write_all(b"*\n"),
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.symlink_metadata()?.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Makes a file, and the folders above it. It fails if the file is already there.
pub(crate) fn write_new(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}

/// Unlike [`Path::exists`], this counts a dangling symlink.
pub(crate) fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
