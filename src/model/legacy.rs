//! What an old check said.

use compact_str::CompactString;

use super::text::Token;
use crate::de::read::{Scalar, scalar, schema};

/// A word, and the reason that followed its colon. Neither can hold free text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Legacy {
    pub word: Token,
    pub reason: Option<Token>,
}

impl Legacy {
    pub fn new(answer: &str) -> Self {
        let (word, reason) = answer.split_once([':']).unwrap_or((answer, ""));
        Self { word: Token::new(word), reason: (!reason.trim().is_empty()).then(|| Token::new(reason)) }
    }

    /// What the old check would have said cannot be known. No host's answer reads as this.
    pub fn unknown() -> Self {
        Self { word: Token::UNKNOWN, reason: None }
    }

    /// The host says that the old check is not asked here.
    pub fn is_not_asked(&self) -> bool {
        self.word.as_str() == "n/a"
    }

    pub fn flag(value: bool) -> Self {
        Self { word: if value { Token::TRUE } else { Token::FALSE }, reason: None }
    }

    /// The old check failed, rather than answered.
    pub fn is_error(&self) -> bool {
        self.word.as_str() == "error"
    }

    /// The answer as it is logged, using the surface's own spelling of the word.
    pub fn logged_as(&self, word: &str) -> CompactString {
        self.reason.as_ref().map_or_else(|| word.into(), |reason| with_reason(word, reason.as_str()))
    }
}

pub(crate) fn with_reason(word: &str, reason: &str) -> CompactString {
    [word, ":", reason].into_iter().collect()
}

impl serde::Serialize for Legacy {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.logged_as(self.word.as_str()))
    }
}

scalar!(Legacy, "a word, true or false", |value| match value {
    Scalar::Bool(flag) => Ok(Some(Legacy::flag(flag))),
    other => Ok(other.with_id(Legacy::new)?),
});
schema!(Legacy, { "type": ["string", "boolean", "null"] });
