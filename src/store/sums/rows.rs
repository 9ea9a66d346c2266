//! The sightings of each divergence.

use std::sync::Arc;

use compact_str::CompactString;
use smallvec::{SmallVec, smallvec};

use super::{Shared, Sums};
use crate::compare::evidence::Seen;
use crate::compare::sightings::{Part, Sequel, Sightings};
use crate::compare::{Comparison, Direction, Origin, Outcome};
use crate::model::time::{DAY, Time};
use crate::model::traits::Traits;
use crate::store::observations::{Entry, Evidence};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    binding: u32,
    surface: u32,
    answers: u32,
    is_outdated: bool,
}

/// The sightings of one divergence.
#[derive(Clone, Copy)]
pub(in crate::store) struct Sighted<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// They are of outdated observations, which raise no count.
    pub is_outdated: bool,
    pub delta: &'a RowDelta,
}

pub(in crate::store) struct RowDelta {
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

impl Sums {
    /// Each with the places of its binding and surface.
    pub fn divergences(&self) -> impl Iterator<Item = (usize, usize, Sighted<'_>)> {
        self.rows.iter().map(|(key, delta)| {
            let [old, new] = &self.answers[key.answers as usize];
            let sighted = Sighted { old, new, is_outdated: key.is_outdated, delta };
            (key.binding as usize, key.surface as usize, sighted)
        })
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
    pub(super) fn sight(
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
