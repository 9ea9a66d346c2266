//! Comparisons added up in memory, so that a transaction writes each row once however often it was seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::IndexMap;
use smallvec::{SmallVec, smallvec};

use super::agreements::{Agreement, Kind, Kinds};
use super::observations::{Entry, Evidence, Observations, Source};
use super::surfaces::SurfaceDelta;
use crate::compare::evidence::{LastOutcomes, Loss, Seen, answer_id, earliest};
use crate::compare::sightings::{Part, Sequel, Sightings};
use crate::compare::timing::Side;
use crate::compare::{Comparison, Direction, Origin, Outcome, group_of};
use crate::model::time::{DAY, HOUR, Time};
use crate::model::traits::Traits;

/// A binding's entry, with its share of the room that growing lists leave empty and of what saving it takes.
const BINDING_BYTES: usize = 384;

pub(super) type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// Bindings and surfaces are known by their places in it.
#[derive(Default)]
pub(super) struct Sums {
    pub bindings: Map<CompactString, BindingDelta>,
    pub surfaces: Map<CompactString, SurfaceDelta>,
    cells: Vec<Cell>,
    pub rows: Map<RowKey, RowDelta>,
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

/// One binding on one surface.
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

#[derive(PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    pub binding: usize,
    pub surface: usize,
    pub old: CompactString,
    pub new: CompactString,
    /// Of outdated observations, which raise no count.
    pub is_outdated: bool,
}

pub(super) struct RowDelta {
    pub direction: Direction,
    pub origin: Origin,
    /// The writer sets `reported_at` and `write`.
    pub sightings: Sightings,
    pub days: SmallVec<[(Time, u64); 1]>,
    /// Of the last sighting.
    pub evidence: Arc<Evidence>,
    /// It was reported again as the binding's current state.
    pub is_repeated: bool,
}

/// A comparison that is counted for many bindings, with what need only be worked out once.
/// It is not in its surface's sums until it is given to [`Sums::tally`].
pub(super) struct Shared<'a> {
    pub comparison: &'a Comparison,
    surface: Option<usize>,
    old_answer: u16,
    kind: Option<Arc<Kind>>,
    /// How often it was counted at this time.
    untallied: Option<(Time, u64)>,
}

impl<'a> Shared<'a> {
    pub fn new(comparison: &'a Comparison) -> Self {
        let old_answer = match comparison.outcome {
            Outcome::Agreed => answer_id(&group_of(comparison.answer, comparison.agreed_old())),
            _ => 0,
        };
        Self { comparison, surface: None, old_answer, kind: None, untallied: None }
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
        self.agreements.clear();
    }

    pub fn cells_of(&self, binding: &BindingDelta) -> impl Iterator<Item = &Cell> {
        binding.cells.iter().map(|(_, place)| &self.cells[*place as usize])
    }

