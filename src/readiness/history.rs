//! What one or more logs hold about each surface, merged as if it had all been written to one.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use serde::Serialize;

use super::triage::{Ruling, Rulings, Status, WaiverState};
use crate::compare::evidence::{ClassKey, Loss, Seen, Sighted, Tally};
use crate::compare::{Direction, RulesFingerprint};
use crate::model::time::Time;
use crate::policy::Policy;
use crate::policy::answer::Answer;

#[derive(Default)]
pub(crate) struct History {
    pub classes: Classes,
    pub surfaces: BTreeMap<CompactString, SurfaceHistory>,
    /// Those that no one surface can be blamed for.
    pub losses: Vec<Lost>,
    /// Each log's name, and when it last compared anything.
    pub logs: Vec<(String, Option<Time>)>,
}

#[derive(Default)]
pub(crate) struct SurfaceHistory {
    pub answer: Option<Answer>,
    /// By hour.
    pub tallies: BTreeMap<Time, Tally>,
    pub sightings: BTreeMap<(Sighted, CompactString), Time>,
    pub losses: Vec<Lost>,
    /// The reader's policy sets other logic than that which ran last.
    pub superseded: bool,
}

impl History {
    /// Evidence for the logic that ran says nothing of an edit that has not run yet. A policy that leaves a
    /// surface as the defaults have it is not taken for such an edit: it may hold only the thresholds.
    pub fn judge_by(&mut self, policy: &Policy) {
        let defaults = Policy::default();
        for (name, surface) in &mut self.surfaces {
            let wanted = policy.recorded_surface(name).fingerprint;
            let newest = surface.sighted(Sighted::Logic).max_by_key(|(_, at)| *at);
            surface.superseded = wanted != defaults.recorded_surface(name).fingerprint
                && newest.is_some_and(|(logic, _)| !RulesFingerprint::is_stored_as(logic, wanted));
        }
    }
}

/// One hour's losses of one kind.
pub(crate) struct Lost {
    pub kind: Loss,
    pub count: u64,
    pub last_seen: Time,
}

impl SurfaceHistory {
    pub fn sighted(&self, kind: Sighted) -> impl Iterator<Item = (&CompactString, Time)> {
        self.sightings.iter().filter(move |((of, _), _)| *of == kind).map(|((_, value), at)| (value, *at))
    }
}

/// Classes and the rulings on them: all that triage needs.
#[derive(Default)]
pub(crate) struct Classes {
    pub all: BTreeMap<ClassKey, Class>,
    pub rulings: Rulings,
}

pub(crate) struct Class {
    pub direction: Direction,
    pub seen: Seen,
    /// Sightings by day. Only a whole [`History`] has these and the examples.
    pub days: BTreeMap<Time, u64>,
    /// The first few bindings, by id, that still have a row.
    pub examples: BTreeSet<CompactString>,
}

impl Class {
    const EXAMPLES: usize = 3;

    pub fn add_example(&mut self, binding: &str) {
        if self.examples.len() < Self::EXAMPLES
            || self.examples.last().is_some_and(|last| binding < last.as_str())
        {
            self.examples.insert(binding.into());
        }
        if self.examples.len() > Self::EXAMPLES {
            self.examples.pop_last();
        }
    }
}

/// A waiver as it is listed.
#[derive(Serialize)]
pub(crate) struct Waiver<'a> {
    #[serde(flatten)]
    pub ruling: &'a Ruling,
    pub state: WaiverState,
    /// The sightings of the classes that it matches.
    pub hits: u64,
}

impl Classes {
    pub fn add(&mut self, key: ClassKey, direction: Direction, seen: Seen) -> &mut Class {
        let merge = |class: &mut Class| {
            class.seen.merge(seen);
            class.direction = class.direction.min(direction);
        };
        let fresh = Class { direction, seen, days: BTreeMap::new(), examples: BTreeSet::new() };
        self.all.entry(key).and_modify(merge).or_insert(fresh)
    }

    pub fn of_surface<'a>(&'a self, surface: &'a str) -> impl Iterator<Item = (&'a ClassKey, &'a Class)> {
        let first = ClassKey { surface: surface.into(), old: "".into(), new: "".into() };
        self.all.range(first..).take_while(move |(key, _)| key.surface == surface)
    }

    /// The class that a row was counted in: its own, or the overflow class.
    pub fn containing(&self, row: &ClassKey) -> Option<(&ClassKey, &Class)> {
        self.all.get_key_value(row).or_else(|| self.all.get_key_value(&ClassKey::overflow(&row.surface)))
    }

    /// The status of a row's class.
    pub fn status(&self, row: &ClassKey, now: Time) -> Status {
        self.containing(row).map_or(Status::Open, |(key, class)| self.rulings.status(key, class.seen, now))
    }

    pub fn listed<'a>(&self, ruling: &'a Ruling, now: Time) -> Waiver<'a> {
        let matched = self.all.iter().filter(|(key, _)| ruling.selector.covers(key));
        Waiver { ruling, state: ruling.state(now), hits: matched.map(|(_, class)| class.seen.count).sum() }
    }
}
