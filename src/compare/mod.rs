//! Setting an old answer beside a new one. Every source of comparisons builds the same [`Comparison`].

pub(crate) mod difference;
pub(crate) mod evidence;
pub(crate) mod recorded;
pub(crate) mod sample;
pub(crate) mod sightings;
pub(crate) mod stock;
pub(crate) mod surfaces;
pub(crate) mod timing;
pub(crate) mod value;

use compact_str::{CompactString, format_compact};

use self::difference::is_word;
use crate::assessment::boundary::Cause;
use crate::assessment::gate::Missing;
use crate::de::words::words;
use crate::model::text::{Key, hash};
use crate::policy::answer::Answer;
use crate::policy::surface::Surface;

/// One surface's old and new answer for one binding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Comparison {
    pub surface: CompactString,
    pub answer: Option<Answer>,
    pub logic: RulesFingerprint,
    pub origin: Origin,
    pub outcome: Outcome,
    pub old: CompactString,
    pub new: CompactString,
    pub reasons: Reasons,
    /// Only for an undecided one.
    pub lacks: Lack,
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
            lacks: Lack::NewAnswer,
        }
    }

    /// The old answer of an agreement. A record's is the same as its new one.
    pub fn agreed_old(&self) -> &CompactString {
        if self.origin == Origin::Record { &self.new } else { &self.old }
    }
}

/// An answer without its reason. A recorded value that is no short word becomes a few bits of its hash,
/// since readiness only needs to know that the values were not all the same.
pub(crate) fn word_of(answer: Option<Answer>, new: &str) -> CompactString {
    let Some(answer) = answer else {
        return if is_short_word(new) {
            new.into()
        } else {
            format_compact!("#{:04x}", hash(new.as_bytes()) as u16)
        };
    };
    match new.split_once(':').map_or(new, |(word, _)| word) {
        "true" if answer.takes_flags() => answer.words()[0].into(),
        "false" if answer.takes_flags() => answer.words()[1].into(),
        word => Key::new(word.into()).0,
    }
}

/// Values that agreed are in no row that a purge could remove, so fewer pass for a word than in a class.
fn is_short_word(text: &str) -> bool {
    text.len() <= 12 && is_word(text)
}

/// As [`word_of`], but all recorded values that are no short word are alike.
pub(crate) fn group_of(answer: Option<Answer>, text: &str) -> CompactString {
    if answer.is_some() || is_short_word(text) {
        word_of(answer, text)
    } else {
        CompactString::const_new("(value)")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    Agreed,
    Diverged(Direction),
    /// The two answers could not be set side by side.
    Undecided,
    /// The old check is not asked here, or it rightly had nothing to judge either.
    NotCompared,
}

words! {
    /// Why a comparison is undecided. The log stores a variant's place, so new ones go last.
    pub(crate) enum Lack {
        NewAnswer = "the new answer is unknown",
        OldAnswer = "the old check gave no answer",
        Stillness = "the old check's answer moved while the facts were read",
        Success = "one side failed",
    }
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
    /// For a divergence in which neither side failed, and the old word has no known meaning.
    pub fn of(answer: Option<Answer>, new_word: &str) -> Self {
        Self::from_meaning(answer, &[], new_word)
    }

    /// `agrees_with` are the new answers that the old one stands for.
    pub fn from_meaning(answer: Option<Answer>, agrees_with: &[&str], new_word: &str) -> Self {
        let words = answer.filter(|answer| answer.permits()).map_or(&[][..], Answer::words);
        let strictness = |word: &str| words.iter().position(|known| *known == word);
        let Some(new) = strictness(new_word) else { return Self::Changed };
        let old = agrees_with.iter().filter_map(|word| strictness(word)).max().unwrap_or(words.len() - 1);
        if new < old { Self::Looser } else { Self::Stricter }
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
        self.among(Self::all(answer))
    }

    /// As [`Self::codes`], with those that stand for a missing fact.
    pub fn codes_and_unknowns(self, answer: Option<Answer>) -> impl Iterator<Item = &'static str> {
        self.among(if answer == Some(Answer::Gate) { Missing::WORDS } else { Self::all(answer) })
    }

    fn among(self, all: &'static [&'static str]) -> impl Iterator<Item = &'static str> {
        let all = if self.0 == 0 { &[] } else { all };
        all.iter().enumerate().filter(move |(place, _)| self.0 >> place & 1 == 1).map(|(_, code)| *code)
    }
}