    fn find_cell(&self, binding: usize, surface: usize) -> Option<usize> {
        let cells = &self.bindings[binding].cells;
        cells.iter().find(|(own, _)| *own as usize == surface).map(|(_, place)| *place as usize)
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

    pub fn add_records(&mut self, records: &Observations) {
        // Each record's binding is somewhere else in memory. In short loops, the processor fetches many at once.
        let places: Vec<_> = records.entries().iter().map(|seen| self.binding(&seen.binding)).collect();
        let mut shared = Shared::all_of(records);
        for shared in &mut shared {
            shared.surface = Some(self.surface(shared.comparison));
        }
        for (seen, binding) in records.entries().iter().zip(&places) {
            let surface = records.compared(seen).next().and_then(|place| shared[place].surface);
            if let Some(cell) = surface.and_then(|surface| self.find_cell(*binding, surface)) {
                let cell = &self.cells[cell];
                std::hint::black_box((cell.surface, cell.outcomes.agreed, cell.agreement.is_some()));
            }
        }
        for (seen, binding) in records.entries().iter().zip(places) {
            self.touch(binding, seen.at);
            for place in records.compared(seen) {
                self.add_record(binding, seen, &mut shared[place]);
            }
        }
        shared.iter_mut().for_each(|shared| self.tally(shared));
    }

    fn add_record(&mut self, binding: usize, seen: &Entry, shared: &mut Shared<'_>) {
        let (surface, cell) = self.count(binding, seen.at, shared, seen.evidence.as_ref());
        if let Source::Record { old_ms, new_ms, noisy } = &seen.source {
            let timings = [(Side::Old, *old_ms), (Side::New, *new_ms)];
            self.bytes += self.surfaces[surface].add_details(seen.at, timings, noisy);
        }
        if shared.comparison.outcome == Outcome::Agreed {
            let agreement = self.agreement(seen, shared);
            let size =
                |agreement: &Agreement| agreement.evidence.as_ref().map_or(0, |evidence| evidence.bytes());
            self.bytes += size(&agreement);
            let replaced = self.cells[cell].agreement.replace(agreement);
            self.bytes -= replaced.as_ref().map_or(0, size);
        }
    }

    pub fn agreement(&mut self, seen: &Entry, shared: &mut Shared<'_>) -> Agreement {
        let kind = shared.kind.get_or_insert_with(|| self.kinds.of(shared.comparison)).clone();
        Agreement { at: seen.at, kind, evidence: seen.evidence.clone() }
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

    /// Returns the place of the surface, and of the cell.
    pub fn count(
        &mut self,
        binding: usize,
        at: Time,
        shared: &mut Shared<'_>,
        evidence: Option<&Arc<Evidence>>,
    ) -> (usize, usize) {
        let comparison = shared.comparison;
        let surface = *shared.surface.get_or_insert_with(|| self.surface(comparison));
        if shared.untallied.is_some_and(|(time, _)| time != at) {
            self.tally(shared);
        }
        shared.untallied.get_or_insert((at, 0)).1 += 1;
        let row = self.sight((binding, surface), at, comparison, evidence, false);

        let place = self.find_cell(binding, surface).unwrap_or_else(|| {
            self.bindings[binding].cells.push((surface as u32, self.cells.len() as u32));
            let outcomes = LastOutcomes::default();
            self.cells.push(Cell {
                surface,
                outcomes,
                first: None,
                is_disordered: false,
                pending: None,
                agreement: None,
            });
            self.cells.len() - 1
        });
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
        (surface, place)
    }

    /// `is_current` says that it has the very time of the binding's stored assessment.
    pub fn add_outdated<'a>(
        &mut self,
        binding: usize,
        seen: &Entry,
        comparisons: impl Iterator<Item = &'a Comparison>,
        is_current: bool,
    ) {
        for comparison in comparisons.filter(|it| matches!(it.outcome, Outcome::Diverged(_))) {
            let surface = self.surface(comparison);
            if let Some(row) =
                self.sight((binding, surface), seen.at, comparison, seen.evidence.as_ref(), true)
            {
                self.rows[row as usize].is_repeated |= is_current;
            }
        }
    }

    /// Notes the comparison if it diverged, and returns its row.
    #[inline]
    fn sight(
        &mut self,
        (binding, surface): (usize, usize),
        at: Time,
        comparison: &Comparison,
        evidence: Option<&Arc<Evidence>>,
        is_outdated: bool,
    ) -> Option<u32> {
        let Outcome::Diverged(direction) = comparison.outcome else { return None };
        let evidence = evidence.cloned().unwrap_or_else(|| {
            Arc::new(Evidence { traits: Traits::unknown().into(), ..Evidence::default() })
        });
        let parts = Part::all_of(comparison, evidence.class.as_ref());
        let key = RowKey {
            binding,
            surface,
            old: comparison.old.clone(),
            new: comparison.new.clone(),
            is_outdated,
        };
        let entry = self.rows.entry(key);
        let place = entry.index();
        let row = match entry {
            indexmap::map::Entry::Vacant(entry) => {
                self.bytes += size_of::<(RowKey, RowDelta)>()
                    + comparison.old.len()
                    + comparison.new.len()
                    + evidence.bytes();
                self.bytes += size_of_val(&parts[1..]);
                let traits = smallvec![evidence.traits.clone()];
                let sightings = Sightings {
                    seen: Seen::once(at),
                    reported_at: at,
                    write: 0,
                    sequel: Sequel::Agreed,
                    parts,
                    traits,
                };
                entry.insert(RowDelta {
                    direction,
                    origin: comparison.origin,
                    sightings,
                    days: SmallVec::new(),
                    evidence,
                    is_repeated: false,
                })
            }
            indexmap::map::Entry::Occupied(entry) => {
                let row = entry.into_mut();
                row.sightings.add_parts(&parts);
                row.sightings.add_traits(&evidence.traits);
                if at >= row.sightings.seen.last_seen {
                    self.bytes += evidence.bytes().saturating_sub(row.evidence.bytes());
                    row.evidence = evidence;
                    row.origin = comparison.origin;
                }
                row.sightings.seen.merge(Seen::once(at));
                row
            }
        };
        match row.days.last_mut() {
            Some((day, count)) if *day == at.floor(DAY) => *count += 1,
            _ => {
                self.bytes += size_of::<(Time, u64)>();
                row.days.push((at.floor(DAY), 1));
            }
        }
        Some(place as u32)
    }
}
