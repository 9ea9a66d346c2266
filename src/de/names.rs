//! Compares the names that users write, and quotes them in messages.

use compact_str::{CompactString, format_compact};

/// Whether two names differ in letter case at most.
#[inline]
pub(crate) fn same_name(left: &str, right: &str) -> bool {
    fn same_letters(left: &str, right: &str) -> bool {
        left.eq_ignore_ascii_case(right) || (!left.is_ascii() && left.to_lowercase() == right.to_lowercase())
    }
    left.len() == right.len() && same_letters(left, right)
}

/// Whether two keys differ only in letter case, and in `_` or `-` after the first character.
/// A leading one counts, since hosts use `_id` for something other than `id`.
#[inline]
pub(crate) fn same_key(left: &str, right: &str) -> bool {
    fn letters(rest: &[u8]) -> impl Iterator<Item = u8> {
        rest.iter().filter(|byte| !matches!(byte, b'_' | b'-')).map(u8::to_ascii_lowercase)
    }
    let ([left, left_rest @ ..], [right, right_rest @ ..]) = (left.as_bytes(), right.as_bytes()) else {
        return false;
    };
    left.eq_ignore_ascii_case(right) && letters(left_rest).eq(letters(right_rest))
}

/// The first `limit` characters, with an ellipsis if there were more.
pub(crate) fn cut(text: &str, limit: usize) -> CompactString {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format_compact!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// A user's text inside a message: quoted, escaped and short.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", cut(text, 80))
}

/// Says that `name` is not a known `kind` of thing, and what may have been meant.
pub(crate) fn not_among(kind: &str, name: &str, known: &[&str]) -> String {
    let lower = cut(name, 80).to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&lower, &other.to_lowercase());
    let nearest = known.iter().copied().max_by(|left, right| likeness(left).total_cmp(&likeness(right)));
    let advice = match nearest {
        None => "none is defined".to_owned(),
        Some(nearest) if likeness(nearest) > 0.7 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("use one of: {}", known.join(", ")),
    };
    format!("unknown {kind} {}; {advice}", quoted(name))
}
