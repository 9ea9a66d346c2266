//! Comparisons added up in memory, so that a transaction writes each row once however often it was seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::batch::Observation;
use super::bindings::Stored;
use crate::compare::evidence::{LastOutcomes, Loss, Seen, Tally};
use crate::compare::{Comparison, Direction, Origin, Outcome, RulesFingerprint, word_of};
use crate::model::time::{DAY, HOUR, Time};
use crate::policy::answer::Answer;

/// How many of a surface's logics, answers and so on are kept. Readiness needs the latest two.
pub(super) const LATEST: usize = 16;

type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// Bindings and surfaces are known by their places in the batch.
#[derive(Default)]
pub(crate) struct Sums {
    pub(super) bindings: Map<CompactString, BindingDelta>,
    pub(super) surfaces: Map<CompactString, SurfaceDelta>,
    pub(super) rows: Map<RowKey, RowDelta>,
    /// Divergences of outdated observations. They raise no count.
    pub(super) late_rows: Map<RowKey, RowDelta>,
    pub(super) losses: BTreeMap<(Time, Loss), Seen>,
    pub(super) latest: Option<Time>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct BindingDelta {
    /// Its row before this batch, if that was already read.
    pub stored: Option<Stored>,
    /// `None` while nothing about it has counted.
    pub last_seen: Option<Time>,
    pub marks: SmallVec<[(usize, LastOutcomes); 4]>,
    /// The place of its latest assessment among the batch's observations.
    pub assessment: Option<usize>,
}

#[derive(Default)]
pub(super) struct SurfaceDelta {
    pub answer: Option<Answer>,
    pub tallies: BTreeMap<Time, Tally>,
    pub logics: Latest<RulesFingerprint>,
    pub origins: Latest<Origin>,
    pub answers: Latest<CompactString>,
    pub reasons: Latest<&'static str>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    pub binding: usize,
    pub surface: usize,
    pub old: CompactString,
    pub new: CompactString,
}

pub(super) struct RowDelta {
    pub direction: Direction,
    pub origin: Origin,
    pub seen: Seen,
    pub days: SmallVec<[(Time, u64); 1]>,
    pub inputs: Option<Arc<str>>,
}

/// The most recently seen few of something.
pub(super) struct Latest<T>(pub Vec<(T, Time)>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + PartialEq> Latest<T> {
    fn see(&mut self, value: &T, at: Time) {
        if self.0.len() == LATEST && self.0.iter().all(|(_, last)| *last >= at) {
            // Nothing can change, and this spares comparing a stream of distinct values with all the others.
        } else if let Some((_, last)) = self.0.iter_mut().find(|(known, _)| known == value) {
            *last = at.max(*last);
        } else if self.0.len() < LATEST {
            self.0.push((value.clone(), at));
        } else if let Some(oldest) =
            self.0.iter_mut().min_by_key(|(_, last)| *last).filter(|oldest| oldest.1 < at)
        {
            *oldest = (value.clone(), at);
        }
    }
}

impl Sums {
    pub fn lose(&mut self, kind: Loss, count: u64, at: Time) {
        if count > 0 {
            let lost = Seen { count, ..Seen::once(at) };
            self.losses.entry((at.floor(HOUR), kind)).and_modify(|seen| seen.merge(lost)).or_insert(lost);
        }
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn binding(&mut self, id: &str) -> usize {
        self.bindings.get_index_of(id).unwrap_or_else(|| {
            self.bytes += size_of::<(CompactString, BindingDelta)>() + id.len();
            self.bindings.insert_full(id.into(), BindingDelta::default()).0
        })
    }

    pub(super) fn surface(&mut self, comparison: &Comparison) -> usize {
        self.surfaces.get_index_of(comparison.surface.as_str()).unwrap_or_else(|| {
            self.bytes += 4096;
            let surface = SurfaceDelta { answer: comparison.answer, ..SurfaceDelta::default() };
            self.surfaces.insert_full(comparison.surface.clone(), surface).0
        })
    }

    pub(super) fn count(&mut self, binding: usize, seen: &Observation) {
        let delta = &mut self.bindings[binding];
        delta.last_seen = Some(seen.at).max(delta.last_seen);
        delta.marks.reserve_exact(seen.comparisons.len().saturating_sub(delta.marks.len()));
        self.latest = Some(seen.at).max(self.latest);
        for comparison in &seen.comparisons {
            self.count_comparison(binding, seen.at, comparison, seen.inputs.as_ref());
        }
    }

    fn count_comparison(
        &mut self,
        binding: usize,
        at: Time,
        comparison: &Comparison,
        inputs: Option<&Arc<str>>,
    ) {
        let (place, outcome) = (self.surface(comparison), comparison.outcome);
        let marks = &mut self.bindings[binding].marks;
        match marks.iter_mut().find(|(surface, _)| *surface == place) {
            Some((_, mark)) => mark.merge(LastOutcomes::of(outcome, at)),
            None => {
                self.bytes += size_of::<(usize, LastOutcomes)>();
                marks.push((place, LastOutcomes::of(outcome, at)));
            }
        }

        let (surface, tally) = (&mut self.surfaces[place], Tally::of(outcome, at));
        surface.tallies.entry(at.floor(HOUR)).and_modify(|sum| sum.merge(tally)).or_insert_with(|| {
            self.bytes += 2 * size_of::<Tally>();
            tally
        });
        surface.logics.see(&comparison.logic, at);
        surface.origins.see(&comparison.origin, at);
        if outcome == Outcome::Agreed {
            surface.answers.see(&word_of(comparison.answer, &comparison.new), at);
            for code in comparison.reasons.codes(comparison.answer) {
                surface.reasons.see(&code, at);
            }
        }
        self.bytes += sight(&mut self.rows, (binding, place), at, comparison, inputs);
    }

    pub(super) fn add_outdated(&mut self, binding: usize, seen: &Observation) {
        for comparison in seen.comparisons.iter().filter(|it| matches!(it.outcome, Outcome::Diverged(_))) {
            let place = self.surface(comparison);
            sight(&mut self.late_rows, (binding, place), seen.at, comparison, seen.inputs.as_ref());
        }
    }
}

/// Notes the comparison in `rows` if it diverged, and returns the bytes that this added.
fn sight(
    rows: &mut Map<RowKey, RowDelta>,
    (binding, surface): (usize, usize),
    at: Time,
    comparison: &Comparison,
    inputs: Option<&Arc<str>>,
) -> usize {
    let Outcome::Diverged(direction) = comparison.outcome else { return 0 };
    let size = |inputs: Option<&Arc<str>>| inputs.map_or(0, |json| json.len());
    let key = RowKey { binding, surface, old: comparison.old.clone(), new: comparison.new.clone() };
    let mut bytes = 0;
    let row = rows.entry(key).or_insert_with_key(|key| {
        bytes = size_of::<(RowKey, RowDelta)>() + key.old.len() + key.new.len();
        let seen = Seen { count: 0, ..Seen::once(at) };
        RowDelta { direction, origin: comparison.origin, seen, days: SmallVec::new(), inputs: None }
    });
    if at >= row.seen.last_seen {
        bytes += size(inputs).saturating_sub(size(row.inputs.as_ref()));
        row.inputs = inputs.cloned();
        row.origin = comparison.origin;
    }
    row.seen.merge(Seen::once(at));
    match row.days.last_mut() {
        Some((day, count)) if *day == at.floor(DAY) => *count += 1,
        _ => {
            bytes += size_of::<(Time, u64)>();
            row.days.push((at.floor(DAY), 1));
        }
    }
    bytes
}
