//! Comparisons added up in memory, so that a transaction writes each row once however often it was seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::{IndexMap, IndexSet};
use smallvec::{SmallVec, smallvec};

use super::agreements::{Agreement, Kind, Kinds};
use super::observations::{Entry, Evidence, Observations};
use super::records::{JudgedCalls, Judgement};
use super::surfaces::SurfaceDelta;
use crate::compare::evidence::{LastOutcomes, Loss, Seen, answer_id, earliest};
use crate::compare::sightings::{Part, Parts, Sequel, Sightings};
use crate::compare::{Comparison, Direction, Origin, Outcome, group_of};
use crate::model::time::{DAY, HOUR, Time};
use crate::model::traits::Traits;

/// A binding's entry, with its share of the room that growing lists leave empty and of what saving it takes.
const BINDING_BYTES: usize = 384;
const CALLS_AT_ONCE: usize = 64;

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

#[derive(PartialEq, Eq, Hash)]
struct RowKey {
    binding: u32,
    surface: u32,
    answers: u32,
    is_outdated: bool,
}

/// The sightings of one divergence.
#[derive(Clone, Copy)]
pub(super) struct Sighted<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// They are of outdated observations, which raise no count.
    pub is_outdated: bool,
    pub delta: &'a RowDelta,
}

pub(super) struct RowDelta {
    pub direction: Direction,
    pub origin: Origin,
    /// The writer sets `reported_at` and `write`.
    pub sightings: Sightings,
    pub days: SmallVec<[(Time, u64); 1]>,
    /// Of the last sighting.
    pub evidence: Arc<Evidence>,
    /// Of the largest that it has had.
    evidence_bytes: usize,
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

    /// Each with the places of its binding and surface.
    pub fn divergences(&self) -> impl Iterator<Item = (usize, usize, Sighted<'_>)> {
        self.rows.iter().map(|(key, delta)| {
            let [old, new] = &self.answers[key.answers as usize];
            let sighted = Sighted { old, new, is_outdated: key.is_outdated, delta };
            (key.binding as usize, key.surface as usize, sighted)
        })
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

    /// `now` is the time of those that gave none.
    pub fn add_calls(&mut self, JudgedCalls { calls, judgements }: &JudgedCalls, now: Time) {
        let surfaces: Vec<_> = judgements.iter().map(|judged| self.surface(&judged.comparison)).collect();
        let mut shared: Vec<_> = judgements.iter().map(|judged| Shared::new(&judged.comparison)).collect();
        // Each call's binding is somewhere else in memory. In short loops, the processor fetches many at once.
        for calls in calls.chunks(CALLS_AT_ONCE) {
            let mut places = [(0, 0); CALLS_AT_ONCE];
            for (call, (binding, _)) in calls.iter().zip(&mut places) {
                *binding = self.binding(&call.binding);
            }
            for (call, (binding, cell)) in calls.iter().zip(&mut places) {
                self.touch(*binding, call.at.unwrap_or(now));
                *cell = self.cell(*binding, surfaces[call.judgement as usize]);
            }
            for (_, cell) in &places[..calls.len()] {
                let cell = &self.cells[*cell];
                std::hint::black_box((cell.surface, cell.agreement.is_some()));
            }
            for (call, (binding, cell)) in calls.iter().zip(places) {
                let (at, place) = (call.at.unwrap_or(now), call.judgement as usize);
                let (Judgement { evidence, noisy, .. }, shared) = (&*judgements[place], &mut shared[place]);
                let surface = self.count_in(cell, binding, at, shared, evidence.as_ref());
                self.bytes += self.surfaces[surface].add_details(at, call.timings, noisy);
                if shared.comparison.outcome == Outcome::Agreed {
                    self.keep_agreement(cell, at, shared, evidence.as_ref());
                }
            }
        }
        shared.iter_mut().for_each(|shared| self.tally(shared));
    }

    #[inline]
    fn keep_agreement(
        &mut self,
        cell: usize,
        at: Time,
        shared: &mut Shared<'_>,
        evidence: Option<&Arc<Evidence>>,
    ) {
        let kind = shared.kind(&mut self.kinds);
        match &mut self.cells[cell].agreement {
            Some(known)
                if Arc::ptr_eq(&known.kind, kind) && known.evidence.is_none() && evidence.is_none() =>
            {
                known.at = at;
            }
            known => {
                let replaced =
                    known.replace(Agreement { at, kind: kind.clone(), evidence: evidence.cloned() });
                self.bytes += evidence.map_or(0, |evidence| evidence.bytes());
                self.bytes -= replaced.and_then(|it| it.evidence).map_or(0, |evidence| evidence.bytes());
            }
        }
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

    /// `is_current` says that it has the very time of the binding's stored assessment.
    pub fn add_outdated<'a>(
        &mut self,
        binding: usize,
        seen: &Entry,
        comparisons: impl Iterator<Item = &'a Comparison>,
        is_current: bool,
    ) {
        for comparison in comparisons {
            let Outcome::Diverged(direction) = comparison.outcome else { continue };
            let (surface, shared) = (self.surface(comparison), &mut Shared::new(comparison));
            let row =
                self.sight((binding, surface), seen.at, (shared, direction), seen.evidence.as_ref(), true);
            self.rows[row as usize].is_repeated |= is_current;
        }
    }

    /// Notes a comparison that diverged, and returns its row.
    fn sight(
        &mut self,
        (binding, surface): (usize, usize),
        at: Time,
        (shared, direction): (&mut Shared<'_>, Direction),
        evidence: Option<&Arc<Evidence>>,
        is_outdated: bool,
    ) -> u32 {
        let comparison = shared.comparison;
        let evidence = evidence.cloned().unwrap_or_else(|| {
            Arc::new(Evidence { traits: Traits::unknown().into(), ..Evidence::default() })
        });
        let (answers, parts) = shared.divergence.get_or_insert_with(|| {
            let (place, is_new) = self.answers.insert_full([comparison.old.clone(), comparison.new.clone()]);
            let size = size_of::<[CompactString; 3]>() + comparison.old.len() + comparison.new.len();
            self.bytes += if is_new { size } else { 0 };
            (place as u32, Part::all_of(comparison, evidence.class.as_ref()))
        });
        let key = RowKey { binding: binding as u32, surface: surface as u32, answers: *answers, is_outdated };
        let (entry, evidence_bytes) = (self.rows.entry(key), evidence.bytes());
        let place = entry.index();
        let row = match entry {
            indexmap::map::Entry::Vacant(entry) => {
                self.bytes += size_of::<(RowKey, RowDelta)>() + evidence_bytes + size_of_val(&parts[1..]);
                let traits = smallvec![evidence.traits.clone()];
                let sightings = Sightings {
                    seen: Seen::once(at),
                    reported_at: at,
                    write: 0,
                    sequel: Sequel::Agreed,
                    parts: parts.clone(),
                    traits,
                };
                entry.insert(RowDelta {
                    direction,
                    origin: comparison.origin,
                    sightings,
                    days: SmallVec::new(),
                    evidence,
                    evidence_bytes,
                    is_repeated: false,
                })
            }
            indexmap::map::Entry::Occupied(entry) => {
                let row = entry.into_mut();
                row.sightings.add_parts(parts);
                row.sightings.add_traits(&evidence.traits);
                if at >= row.sightings.seen.last_seen {
                    self.bytes += evidence_bytes.saturating_sub(row.evidence_bytes);
                    row.evidence_bytes = row.evidence_bytes.max(evidence_bytes);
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
        place as u32
    }
}
