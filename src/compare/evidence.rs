//! What comparisons add up to. The log stores these, and readiness reads them.
//!
//! Each merges by sums, minimums and maximums, so the order of writes, and how they are split over
//! batches or logs, changes nothing.

use compact_str::CompactString;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Direction, Origin, Outcome};
use crate::de::words::words;
use crate::model::time::{HOUR, MINUTE, Time};

/// Without it, a host that puts ids in its surfaces' names would grow the log for ever.
pub(crate) const MAX_SURFACES: usize = 1000;

/// The `old` and `new` of the class that takes all of a surface's classes past its cap.
pub(crate) const OVERFLOW: &str = "(overflow)";

/// How often something was seen, and between which times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Seen {
    pub count: u64,
    pub first_seen: Time,
    pub last_seen: Time,
}

impl Seen {
    pub fn once(at: Time) -> Self {
        Self { count: 1, first_seen: at, last_seen: at }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.first_seen = self.first_seen.min(other.first_seen);
        self.last_seen = self.last_seen.max(other.last_seen);
    }
}

/// One distinct disagreement.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Divergence {
    pub binding: CompactString,
    #[serde(flatten)]
    pub class: ClassKey,
    pub direction: Direction,
    pub origin: Origin,
    #[serde(flatten)]
    pub seen: Seen,
    /// As of its last sighting. Queries that do not need it leave it out.
    pub inputs: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct ClassKey {
    pub surface: CompactString,
    pub old: CompactString,
    pub new: CompactString,
}

impl ClassKey {
    pub fn overflow(surface: &str) -> Self {
        Self { surface: surface.into(), old: OVERFLOW.into(), new: OVERFLOW.into() }
    }

    pub fn is_overflow(&self) -> bool {
        self.old == OVERFLOW && self.new == OVERFLOW
    }
}

/// When one binding last had each kind of outcome on one surface.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LastOutcomes {
    pub agreed: Option<Time>,
    pub diverged: Option<Time>,
    /// Undecided, or an error: either way the two answers were not set side by side.
    pub unseen: Option<Time>,
}

impl LastOutcomes {
    pub fn of(outcome: Outcome, at: Time) -> Self {
        match outcome {
            Outcome::Agreed => Self { agreed: Some(at), ..Self::default() },
            Outcome::Undecided | Outcome::Diverged(Direction::Error) => {
                Self { unseen: Some(at), ..Self::default() }
            }
            Outcome::Diverged(_) => Self { diverged: Some(at), ..Self::default() },
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.agreed = self.agreed.max(other.agreed);
        self.diverged = self.diverged.max(other.diverged);
        self.unseen = self.unseen.max(other.unseen);
    }
}

/// One surface's outcomes in one hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tally {
    pub agreed: u64,
    pub diverged: u64,
    pub undecided: u64,
    pub first_seen: Time,
    pub first_agreed: Option<Time>,
    pub last_agreed: Option<Time>,
    /// Bit n is set if there was an agreement in minute n, so that gaps under an hour show.
    pub minutes: u64,
}

impl Tally {
    pub fn of(outcome: Outcome, at: Time) -> Self {
        let agreed = (outcome == Outcome::Agreed).then_some(at);
        let minute = at.micros().rem_euclid(HOUR.as_micros() as i64) / MINUTE.as_micros() as i64;
        Self {
            agreed: agreed.is_some().into(),
            diverged: matches!(outcome, Outcome::Diverged(_)).into(),
            undecided: (outcome == Outcome::Undecided).into(),
            first_seen: at,
            first_agreed: agreed,
            last_agreed: agreed,
            minutes: u64::from(agreed.is_some()) << minute,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.agreed += other.agreed;
        self.diverged += other.diverged;
        self.undecided += other.undecided;
        self.first_seen = self.first_seen.min(other.first_seen);
        self.first_agreed = self.first_agreed.into_iter().chain(other.first_agreed).min();
        self.last_agreed = self.last_agreed.max(other.last_agreed);
        self.minutes |= other.minutes;
    }

    pub fn total(&self) -> u64 {
        self.agreed + self.diverged + self.undecided
    }
}

words! {
    /// The kinds of thing whose last sighting on a surface is kept.
    pub(crate) enum Sighted {
        Logic = "logic",
        Origin = "origin",
        /// A word of the new answer, in an agreement.
        Answer = "answer",
        /// A reason code, in an agreement.
        Reason = "reason",
    }
}

words! {
    /// How evidence was lost.
    pub(crate) enum Loss {
        /// A binding was rejected, or its tick could not be stored.
        Reconcile = "reconcile",
        /// A recorded comparison was rejected or dropped.
        Record = "record",
        /// A binding whose last outcome was unseen left the log.
        Forgotten = "forgotten",
    }
}
