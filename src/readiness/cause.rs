//! Causes, as reports give them. They are found in `why`.

use compact_str::CompactString;
use serde::{Serialize, Serializer};

use super::verdict::Share;
use crate::compare::Direction;
use crate::compare::difference::ValueChange;
use crate::compare::evidence::ClassKey;
use crate::de::words::words;
use crate::model::traits::Conditions;

/// Both lists go by surface, with the looser and then the larger groups first.
#[derive(Default, Serialize)]
pub(crate) struct CauseReport {
    pub causes: Vec<GroupCause>,
    pub unexplained: Vec<Unexplained>,
    /// Some edit helps, if only together with others.
    #[serde(skip)]
    pub has_edits: bool,
}

/// Some of a group: the open divergences that have two answers and one reason, or one differing pointer.
#[derive(Clone, Serialize)]
pub(crate) struct Portion {
    pub surface: CompactString,
    pub old: CompactString,
    pub new: CompactString,
    /// The pointer at which recorded values differ, if they are no short words.
    pub differs: Vec<CompactString>,
    pub change: Option<ValueChange>,
    pub direction: Direction,
    pub bindings: u64,
    /// The bindings of the whole group.
    pub of: u64,
    /// The group was sampled, so `bindings` is an estimate.
    pub estimated: bool,
    pub examples: Vec<CompactString>,
    /// The class under which readiness lists it.
    #[serde(skip)]
    pub class: ClassKey,
    /// The same for all portions of a group, and rising in the order of the report.
    #[serde(skip)]
    pub group: usize,
}

#[derive(Serialize)]
pub(crate) struct GroupCause {
    #[serde(flatten)]
    pub portion: Portion,
    pub basis: Basis,
    #[serde(flatten)]
    pub conditions: Conditions,
    /// How many have it too, of the bindings that it was set against.
    pub agreeing: Share,
    /// Otherwise it is a reason that the comparison itself gave.
    pub tested: bool,
    /// `None` if no waiver can cover it and nothing else.
    pub waiver: Option<WaiverCommand>,
    pub fix: Option<Fix>,
}

words! {
    /// What marks the bindings of a cause.
    pub(crate) enum Basis {
        Traits = "traits",
        /// No trait does, but one edit makes them agree.
        Fix = "fix",
        /// The old check never agrees with this new answer.
        Answer = "answer",
        /// The policy does not say what the old word means.
        Word = "word",
        /// Recorded values differ only in form, as in order or letter case.
        Form = "form",
        Rounding = "rounding",
        /// The pointer differs nearly always, and seems to hold random ids or times.
        Always = "always",
    }
}

/// It is written as a whole command, with a reason to fill in.
pub(crate) struct WaiverCommand {
    pub options: String,
}

impl std::fmt::Display for WaiverCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "assess waiver add {} --reason '...'", self.options)
    }
}

impl Serialize for WaiverCommand {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Fix {
    /// A table and a key's whole new value, a new entry, or a comment that says what to remove.
    pub toml: String,
    #[serde(flatten)]
    pub effect: Effect,
    pub looser: bool,
}

/// What an edit does to the stored comparisons of every surface.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Effect {
    pub fixed: u64,
    /// Divergences that lose a reason or a pointer, and keep another.
    pub partly_fixed: u64,
    pub broken: u64,
    /// Comparisons whose new answer becomes unknown.
    pub undecided: u64,
    /// It was tried on only a sample of them.
    pub sampled: bool,
}

#[derive(Serialize)]
pub(crate) struct Unexplained {
    #[serde(flatten)]
    pub portion: Portion,
    pub because: Obstacle,
    /// How many of them agreed at their next observation, each time.
    pub brief: u64,
    /// An example, for the obstacles `Always`, `Steady` and `SamePair`.
    pub pair: Option<ValuePair>,
}

/// Two recorded values as JSON, cut if they are long. A side that lacks the key or the item is `None`.
#[derive(Serialize)]
pub(crate) struct ValuePair {
    pub old: Option<CompactString>,
    pub new: Option<CompactString>,
}

words! {
    /// Why some divergences have no cause.
    pub(crate) enum Obstacle {
        NoTrait = "no_trait",
        TooFew = "too_few",
        NoneAgreed = "none_agreed",
        /// The pointer differs nearly always, and nothing shows that to be noise.
        Always = "always",
        /// It differs nearly always, and a second run of the old code showed that it is no noise.
        Steady = "steady",
        /// They all have one old and one new value.
        SamePair = "same_pair",
        /// They agree under the policy that was given.
        AlreadyFixed = "already_fixed",
        Pruned = "pruned",
        Overflow = "overflow",
    }
}
