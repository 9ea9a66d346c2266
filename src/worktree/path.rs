//! Paths as bytes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BString, ByteSlice};

pub(super) const DOT_GIT: &[u8] = b".git";

pub(super) fn join(folder: &[u8], name: &[u8]) -> BString {
    [folder, name].concat().into()
}

pub(super) fn subfolder(folder: &[u8], name: &[u8]) -> BString {
    [folder, name, b"/"].concat().into()
}

/// The folder, with its slash, and the name.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1))
}

pub(super) fn unslashed(folder: &[u8]) -> &[u8] {
    folder.strip_suffix(b"/").unwrap_or(folder)
}

/// The folders above a path, outermost first, without the root.
pub(super) fn folders_above(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|slash| &path[..=slash])
}

/// Whether it is one step down from a folder.
pub(super) fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.iter().any(|byte| matches!(byte, b'/' | 0))
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn as_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The path as text. A byte that is not UTF-8 is `\xNN`, and so is a backslash before an `x`, so no two paths read alike.
pub(crate) fn spelled(path: &[u8]) -> String {
    let mut text = String::with_capacity(path.len());
    for chunk in <[u8]>::utf8_chunks(path) {
        text.push_str(&chunk.valid().replace(r"\x", r"\x5cx"));
        text.extend(chunk.invalid().iter().map(|byte| format!(r"\x{byte:02x}")));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_paths_are_spelled_alike() {
        assert_eq!(spelled("é\n\\a".as_bytes()), "é\n\\a");
        assert_eq!(spelled(b"a\xff"), r"a\xff");
        assert_eq!(spelled(br"a\xff"), r"a\x5cxff");
        assert_eq!(spelled(b"a\\\xff"), r"a\\xff");
    }
}
