//! Waivers and resolutions, and the status that they give a divergence.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::selector::{Selector, Subject};
use crate::compare::sightings::Sightings;
use crate::de::words::words;
use crate::model::text::same_name;
use crate::model::time::{CLOCK_SKEW, Time};

words! {
    /// The most urgent first.
    pub(crate) enum Status {
        /// Seen again after it was resolved.
        Regressed = "regressed",
        Open = "open",
        /// All of its reasons are waived, but for facts that are missing.
        Undecided = "undecided",
        /// The difference is intended.
        Waived = "waived",
        Resolved = "resolved",
    }
}

impl Status {
    pub fn is_open(self) -> bool {
        self <= Self::Open
    }
}

/// A waiver, or a resolution.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Ruling {
    pub id: i64,
    /// The log that holds it, in which its id is unique.
    pub log: String,
    #[serde(flatten)]
    pub selector: Selector,
    /// Only a waiver has one.
    pub reason: Option<String>,
    pub by: String,
    pub at: Time,
    pub until: Option<Time>,
    pub revoked_at: Option<Time>,
    /// Only a resolution has one.
    #[serde(skip)]
    pub reach: Reach,
}

/// How late a sighting from before a resolution may be stored, and still be covered by it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reach {
    /// The resolution's time, plus `max_silence`.
    pub reported_until: Option<Time>,
    /// The last write of each log that was read when it was made, by the log's identity.
    pub known: BTreeMap<String, u64>,
    /// The machine's clock at that moment, which `--now` does not change.
    pub clock: Option<Time>,
}

words! {
    pub(crate) enum WaiverState { Active = "active", Expired = "expired", Revoked = "revoked", }
}

impl Ruling {
    pub fn state(&self, now: Time) -> WaiverState {
        match (self.revoked_at, self.until) {
            (Some(_), _) => WaiverState::Revoked,
            (None, Some(until)) if until <= now => WaiverState::Expired,
            _ => WaiverState::Active,
        }
    }

    /// Whether this resolution came after all of these sightings, which are in the log with this identity.
    /// A sighting that it knew of and that is dated after `now` counts as before it.
    pub fn comes_after(&self, sightings: &Sightings, log: &str, now: Time) -> bool {
        let is_known = self.reach.known.get(log).is_some_and(|write| sightings.write <= *write);
        if sightings.seen.last_seen <= self.at {
            is_known || sightings.reported_at <= self.reach.reported_until.unwrap_or(self.at)
        } else {
            is_known && sightings.seen.last_seen > self.reach.clock.unwrap_or(now).min(now).plus(CLOCK_SKEW)
        }
    }
}

/// The waivers that cover each part of a divergence, in force or not. `Id` names a waiver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coverage<Id = usize>(Vec<PartCoverage<Id>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct PartCoverage<Id> {
    is_missing_fact: bool,
    waivers: SmallVec<[Id; 2]>,
}

impl<Id: Copy + Ord> Coverage<Id> {
    pub fn waivers(&self) -> impl Iterator<Item = Id> {
        self.0.iter().flat_map(|part| part.waivers.iter().copied())
    }

    /// One that has the better status of the two, whichever waivers are in force.
    pub fn or(self, other: Self) -> Self {
        if self.0.is_empty() || other.0.is_empty() {
            return if self.0.is_empty() { other } else { self };
        }
        let either = |left: &PartCoverage<Id>, right: &PartCoverage<Id>| {
            let waivers: BTreeSet<_> = left.waivers.iter().chain(&right.waivers).copied().collect();
            let is_missing_fact = left.is_missing_fact || right.is_missing_fact;
            PartCoverage { is_missing_fact, waivers: waivers.into_iter().collect() }
        };
        let pairs = self.0.iter().flat_map(|left| other.0.iter().map(move |right| either(left, right)));
        let pairs: BTreeSet<_> = pairs.collect();
        // The worst part decides, so one that can never be worse than another is left out.
        let is_needless = |part: &PartCoverage<Id>| {
            pairs.iter().any(|worse| {
                worse != part
                    && worse.is_missing_fact <= part.is_missing_fact
                    && worse.waivers.iter().all(|id| part.waivers.contains(id))
            })
        };
        Self(pairs.iter().filter(|part| !is_needless(part)).cloned().collect())
    }

    /// The same, with other names for the waivers.
    pub fn renamed<To: Ord>(&self, name: impl Fn(Id) -> Option<To>) -> Coverage<To> {
        let part = |part: &PartCoverage<Id>| PartCoverage {
            is_missing_fact: part.is_missing_fact,
            waivers: part.waivers.iter().filter_map(|id| name(*id)).collect(),
        };
        let mut parts: Vec<_> = self.0.iter().map(part).collect();
        parts.sort_unstable();
        parts.dedup();
        Coverage(parts)
    }
}

#[derive(Default)]
pub(crate) struct Rulings {
    pub waivers: Vec<Ruling>,
    pub resolutions: Vec<Ruling>,
}

impl Rulings {
    /// By the waivers' places in the list.
    pub fn coverage(&self, subject: Subject<'_>) -> Coverage {
        let waivers = self.waivers.iter().enumerate();
        let applying: SmallVec<[_; 4]> =
            waivers.filter(|(_, waiver)| waiver.selector.applies(subject)).collect();
        if applying.is_empty() {
            return Coverage::default();
        }
        let parts = subject.sightings.parts.iter();
        let parts = parts.flat_map(|part| subject.checks(part).into_iter().map(move |check| (part, check)));
        let parts = parts.map(|(part, check)| {
            let covering = applying.iter().filter(|(_, waiver)| waiver.selector.covers(subject, part, check));
            PartCoverage {
                is_missing_fact: part.is_missing_fact(),
                waivers: covering.map(|(place, _)| *place).collect(),
            }
        });
        Coverage(parts.collect())
    }

    /// `Waived`, `Undecided` or `Open`.
    pub fn status(&self, coverage: &Coverage, now: Time) -> Status {
        let of_part = |part: &PartCoverage<usize>| {
            if part.waivers.iter().any(|place| self.waivers[*place].state(now) == WaiverState::Active) {
                Status::Waived
            } else if part.is_missing_fact {
                Status::Undecided
            } else {
                Status::Open
            }
        };
        coverage.0.iter().map(of_part).min().unwrap_or(Status::Open)
    }

    pub fn last_resolve(&self, surface: &str) -> Option<Time> {
        let of_surface =
            self.resolutions.iter().filter(|ruling| same_name(&ruling.selector.surface, surface));
        of_surface.map(|ruling| ruling.at).max()
    }
}
