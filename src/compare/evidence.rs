//! What comparisons add up to. The log stores these, and readiness reads them.
//!
//! Each merges by sums, minimums and maximums, so it does not matter how they are split over batches or logs.

use compact_str::CompactString;
use serde::Serialize;

use super::difference::Difference;
use super::{Direction, Lack, Outcome};
use crate::de::words::words;
use crate::model::time::{DAY, HOUR, MINUTE, Time};

/// Without it, a host that puts ids in its surfaces' names would grow the log for ever.
pub(crate) const MAX_SURFACES: usize = 1000;

/// How long hourly tallies are kept, and so the longest clean run that can be shown.
pub(crate) const LONGEST_RUN: std::time::Duration = DAY.saturating_mul(400);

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

/// A kind of divergence. For recorded values that are no short words, `old` and `new` are their kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct ClassKey {
    pub surface: CompactString,
    pub old: CompactString,
    pub new: CompactString,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differs: Vec<Difference>,
}

impl ClassKey {
    pub fn is_overflow(&self) -> bool {
        self.old == OVERFLOW && self.new == OVERFLOW
    }

    /// Such as "(object): value at /price".
    pub fn new_with_differences(&self) -> String {
        let how = self.how_it_differs();
        format!("{}{}{how}", self.new, if how.is_empty() { "" } else { ": " })
    }

    /// Such as "value at /price, added at /tax". Empty where the two words say it all.
    pub fn how_it_differs(&self) -> String {
        let place = |Difference { pointer, change }: &Difference| match pointer.as_str() {
            "" => change.to_string(),
            pointer => format!("{change} at {pointer}"),
        };
        let places = self.differs.iter().filter(|_| self.old.starts_with('(') || self.new.starts_with('('));
        places.map(place).collect::<Vec<_>>().join(", ")
    }
}

/// When one binding last had each kind of outcome on one surface.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LastOutcomes {
    /// With the [`answer_id`] of the old answer.
    pub agreed: Option<(Time, u16)>,
    pub diverged: Option<Time>,
    /// An error is undecided too, since only one side answered.
    pub undecided: Option<(Time, Lack)>,
    pub first_undecided: Option<Time>,
}

/// Tells a surface's old answers apart in two bytes.
pub(crate) fn answer_id(group: &str) -> u16 {
    crate::model::text::hash(group.as_bytes()) as u16
}

impl LastOutcomes {
    pub fn of(outcome: Outcome, at: Time, old_answer: u16, lacks: Lack) -> Self {
        let undecided =
            |lacks| Self { undecided: Some((at, lacks)), first_undecided: Some(at), ..Self::default() };
        match outcome {
            Outcome::Agreed => Self { agreed: Some((at, old_answer)), ..Self::default() },
            Outcome::Undecided => undecided(lacks),
            Outcome::Diverged(Direction::Error) => Self { diverged: Some(at), ..undecided(Lack::Success) },
            Outcome::Diverged(_) => Self { diverged: Some(at), ..Self::default() },
            Outcome::NotCompared => Self::default(),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.agreed = self.agreed.max(other.agreed);
        self.diverged = self.diverged.max(other.diverged);
        self.undecided = self.undecided.max(other.undecided);
        self.first_undecided = earliest(self.first_undecided, other.first_undecided);
    }

    pub fn agreed_at(&self) -> Option<Time> {
        self.agreed.map(|(at, _)| at)
    }

    /// When it last agreed or diverged.
    pub fn decided_at(&self) -> Option<Time> {
        self.agreed_at().max(self.diverged)
    }

    pub fn latest(&self) -> Option<Time> {
        self.decided_at().max(self.undecided.map(|(at, _)| at))
    }

    /// When and why, if its last outcome was undecided.
    pub fn still_undecided(&self) -> Option<(Time, Lack)> {
        self.undecided.filter(|(at, _)| Some(*at) >= self.decided_at())
    }
}

pub(crate) fn earliest(left: Option<Time>, right: Option<Time>) -> Option<Time> {
    left.into_iter().chain(right).min()
}

/// One surface's outcomes in one hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tally {
    pub agreed: u64,
    pub diverged: u64,
    pub undecided: u64,
    pub not_compared: u64,
    pub first_seen: Time,
    pub first_agreed: Option<Time>,
    pub last_agreed: Option<Time>,
    /// Bit n is set if there was an agreement in minute n, so that gaps under an hour show.
    pub minutes: u64,
}

impl Tally {
    pub fn of(outcome: Outcome, at: Time, count: u64) -> Self {
        let count_if = |applies: bool| if applies { count } else { 0 };
        let agreed = (outcome == Outcome::Agreed).then_some(at);
        let minute = at.micros().rem_euclid(HOUR.as_micros() as i64) / MINUTE.as_micros() as i64;
        Self {
            agreed: count_if(agreed.is_some()),
            diverged: count_if(matches!(outcome, Outcome::Diverged(_))),
            undecided: count_if(outcome == Outcome::Undecided),
            not_compared: count_if(outcome == Outcome::NotCompared),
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
        self.not_compared += other.not_compared;
        self.first_seen = self.first_seen.min(other.first_seen);
        self.first_agreed = earliest(self.first_agreed, other.first_agreed);
        self.last_agreed = self.last_agreed.max(other.last_agreed);
        self.minutes |= other.minutes;
    }

    pub fn total(&self) -> u64 {
        self.agreed + self.diverged + self.undecided
    }
}

words! {
    /// The kinds of thing whose count and first and last sighting on a surface are kept for each day.
    pub(crate) enum Sighted {
        Logic = "logic",
        Origin = "origin",
        /// A word of the new answer, in an agreement.
        Answer = "answer",
        /// A reason code, in an agreement.
        Reason = "reason",
        /// A word of the old answer, in an agreement.
        OldAnswer = "old",
        /// A word of the old answer, beside a new answer that was unknown.
        Undecided = "undecided",
        /// A pointer at which the old code differed from itself.
        Noise = "noise",
    }
}

words! {
    /// How evidence was lost.
    pub(crate) enum Loss {
        /// A binding was rejected, or its tick could not be stored.
        Reconcile = "reconcile",
        /// A recorded comparison was rejected or dropped.
        Record = "record",
        /// The verdict on an audit, a push, a run or an agent's event could not be stored.
        Repository = "repository",
        /// A binding whose last outcome was undecided left the log.
        Forgotten = "forgotten",
    }
}
