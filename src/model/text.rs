//! The forms in which a binding's text may be kept, and helpers for the text of messages.

use compact_str::CompactString;
use serde::Serialize;

pub(crate) use crate::de::names::{cut, not_among, quoted, same_name};
use crate::de::read::{scalar, schema};

/// Long enough for a SHA-256 commit id.
const MAX_TOKEN: usize = 64;
const MAX_ID: usize = 1024;

/// A short, plain, lower-case word. Any other text is hashed, so it can be compared but not read.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct Token(CompactString);

impl Token {
    pub const TRUE: Self = Self(CompactString::const_new("true"));
    pub const UNKNOWN: Self = Self(CompactString::const_new("(unknown)"));
    pub const FALSE: Self = Self(CompactString::const_new("false"));

    #[inline]
    pub fn new(text: &str) -> Self {
        let text = text.trim_ascii();
        if is_plain(text) {
            let has_capital = text.bytes().fold(false, |any, byte| any | byte.is_ascii_uppercase());
            Self(if has_capital { CompactString::from(text).to_ascii_lowercase() } else { text.into() })
        } else {
            Self(hashed(&CompactString::from_str_to_lowercase(text)))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

scalar!(Token, "text", |value| value.with_id(Token::new));
schema!(Token, { "type": ["string", "integer"] });

/// As a [`Token`], but letter case counts: a worker's id, a spec's hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct Key(pub CompactString);

impl Key {
    pub fn new(text: CompactString) -> Self {
        Self(if is_plain(&text) { text } else { hashed(&text) })
    }
}

scalar!(Key, "text or a number", |value| Ok(value.id()?.map(Key::new)));
schema!(Key, { "type": ["string", "integer"] });

fn is_plain(text: &str) -> bool {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'+'..=b':' | b'_' | b'#' | b'[' | b']');
    // Without an early exit, the compiler tests many bytes at once.
    text.len() <= MAX_TOKEN
        && text.bytes().fold(true, |all, byte| all & plain(byte))
        && !super::secret::looks_secret(text)
}

pub(crate) fn hashed(text: &str) -> CompactString {
    let hash = hash(text.as_bytes());
    let digits = (0..16).rev().filter_map(|place| char::from_digit((hash >> (4 * place)) as u32 & 15, 16));
    std::iter::once('#').chain(digits).collect()
}

/// Whether GitHub would take it as the name of an owner or of a repository.
pub(crate) fn is_github_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= 100
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// A GitHub login. `app/x`, `x[bot]`, `@x` and `x` are the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Login(Token);

impl Login {
    pub fn new(text: &str) -> Self {
        let login = Token::new(text.trim_ascii().trim_start_matches('@'));
        Self(Token(Self::bare(login.as_str()).into()))
    }

    /// A lower-case login without what marks it as a bot's.
    pub fn bare(login: &str) -> &str {
        let name = login.strip_prefix("app/").unwrap_or(login);
        name.strip_suffix("[bot]").unwrap_or(name)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

scalar!(Login, "a login", |value| Ok(value.text()?.map(Login::new)));
schema!(Login, { "type": "string" });

/// A name that is kept exactly as written: a binding's id, a surface, a check.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Id(pub CompactString);

impl Id {
    #[inline(always)]
    pub fn new(text: &str) -> Result<Self, String> {
        match text.len() {
            0 => Err("is empty; give it a name".to_owned()),
            1..=MAX_ID => Ok(Self(text.into())),
            _ => Err(format!("is longer than {MAX_ID} bytes; use a shorter name")),
        }
    }
}

scalar!(Id, "text or a number", |value| value.with_id(Id::new)?.transpose());
schema!(Id, { "type": ["string", "integer"], "maxLength": MAX_ID });
crate::de::row::defaulted!(Id);

/// The same on every platform and in every release, because logs store it.
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}

/// Whether it could move a terminal's cursor, or reorder a line.
pub(crate) fn is_unprintable(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with what is unprintable written as escapes.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unprintable(letter) {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// "1 binding", "2 bindings", "3 classes".
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number if noun.ends_with('s') => format!("{number} {noun}es"),
        number => format!("{number} {noun}s"),
    }
}

/// A shell word that stands for exactly this text, for commands that we print or write.
pub(crate) fn shell_word(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:/,+=@".contains(&byte);
    if !text.is_empty() && text.bytes().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_short_plain_words_are_kept() {
        assert_eq!(Token::new(" No-Review ").as_str(), "no-review");
        for text in ["two words", "naïve", &"x".repeat(65)] {
            let token = Token::new(text);
            assert!(token.as_str().starts_with('#') && token.as_str().len() == 17, "{token:?}");
            assert_eq!(Token::new(&text.to_uppercase()), token);
            assert_eq!(Token::new(token.as_str()), token, "stored facts must read back the same");
        }
    }

    #[test]
    fn the_hash_never_changes() {
        assert_eq!(hash(b""), 0x2d06_8005_38d3_94c2);
    }
}
