//! A worker, as its orchestrator reports it.

use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserializer, Serialize, Serializer};

use super::text::{Key, cut, hashed};
use super::time::Time;
use crate::de::read::{Put, Read, scalar, schema};
use crate::de::row::row;
use crate::de::words::words;

row! {
    #[schemars(rename = "Worker")]
    pub(crate) struct WorkerRow: Open {
        id: Option<Key>,
        status: Option<StatusWord>,
        /// Its turn is over, and it is kept for another.
        parked: bool,
        /// Whether its process or session exists.
        alive: Option<bool>,
        /// Its own `heartbeat_timeout`.
        #[schemars(with = "Option<String>")]
        timeout: Option<Timeout>,
        started_at: Option<Time>,
        heartbeat_at: Option<Time>,
    }
}

words! {
    pub(crate) enum WorkerStatus {
        Running = "running",
        Finished = "finished",
        Failed = "failed",
        Stopped = "stopped",
    }
}

/// A status in any letter case. A host's own word may be free text, so only its hash is stored.
#[derive(Clone, Debug)]
pub(crate) enum StatusWord {
    Ours(WorkerStatus),
    Theirs { hash: CompactString, shown: Box<str> },
}

impl StatusWord {
    fn new(text: &str) -> Self {
        let word = text.trim_ascii();
        if let Some(status) =
            WorkerStatus::ALL.iter().find(|status| status.as_str().eq_ignore_ascii_case(word))
        {
            return Self::Ours(*status);
        }
        let is_stored = word.len() == 17
            && word
                .strip_prefix('#')
                .is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let word = CompactString::from_str_to_lowercase(word);
        Self::Theirs { shown: cut(&word, 40).into(), hash: if is_stored { word } else { hashed(&word) } }
    }

    /// For messages.
    pub fn shown(&self) -> &str {
        match self {
            Self::Ours(status) => status.as_str(),
            Self::Theirs { shown, .. } => shown,
        }
    }

    fn stored(&self) -> &str {
        match self {
            Self::Ours(status) => status.as_str(),
            Self::Theirs { hash, .. } => hash,
        }
    }
}

impl PartialEq for StatusWord {
    fn eq(&self, other: &Self) -> bool {
        self.stored() == other.stored()
    }
}

impl Serialize for StatusWord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.stored())
    }
}

scalar!(StatusWord, "a word", |value| Ok(value.text()?.map(StatusWord::new)));
schema!(StatusWord, { "type": "string", "examples": WorkerStatus::WORDS });

/// A duration that is stored as it is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Timeout(pub Duration);

impl Read for Timeout {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        Ok(place.put_given(Duration::read(input)?.map(Self)))
    }
}

impl Serialize for Timeout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}
