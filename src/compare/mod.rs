//! Setting an old answer beside a new one. Every source of comparisons builds the same [`Comparison`].

pub(crate) mod difference;
pub(crate) mod evidence;
pub(crate) mod recorded;
pub(crate) mod stock;
pub(crate) mod surfaces;
mod value;

use compact_str::CompactString;

use crate::assessment::boundary::Cause;
use crate::assessment::gate::Missing;
use crate::de::words::words;
use crate::model::text::{Key, hashed};
use crate::policy::answer::Answer;
use crate::policy::surface::Surface;

/// One surface's old and new answer for one binding. A skipped comparison is never built.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Comparison {
    pub surface: CompactString,
    pub answer: Option<Answer>,
    pub logic: RulesFingerprint,
    pub origin: Origin,
    pub outcome: Outcome,
    pub old: CompactString,
    pub new: CompactString,
    pub reasons: Reasons,
}

impl Comparison {
    pub fn new(
        surface: &Surface,
        origin: Origin,
        outcome: Outcome,
        old: CompactString,
        new: CompactString,
    ) -> Self {
        Self {
            surface: surface.name.clone(),
            answer: surface.answer,
            logic: RulesFingerprint { fingerprint: surface.fingerprint, version: None },
            origin,
            outcome,
            old,
            new,
            reasons: Reasons::default(),
        }
    }
}

/// A new answer without its reason. A recorded value is all word, and is hashed unless it is a short, plain one:
/// of values that agreed, readiness only needs to know that they were not all the same.
pub(crate) fn word_of(answer: Option<Answer>, new: &str) -> CompactString {
    const SHORT: usize = 12;
    let Some(answer) = answer else {
        return if new.len() <= SHORT { Key::new(new.into()).0 } else { hashed(new) };
    };
    match new.split_once(':').map_or(new, |(word, _)| word) {
        "true" if answer.takes_flags() => answer.words()[0].into(),
        "false" if answer.takes_flags() => answer.words()[1].into(),
        word => Key::new(word.into()).0,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RulesFingerprint {
    pub fingerprint: u64,
    /// The host's own name for its code, from a recorded comparison.
    pub version: Option<CompactString>,
}

impl RulesFingerprint {
    /// Whether the stored text has this fingerprint, in any version.
    pub fn is_stored_as(stored: &str, fingerprint: u64) -> bool {
        stored.starts_with(&Self { fingerprint, version: None }.to_string())
    }
}

/// The form that the log stores.
impl std::fmt::Display for RulesFingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = format!("{:016x} {}", self.fingerprint, self.version.as_deref().unwrap_or_default());
        f.write_str(text.trim_end())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Agreed,
    Diverged(Direction),
    /// The assessment says `unknown`.
    Undecided,
}

words! {
    /// What switching would do, the most urgent first.
    pub(crate) enum Direction {
        Looser = "looser",
        Stricter = "stricter",
        Changed = "changed",
        Error = "error",
    }
}

impl Direction {
    /// For a divergence in which neither side failed.
    pub fn of(answer: Option<Answer>, new_word: &str) -> Self {
        match answer.filter(|answer| answer.words().contains(&new_word)).and_then(Answer::permitting) {
            Some(permitting) if permitting == new_word => Self::Looser,
            Some(_) => Self::Stricter,
            None => Self::Changed,
        }
    }
}

words! {
    /// Where the old answer came from.
    pub(crate) enum Origin {
        /// The binding's `legacy` map.
        Legacy = "legacy",
        Command = "command",
        GitHub = "github",
        Stock = "stock",
        /// `record` or `Shadow`: the host made both answers.
        Record = "record",
        /// An audit, the pre-push hook or a supervised run.
        Repository = "repository",
    }
}

/// A set of one answer's reason codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reasons(u32);

impl Reasons {
    /// Every code that the answer can give for a refusal, in the order of its table.
    pub fn all(answer: Option<Answer>) -> &'static [&'static str] {
        match answer {
            Some(Answer::Gate) => &Missing::WORDS[..Missing::DraftUnknown as usize],
            Some(Answer::Boundary) => Cause::WORDS,
            _ => &[],
        }
    }

    fn from_places(places: impl Iterator<Item = u32>) -> Self {
        Self(places.fold(0, |set, place| set | 1 << place))
    }

    pub fn codes(self, answer: Option<Answer>) -> impl Iterator<Item = &'static str> {
        self.numbered(answer).map(|(_, code)| code)
    }

    /// Each code with its place in [`Self::all`].
    pub fn numbered(self, answer: Option<Answer>) -> impl Iterator<Item = (usize, &'static str)> {
        let all = if self.0 == 0 { &[] } else { Self::all(answer) };
        all.iter().copied().enumerate().filter(move |(place, _)| self.0 >> place & 1 == 1)
    }
}
