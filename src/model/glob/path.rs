//! Paths in the form that patterns are matched against.

use std::borrow::Cow;

use compact_str::CompactString;

/// The path without empty or `.` segments, so that every spelling of it matches the same patterns.
/// A leading and a trailing `/` stay.
#[inline]
pub(crate) fn normal(path: &str) -> CompactString {
    if has_dotted_or_empty_segment(path) { rebuilt(path) } else { path.into() }
}

/// Whether a segment starts with a dot, or is empty and not the last. Most paths have none, which is quick to tell.
#[inline]
pub(crate) fn has_dotted_or_empty_segment(path: &str) -> bool {
    let (bytes, is_dot_or_slash) = (path.as_bytes(), |first: &u8| matches!(first, b'/' | b'.'));
    let Some((first, rest)) = bytes.split_first() else { return false };
    // Without an early exit, the compiler tests many bytes at once.
    bytes
        .iter()
        .zip(rest)
        .fold(is_dot_or_slash(first), |any, (before, byte)| any | (*before == b'/') & is_dot_or_slash(byte))
}

fn rebuilt(path: &str) -> CompactString {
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

/// A [`normal`] path, followed by its other reading if it has backslashes or git's quotes.
/// A rule that forbids a path must be tested against both.
pub(crate) fn readings(path: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let is_foreign = path.starts_with('"') || path.as_bytes().contains(&b'\\');
    let other = is_foreign.then(|| match path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(unquoted) => unquoted.to_owned(),
        None => normal(&path.replace('\\', "/")).trim_start_matches('/').to_owned(),
    });
    std::iter::once(path.into()).chain(other.map(Cow::Owned))
}

/// Splits a path at `/`. For short texts, bytes are several times faster than `str::split`.
pub(crate) fn segments(path: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.as_bytes().split(|byte| *byte == b'/')
}

/// Whether it starts with `/` or with a Windows drive.
pub(crate) fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/' | b'\\', ..])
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
