//! Comparisons added up in memory, so that a transaction writes each row once however often it was seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::agreements::{Agreement, Kinds};
use super::observations::{Entry, Evidence, Observations, Source};
use super::surfaces::SurfaceDelta;
use crate::compare::evidence::{LastOutcomes, Loss, Seen, answer_id, earliest};
use crate::compare::sightings::{Part, Sequel, Sightings};
use crate::compare::timing::Side;
use crate::compare::{Comparison, Direction, Origin, Outcome, group_of};
use crate::model::time::{DAY, HOUR, Time};
use crate::model::traits::Traits;

/// A binding with more surfaces than this would fill the cache with those that a record is not about.
const FETCHED_CELLS: usize = 8;
const WORTH_SORTING: usize = 4096;

pub(super) type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// Bindings and surfaces are known by their places in it.
#[derive(Default)]
pub(super) struct Sums {
    pub bindings: Map<CompactString, BindingDelta>,
    pub surfaces: Map<CompactString, SurfaceDelta>,
    pub rows: Map<RowKey, RowDelta>,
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
    pub surfaces: SmallVec<[Cell; 1]>,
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

impl Sums {
    pub fn lose(&mut self, kind: Loss, count: u64, at: Time) {
        if count > 0 {
            let lost = Seen { count, ..Seen::once(at) };
            self.losses.entry((at.floor(HOUR), kind)).and_modify(|seen| seen.merge(lost)).or_insert(lost);
        }
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes + self.kinds.bytes()
    }

    /// Leaves only the sums of the surfaces, once the rest is saved.
    pub fn clear_bindings(&mut self) {
        self.bindings.clear();
        self.rows.clear();
    }

    /// Many are sorted as the log's index is, so that its pages are visited in turn.
    pub fn rows_in_order(&self) -> Vec<(&RowKey, &RowDelta)> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        if rows.len() > WORTH_SORTING {
            rows.sort_by_cached_key(|(key, _)| self.bindings.keys()[key.binding].clone());
        }
        rows
    }

    pub fn binding(&mut self, id: &str) -> usize {
        self.bindings.get_index_of(id).unwrap_or_else(|| {
            self.bytes += size_of::<(CompactString, BindingDelta)>() + id.len();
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
        for cell in places.iter().flat_map(|place| self.bindings[*place].surfaces.iter().take(FETCHED_CELLS))
        {
            std::hint::black_box((cell.surface, cell.outcomes.agreed, cell.agreement.is_some()));
        }
        for (seen, binding) in records.entries().iter().zip(places) {
            self.touch(binding, seen.at);
            for comparison in records.comparisons_of(seen) {
                self.add_record(binding, seen, comparison);
            }
        }
    }

    fn add_record(&mut self, binding: usize, seen: &Entry, comparison: &Comparison) {
        let (surface, cell) = self.count(binding, seen.at, comparison, seen.evidence.as_ref());
        if let Source::Record { old_ms, new_ms, noisy } = &seen.source {
            let timings = [(Side::Old, *old_ms), (Side::New, *new_ms)];
            self.bytes += self.surfaces[surface].add_details(seen.at, timings, noisy);
        }
        if comparison.outcome == Outcome::Agreed {
            let agreement = self.kinds.agreement(seen.at, comparison, seen.evidence.clone());
            let size =
                |agreement: &Agreement| agreement.evidence.as_ref().map_or(0, |evidence| evidence.bytes());
            self.bytes += size(&agreement);
            let replaced = self.bindings[binding].surfaces[cell].agreement.replace(agreement);
            self.bytes -= replaced.as_ref().map_or(0, size);
        }
    }

    /// Returns the place of the surface, and of its cell in the binding.
    pub fn count(
        &mut self,
        binding: usize,
        at: Time,
        comparison: &Comparison,
        evidence: Option<&Arc<Evidence>>,
    ) -> (usize, usize) {
        let surface = self.surface(comparison);
        self.bytes += self.surfaces[surface].add(at, comparison);
        let row = self.sight((binding, surface), at, comparison, evidence, false);

        let cells = &mut self.bindings[binding].surfaces;
        let place = cells.iter().position(|cell| cell.surface == surface).unwrap_or_else(|| {
            self.bytes += size_of::<Cell>();
            let outcomes = LastOutcomes::default();
            cells.push(Cell {
                surface,
                outcomes,
                first: None,
                is_disordered: false,
                pending: None,
                agreement: None,
            });
            cells.len() - 1
        });
        let cell = &mut cells[place];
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
        let old_answer = match comparison.outcome {
            Outcome::Agreed => answer_id(&group_of(comparison.answer, comparison.agreed_old())),
            _ => 0,
        };
        cell.outcomes.merge(LastOutcomes::of(comparison.outcome, at, old_answer, comparison.lacks));
        (surface, place)
    }

    /// `is_current` says that it has the very time of the binding's stored assessment.
    pub fn add_outdated(
        &mut self,
        binding: usize,
        seen: &Entry,
        comparisons: &[Comparison],
        is_current: bool,
    ) {
        for comparison in comparisons.iter().filter(|it| matches!(it.outcome, Outcome::Diverged(_))) {
            let surface = self.surface(comparison);
            if let Some(row) =
                self.sight((binding, surface), seen.at, comparison, seen.evidence.as_ref(), true)
            {
                self.rows[row as usize].is_repeated |= is_current;
            }
        }
    }

    /// Notes the comparison if it diverged, and returns its row.
    fn sight(
        &mut self,
        (binding, surface): (usize, usize),
        at: Time,
        comparison: &Comparison,
        evidence: Option<&Arc<Evidence>>,
        is_outdated: bool,
    ) -> Option<u32> {
        let Outcome::Diverged(direction) = comparison.outcome else { return None };
        let evidence = evidence
            .cloned()
            .unwrap_or_else(|| Arc::new(Evidence { traits: Traits::unknown(), ..Evidence::default() }));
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
                self.bytes += evidence.traits.as_stored().len() + size_of_val(&parts[..]);
                let traits = vec![evidence.traits.clone()];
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
