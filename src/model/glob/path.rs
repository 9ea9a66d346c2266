//! Paths in the form that patterns are matched against.

use std::borrow::Cow;

use compact_str::CompactString;

/// The path without empty or `.` segments, so that no other spelling of it slips past a pattern.
/// A leading and a trailing `/` stay.
pub(crate) fn normal(path: &str) -> CompactString {
    if segments(path.strip_suffix('/').unwrap_or(path)).all(|segment| !matches!(segment, b"" | b".")) {
        return path.into();
    }
    let mut normal = CompactString::from(if path.starts_with('/') { "/" } else { "" });
    for segment in path.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
        normal.push_str(segment);
        normal.push('/');
    }
    if normal.len() > 1 && !path.ends_with('/') && !path.ends_with("/.") {
        normal.pop();
    }
    normal
}

/// A [`normal`] path, and what it would be if it came from Windows, or in git's quotes.
/// What forbids a path forbids either reading.
pub(crate) fn readings(path: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let is_foreign = path.starts_with('"') || path.as_bytes().contains(&b'\\');
    let other = is_foreign.then(|| match path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(unquoted) => unquoted.to_owned(),
        None => normal(&path.replace('\\', "/")).trim_start_matches('/').to_owned(),
    });
    std::iter::once(path.into()).chain(other.map(Cow::Owned))
}

/// As bytes, which for short texts is several times faster than `str::split`.
pub(crate) fn segments(path: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.as_bytes().split(|byte| *byte == b'/')
}

/// Whether a [`normal`] path is git's entry for a whole folder. The empty path is the root.
pub(crate) fn is_folder(path: &str) -> bool {
    path.is_empty() || path.ends_with('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_is_the_same_path() {
        for (path, expected) in [
            ("./a", "a"),
            (".//a/./b", "a/b"),
            ("a//", "a/"),
            ("a/.", "a/"),
            ("/a", "/a"),
            ("/", "/"),
            (".", ""),
        ] {
            assert_eq!(normal(path), expected, "{path}");
        }
    }
}
