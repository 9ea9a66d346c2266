//! The pattern for one path, with a wildcard for each part of its name that the next run is likely to change.

use std::collections::HashMap;

use super::{Bystanders, split};
use crate::model::glob::Pattern;
use crate::model::text::is_unprintable;

pub(super) struct Namer<'a> {
    bystanders: &'a Bystanders,
    is_safe: HashMap<String, bool>,
}

impl<'a> Namer<'a> {
    pub fn new(bystanders: &'a Bystanders) -> Self {
        Self { bystanders, is_safe: HashMap::new() }
    }

    /// A path that ends in `/` is a whole folder.
    pub fn pattern(&mut self, path: &str, is_new: bool) -> String {
        let (path, rest) = path.strip_suffix('/').map_or((path, ""), |folder| (folder, "/**"));
        let masked = without_specials(path);
        let can_be_literal = || !path.contains(['*', '{', '}']) && Pattern::new(path).is_ok();
        let is_literal = masked != path && !self.is_safe(format!("{masked}{rest}")) && can_be_literal();
        let path = if is_literal { path } else { &masked };
        if Pattern::new(&format!("{path}{rest}")).is_err() {
            return shortened(&masked, !rest.is_empty());
        }
        let (folder, name) = split(path);
        let exact = format!("{path}{rest}");
        let wildcards: [fn(usize) -> String; 2] = [|_| "*".to_owned(), |length| "?".repeat(length)];
        let mut patterns = wildcards.iter().filter(|_| is_new).map(|wildcard| generalized(name, *wildcard));
        let is_fit = |name: &String| {
            let pattern = format!("{folder}{name}{rest}");
            pattern == exact || (name != "*" && self.is_safe(pattern))
        };
        patterns.find(is_fit).map_or(exact.clone(), |name| format!("{folder}{name}{rest}"))
    }

    fn is_safe(&mut self, pattern: String) -> bool {
        *self.is_safe.entry(pattern).or_insert_with_key(|text| {
            Pattern::new(text).is_ok() && self.bystanders.covered_by(text).next().is_none()
        })
    }
}

/// `?` stands for each character that means something in a pattern, or that `--writes` reads as a list.
fn without_specials(path: &str) -> String {
    let plain = |(at, letter): (usize, char)| {
        let is_special = "*{}\\,;|:".contains(letter) || (at == 0 && "!~".contains(letter));
        if is_special || letter.is_whitespace() || is_unprintable(letter) { '?' } else { letter }
    };
    path.char_indices().map(plain).collect()
}

/// For a masked path that is too long for a pattern, or has too many wildcards.
fn shortened(masked: &str, is_folder: bool) -> String {
    const MAX_KEPT: usize = 500;
    let end = masked.find('?').unwrap_or(masked.len()).min(MAX_KEPT);
    let (kept, cut) = masked.split_at(masked.floor_char_boundary(end));
    let below = if is_folder || cut.contains('/') { "/**" } else { "" };
    format!("{kept}{}*{below}", if cut.starts_with('/') { "" } else { "?" })
}

/// Replaces each stretch of changing words by `wildcard` of its length.
fn generalized(name: &str, wildcard: fn(usize) -> String) -> String {
    let mut stretches: Vec<(usize, usize)> = Vec::new();
    // As `mktemp` and Python's `tempfile` name their files.
    if let Some(rest) = name.strip_prefix("tmp").map(|rest| rest.trim_start_matches(['.', '-'])) {
        let random = rest.split('.').next().unwrap_or_default();
        if matches!(random.len(), 8 | 10) {
            stretches.push((name.len() - rest.len(), name.len() - rest.len() + random.len()));
        }
    }
    let mut next = 0;
    for word in name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|it| !it.is_empty()) {
        let start = next + name[next..].find(word).unwrap_or(0);
        next = start + word.len();
        let is_extension = next == name.len() && name[..start].ends_with('.');
        let changing = changes_from(word).or_else(|| template_from(word).filter(|_| next == name.len()));
        let may_go_on =
            word.bytes().any(|it| it.is_ascii_digit()) || word.bytes().all(|it| it.is_ascii_hexdigit());
        match stretches.last_mut() {
            Some((_, end)) if *end >= next => {}
            // The short parts of a date or a UUID.
            Some((_, end)) if *end + 1 == start && (changing == Some(0) || (may_go_on && !is_extension)) => {
                *end = next;
            }
            _ => stretches.extend(changing.map(|at| (start + at, next))),
        }
    }
    let mut name = name.to_owned();
    for (start, end) in stretches.into_iter().rev() {
        name.replace_range(start..end, &wildcard(end - start));
    }
    name
}

/// Where a word starts to look like a number, a hash or random letters.
fn changes_from(word: &str) -> Option<usize> {
    let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let has_inner_digit = stem.bytes().any(|byte| byte.is_ascii_digit());
    let humps = stem.as_bytes().windows(2).filter(|pair| pair[1].is_ascii_uppercase()).count();
    let is_jumbled = 3 * humps >= word.len() && stem.bytes().any(|byte| byte.is_ascii_lowercase());
    let is_hash = word.len() >= 7 && stem != word && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    // As in `i18next` and `OAuth2Client`.
    let is_syllable = |run: &str| run.len() >= 4 && run.contains(['a', 'e', 'i', 'o', 'u']);
    let is_readable = word.split(|it: char| !it.is_ascii_digit()).filter(|run| !run.is_empty()).count() <= 1
        && word.split(|it: char| !it.is_ascii_lowercase()).any(is_syllable)
        && !word.bytes().all(|byte| byte.is_ascii_hexdigit());
    if word.len() >= 6 && !is_readable && (has_inner_digit || is_jumbled || is_hash) {
        return Some(0);
    }
    // Three digits after letters are mostly part of a name, as in `sha256`.
    (word.len() - stem.len() >= if stem.is_empty() { 3 } else { 4 }).then_some(stem.len())
}

/// Where the last six letters start, if they look like what `mktemp` puts for `XXXXXX`.
fn template_from(word: &str) -> Option<usize> {
    let (stem, end) = word.split_at(word.len().checked_sub(6)?);
    let is_lower = |letter: char| letter.is_ascii_lowercase();
    let is_upper = |letter: char| letter.is_ascii_uppercase();
    let is_mixed = end.contains(is_lower) && end.contains(is_upper) && end.matches(is_lower).count() < 5;
    let is_acronym = end.trim_start_matches(is_lower).chars().all(is_upper);
    (stem.chars().all(is_lower) && is_mixed && !is_acronym).then_some(stem.len())
}
