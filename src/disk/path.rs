//! Paths as bytes. A folder's path ends in `/`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};

pub(crate) const DOT_GIT: &[u8] = b".git";

pub(crate) fn join(folder: &[u8], name: &[u8]) -> BString {
    [folder, name].concat().into()
}

pub(crate) fn subfolder(folder: &[u8], name: &[u8]) -> BString {
    [folder, name, b"/"].concat().into()
}

/// The folder, with its slash, and the name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1))
}

pub(crate) fn unslashed(folder: &[u8]) -> &[u8] {
    folder.strip_suffix(b"/").unwrap_or(folder)
}

/// The folders above a path, outermost first, without the root.
pub(crate) fn folders_above(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|slash| &path[..=slash])
}

/// Whether it can be the name of something inside a folder.
pub(crate) fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.iter().any(|byte| matches!(byte, b'/' | 0))
}

/// Whether it is a relative path that cannot lead out of its folder.
pub(crate) fn stays_inside(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').all(is_name)
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn as_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Writes a byte that is not UTF-8 as `\xNN`. A backslash before an `x` is escaped too, so the result is unambiguous.
pub(crate) fn escape_path(path: &[u8]) -> String {
    let mut text = String::with_capacity(path.len());
    for chunk in <[u8]>::utf8_chunks(path) {
        text.push_str(&chunk.valid().replace(r"\x", r"\x5cx"));
        text.extend(chunk.invalid().iter().map(|byte| format!(r"\x{byte:02x}")));
    }
    text
}

/// Absolute and without symlinks, as far as it exists.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let real = |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.ancestors().find_map(real).map_or_else(|| path.clone(), |real| real.components().collect())
}

/// Drops each `..` with the name before it.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// Where an absolute path leads. Unlike `canonicalize`, it follows a link to a file that is not there yet.
pub(crate) fn reached(path: &Path, follows_last: bool) -> Result<PathBuf> {
    /// As many as Linux follows in one path.
    const MAX_LINKS: u32 = 40;
    let mut place = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links = 0;
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(place) };
        place = without_dots(&place.join(part));
        rest = parts.as_path().to_owned();
        if (follows_last || rest != Path::new(""))
            && let Ok(target) = place.read_link()
        {
            links += 1;
            ensure!(links <= MAX_LINKS, "a path leads through a loop of symlinks");
            place.pop();
            rest = target.join(rest);
        }
    }
}

/// With the home folder in place of a leading `~`.
pub(crate) fn from_home(path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| path.to_owned())
}

/// The folder that holds a file. It is `.` for a bare name.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_paths_are_escaped_differently() {
        assert_eq!(escape_path("é\n\\a".as_bytes()), "é\n\\a");
        assert_eq!(escape_path(b"a\xff"), r"a\xff");
        assert_eq!(escape_path(br"a\xff"), r"a\x5cxff");
        assert_eq!(escape_path(b"a\\\xff"), r"a\\xff");
    }
}
