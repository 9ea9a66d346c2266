//! Globs over names that are not paths: bindings, surfaces and answers.

use std::sync::Arc;

use serde::Serialize;

use super::matcher::Matcher;

/// `*` is any text and `?` any character. After a backslash they are plain, as is everything else.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Wildcard {
    text: String,
    #[serde(skip)]
    prefix: String,
    #[serde(skip)]
    rest: Option<Arc<Matcher>>,
}

impl Wildcard {
    /// The glob that matches this name alone.
    pub fn escape(name: &str) -> String {
        name.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?")
    }

    /// For surfaces, whose names are the same in any letter case. Match it against lower-case text.
    pub fn lower_case(text: &str) -> Result<Self, String> {
        text.to_lowercase().parse()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What every match starts with, which lets an index find them.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn is_literal(&self) -> bool {
        self.rest.is_none()
    }

    pub fn matches(&self, name: &str) -> bool {
        let Some(tail) = name.strip_prefix(&self.prefix) else { return false };
        self.rest.as_ref().map_or(tail.is_empty(), |rest| rest.is_match(tail))
    }
}

impl<'de> serde::Deserialize<'de> for Wildcard {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}

impl std::str::FromStr for Wildcard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut prefix = String::new();
        let mut rest = String::new();
        let mut letters = text.chars().peekable();
        while let Some(letter) = letters.next() {
            let escaped = (letter == '\\').then(|| letters.next_if(|next| r"*?\".contains(*next))).flatten();
            match escaped.unwrap_or(letter) {
                '*' if escaped.is_none() => rest.push_str(if rest.ends_with('*') { "" } else { "*" }),
                '?' if escaped.is_none() => rest.push('?'),
                plain if rest.is_empty() => prefix.push(plain),
                plain => rest.push_str(&globset::escape(plain.encode_utf8(&mut [0; 4]))),
            }
        }
        let rest = (!rest.is_empty()).then(|| Matcher::glob(&rest, true)).transpose()?;
        Ok(Self { text: text.to_owned(), prefix, rest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stars_and_question_marks_are_special() {
        for (glob, name, expected) in [
            ("ENG-*", "ENG-42", true),
            ("ENG-4", "ENG-42", false),
            ("*#7", "acme/shop#7", true),
            ("caf?", "café", true),
            (r#"{"a":[1]}"#, r#"{"a":[1]}"#, true),
            ("*.[x]", "a.x", false),
            (r"a\*", "ab", false),
            (&Wildcard::escape(r"a*\?"), r"a*\?", true),
            ("*", "two\nlines", true),
        ] {
            assert_eq!(glob.parse::<Wildcard>().unwrap().matches(name), expected, "{glob} on {name}");
        }
    }
}
