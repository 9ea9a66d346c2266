//! Adding up observations whose effect depends on what the log holds.

use rusqlite::Result;

use super::Append;
use crate::compare::sample::rank;
use crate::compare::{Comparison, Outcome};
use crate::store::bindings::BindingRow;
use crate::store::observations::{Observations, Source};
use crate::store::sums::{Shared, Sums};

impl Append<'_> {
    /// Adds up the observations that are not outdated. Returns their bindings' rows, in the same order.
    pub(super) fn add_up<'b>(
        &mut self,
        observations: &'b Observations,
        sums: &mut Sums,
    ) -> Result<Vec<BindingRow<'b>>> {
        let mut rows = Vec::with_capacity(observations.len());
        let counts = &mut self.totals.counts;
        let (mut shared, answers) = (Shared::all_of(observations), self.unanswered.places(observations));
        let highest_ranks: Vec<_> = observations.comparisons().map(|(_, rank)| rank).collect();
        for seen in observations.entries() {
            let compared = observations.compared(seen);
            let place = sums.binding(&seen.binding);
            if place == rows.len() {
                rows.push(self.bindings.load(&seen.binding)?);
            }
            let row: &mut BindingRow<'b> = &mut rows[place];
            self.totals.latest = self.totals.latest.max(Some(seen.at));
            match &seen.source {
                Source::Tick(summary) => {
                    let stored = row.observed_at.filter(|stored| *stored <= self.horizon);
                    if summary.dating.is_outdated(seen.at, stored) {
                        counts.outdated += 1;
                        let comparisons = compared.map(|place| shared[place].comparison);
                        sums.add_outdated(place, seen, comparisons, stored == Some(seen.at));
                        continue;
                    }
                    if stored < Some(seen.at) {
                        self.bindings.assess(row, seen.at, summary, &observations.packed)?;
                    }
                    counts.skipped += u64::from(summary.skipped);
                    let answered = compared.clone().map(|place| answers[place]);
                    for comparison in self.unanswered.of(summary.states.judgeable, answered) {
                        counts.add(comparison.outcome);
                        sums.count_stand_in(place, seen.at, comparison);
                    }
                }
                Source::Repository(boundary) => row.audit(seen.at, boundary),
            }
            sums.touch(place, seen.at);
            let rank = seen.evidence.as_ref().map(|_| rank(&seen.binding));
            for compared in compared {
                let shared = &mut shared[compared];
                let Comparison { outcome, .. } = shared.comparison;
                counts.add(*outcome);
                let surface = sums.count(place, seen.at, shared, seen.evidence.as_ref());
                if *outcome == Outcome::Agreed && rank.is_some_and(|rank| rank <= highest_ranks[compared]) {
                    let agreement = sums.agreement(seen, shared);
                    sums.agreements.push((place, surface, agreement));
                }
            }
        }
        shared.iter_mut().for_each(|shared| sums.tally(shared));
        Ok(rows)
    }
}
