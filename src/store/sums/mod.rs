//! Comparisons added up in memory, so that a transaction writes each row once however often it was seen.

mod calls;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::{IndexMap, IndexSet};
use smallvec::SmallVec;

use self::rows::RowKey;
pub(super) use self::rows::{RowDelta, Sighted};
use super::agreements::{Agreement, Kind, Kinds};
use super::observations::{Entry, Evidence, Observations};
use super::surfaces::SurfaceDelta;
use crate::compare::evidence::{LastOutcomes, Loss, Seen, answer_id, earliest};
use crate::compare::sightings::{Parts, Sequel};
use crate::compare::{Comparison, Outcome, group_of};
use crate::model::time::{HOUR, Time};

/// A binding's entry, with its share of the room that growing lists leave empty and of what saving it takes.
const BINDING_BYTES: usize = 384;

pub(super) type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// Bindings and surfaces are known by their places in it.
#[derive(Default)]
pub(super) struct Sums {
    pub bindings: Map<CompactString, BindingDelta>,
    pub surfaces: Map<CompactString, SurfaceDelta>,
    cells: Vec<Cell>,
    rows: Map<RowKey, RowDelta>,
    /// The old and new answers of the rows.
    answers: IndexSet<[CompactString; 2], foldhash::fast::RandomState>,
    /// A tick's that the sample may want, each with the places of its binding and surface.
    pub agreements: Vec<(usize, usize, Agreement)>,
    pub kinds: Kinds,
    pub losses: BTreeMap<(Time, Loss), Seen>,
    pub earliest: Option<Time>,
    pub latest: Option<Time>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct BindingDelta {
    /// `None` while nothing about it has counted.
    pub last_seen: Option<Time>,
    /// The place of each of its surfaces, and of its cell for that.
    cells: SmallVec<[(u32, u32); 4]>,
}

/// One binding on one surface. It takes two lines of the cache, and its first and last field fetch them.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Cell {
    pub surface: usize,
    pub outcomes: LastOutcomes,
    /// Its first agreement or divergence, which is the sequel to a stored sighting.
    pub first: Option<(Time, Sequel)>,
    /// A divergence came after a comparison with a later time.
    pub is_disordered: bool,
    /// The row of its last comparison, if that diverged.
    pending: Option<u32>,
    /// Its latest recorded one.
    pub agreement: Option<Agreement>,
}

/// A comparison that is counted for many bindings, with what need only be worked out once.
/// It is not in its surface's sums until it is given to [`Sums::tally`].
pub(super) struct Shared<'a> {
    pub comparison: &'a Comparison,
    surface: Option<usize>,
    old_answer: u16,
    kind: Option<Arc<Kind>>,
    /// Of a divergence: the place of its answers, and its parts.
    divergence: Option<(u32, Parts)>,
    /// How often it was counted at this time.
    untallied: Option<(Time, u64)>,
}

impl<'a> Shared<'a> {
    pub fn new(comparison: &'a Comparison) -> Self {
        let old_answer = match comparison.outcome {
            Outcome::Agreed => answer_id(&group_of(comparison.answer, comparison.agreed_old())),
            _ => 0,
        };
        Self { comparison, surface: None, old_answer, kind: None, divergence: None, untallied: None }
    }

    #[inline]
    fn kind(&mut self, kinds: &mut Kinds) -> &Arc<Kind> {
        self.kind.get_or_insert_with(|| kinds.of(self.comparison))
    }

    pub fn all_of(observations: &'a Observations) -> Vec<Self> {
        observations.comparisons().map(|(comparison, _)| Self::new(comparison)).collect()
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
        self.bytes + self.kinds.bytes() + self.bindings.len() * BINDING_BYTES + size_of_val(&self.cells[..])
    }

    /// Leaves only the sums of the surfaces, once the rest is saved.
    pub fn clear_bindings(&mut self) {
        self.bindings.clear();
        self.cells.clear();
        self.rows.clear();
        self.answers.clear();
        self.agreements.clear();
    }

    pub fn cells_of(&self, binding: &BindingDelta) -> impl Iterator<Item = &Cell> {
        binding.cells.iter().map(|(_, place)| &self.cells[*place as usize])
    }

