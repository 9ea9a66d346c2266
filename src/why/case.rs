//! One stored comparison, as causes are looked for in it.

use std::cell::OnceCell;
use std::rc::Rc;

use compact_str::CompactString;

use crate::compare::evidence::ClassKey;
use crate::compare::sightings::{Part, Parts, Sightings};
use crate::compare::{Direction, Origin};
use crate::model::facts::Facts;
use crate::model::time::Time;
use crate::model::traits::{Conditions, Traits};

#[derive(Clone)]
pub(super) struct Case {
    /// Its place among all cases.
    pub id: usize,
    pub binding: CompactString,
    pub rank: i64,
    pub surface: CompactString,
    pub old: CompactString,
    pub new: CompactString,
    pub origin: Origin,
    /// When its facts held.
    pub at: Time,
    /// The first and the last time at which it may have been seen.
    pub span: (Time, Time),
    /// `None` for an agreement.
    pub diverged: Option<Diverged>,
    /// An agreement has the reasons of its new answer.
    pub parts: Parts,
    /// Those that held at every sighting.
    pub traits: Traits,
    pub stored: Option<Rc<Stored>>,
    /// How many comparisons it stands for, where they are sampled.
    pub weight: f64,
    /// The part of the ranks' range in which those like it are kept.
    pub share: f64,
}

#[derive(Clone)]
pub(super) struct Diverged {
    pub class: Rc<ClassKey>,
    pub direction: Direction,
    /// The parts that no ruling covers.
    pub open: Vec<Part>,
    /// `None` if it diverges only under an edited policy.
    pub sightings: Option<Rc<Sightings>>,
}

/// A binding's facts or a record's values, as JSON. Cases share it, so that it is parsed once at most.
pub(super) struct Stored {
    pub json: Box<str>,
    facts: OnceCell<Option<Box<Facts>>>,
}

impl Stored {
    pub fn new(json: &str) -> Self {
        Self { json: json.into(), facts: OnceCell::new() }
    }
}

impl Case {
    pub fn is_record(&self) -> bool {
        self.origin == Origin::Record
    }

    pub fn facts(&self) -> Option<&Facts> {
        let stored =
            self.stored.as_ref().filter(|_| !self.is_record() && self.origin != Origin::Repository)?;
        stored.facts.get_or_init(|| serde_json::from_str(&stored.json).ok()).as_deref()
    }

    pub fn values(&self) -> Option<serde_json::Value> {
        serde_json::from_str(&self.stored.as_ref()?.json).ok()
    }

    pub fn old_ran_again(&self) -> bool {
        self.values().is_some_and(|values| values["old_ran_again"] == true)
    }

    /// By rank, and then by what it holds, so that its place in the log counts for nothing.
    pub fn order(&self) -> impl Ord {
        let class = self.diverged.as_ref().map(|it| &it.class);
        let stored = self.stored.as_ref().map(|it| &it.json);
        let answers = (&self.surface, &self.old, &self.new, class);
        (self.rank, self.at, answers, self.span, self.traits.as_stored(), stored)
    }

    pub fn sightings(&self) -> Option<&Sightings> {
        self.diverged.as_ref()?.sightings.as_deref()
    }

    /// As a waiver would ask it.
    pub fn meets(&self, conditions: &Conditions) -> bool {
        match self.sightings() {
            Some(sightings) => sightings.always(conditions),
            None => conditions.hold(&self.traits) == Some(true),
        }
    }

    pub fn has_one_reason(&self) -> bool {
        self.is_record() || self.parts.iter().filter(|part| !part.is_missing_fact()).count() <= 1
    }
}

/// One case for each binding. Every list of cases is in the order of their ranks.
pub(super) fn distinct<'a>(cases: &[&'a Case]) -> impl Iterator<Item = &'a Case> {
    cases.chunk_by(|left, right| left.rank == right.rank).map(|same| same[0])
}

/// How many bindings these stand for.
pub(super) fn bindings(cases: &[&Case]) -> u64 {
    distinct(cases).map(|case| case.weight).sum::<f64>().round() as u64
}

pub(super) fn those<'a>(cases: &[&'a Case], is_wanted: impl Fn(&Case) -> bool) -> Vec<&'a Case> {
    cases.iter().copied().filter(|case| is_wanted(case)).collect()
}

/// A fair sample, since a rank is a hash.
pub(super) fn first<'list, 'a>(cases: &'list [&'a Case], limit: usize) -> &'list [&'a Case] {
    &cases[..cases.len().min(limit)]
}

/// An answer without its reason.
pub(super) fn word(answer: &str) -> &str {
    answer.split_once(':').map_or(answer, |(word, _)| word)
}