    #[inline]
    fn cell(&mut self, binding: usize, surface: usize) -> usize {
        let cells = &mut self.bindings[binding].cells;
        // Where it is cannot be foreseen, so looking at all is faster than stopping there.
        let found = cells.iter().fold(u32::MAX, |found, (own, place)| {
            std::hint::select_unpredictable(*own as usize == surface, *place, found)
        });
        if found != u32::MAX {
            return found as usize;
        }
        cells.push((surface as u32, self.cells.len() as u32));
        self.cells.push(Cell { surface, ..Cell::default() });
        self.cells.len() - 1
    }

    pub fn binding(&mut self, id: &str) -> usize {
        self.bindings.get_index_of(id).unwrap_or_else(|| {
            self.bytes += id.len();
            self.bindings.insert_full(id.into(), BindingDelta::default()).0
        })
    }

    pub fn surface(&mut self, comparison: &Comparison) -> usize {
        self.surfaces.get_index_of(comparison.surface.as_str()).unwrap_or_else(|| {
            self.bytes += 4096;
            self.surfaces.insert_full(comparison.surface.clone(), SurfaceDelta::new(comparison.answer)).0
        })
    }

    pub fn touch(&mut self, binding: usize, at: Time) {
        let delta = &mut self.bindings[binding];
        delta.last_seen = Some(at).max(delta.last_seen);
        self.earliest = earliest(self.earliest, Some(at));
        self.latest = Some(at).max(self.latest);
    }

    pub fn agreement(&mut self, seen: &Entry, shared: &mut Shared<'_>) -> Agreement {
        Agreement { at: seen.at, kind: shared.kind(&mut self.kinds).clone(), evidence: seen.evidence.clone() }
    }

    pub fn tally(&mut self, shared: &mut Shared<'_>) {
        if let Some((surface, (at, count))) = shared.surface.zip(shared.untallied.take()) {
            self.bytes += self.surfaces[surface].add(at, shared.comparison, count);
        }
    }

    /// Counts an undecided comparison that stands in for a missing answer.
    pub fn count_stand_in(&mut self, binding: usize, at: Time, comparison: &Comparison) {
        let mut shared = Shared::new(comparison);
        self.count(binding, at, &mut shared, None);
        self.tally(&mut shared);
    }

    /// Returns the place of the surface.
    pub fn count(
        &mut self,
        binding: usize,
        at: Time,
        shared: &mut Shared<'_>,
        evidence: Option<&Arc<Evidence>>,
    ) -> usize {
        let surface = *shared.surface.get_or_insert_with(|| self.surface(shared.comparison));
        let cell = self.cell(binding, surface);
        self.count_in(cell, binding, at, shared, evidence)
    }

    #[inline]
    fn count_in(
        &mut self,
        place: usize,
        binding: usize,
        at: Time,
        shared: &mut Shared<'_>,
        evidence: Option<&Arc<Evidence>>,
    ) -> usize {
        let (comparison, surface) = (shared.comparison, self.cells[place].surface);
        shared.surface = Some(surface);
        if shared.untallied.is_some_and(|(time, _)| time != at) {
            self.tally(shared);
        }
        shared.untallied.get_or_insert((at, 0)).1 += 1;
        let row = match comparison.outcome {
            Outcome::Diverged(direction) => {
                Some(self.sight((binding, surface), at, (shared, direction), evidence, false))
            }
            _ => None,
        };

        let cell = &mut self.cells[place];
        if row.is_some() || comparison.outcome == Outcome::Agreed {
            let sequel = if row.is_some() { Sequel::Diverged } else { Sequel::Agreed };
            if Some(at) < cell.outcomes.decided_at() {
                cell.is_disordered |= row.is_some();
            } else {
                cell.first.get_or_insert((at, sequel));
                if let Some(previous) = std::mem::replace(&mut cell.pending, row) {
                    let known = &mut self.rows[previous as usize].sightings.sequel;
                    *known = if *known == Sequel::Diverged { *known } else { sequel };
                }
            }
            if let Some(row) = row {
                let known = &mut self.rows[row as usize].sightings.sequel;
                *known = Sequel::Pending.max(*known);
            }
        }
        cell.outcomes.merge(LastOutcomes::of(comparison.outcome, at, shared.old_answer, comparison.lacks));
        surface
    }
}
