//! Merging sums into the tables.

use rusqlite::Result;

use super::steps::Step;
use super::{Append, SurfaceIds};
use crate::compare::evidence::{Loss, earliest};
use crate::compare::sightings::Sequel;
use crate::store::batch::Rejected;
use crate::store::bindings::BindingRow;
use crate::store::divergences::Target;
use crate::store::sums::Sums;
use crate::store::surfaces;

impl Append<'_> {
    /// `rows` has the rows of the first bindings, as far as they were already read.
    pub(super) fn save_bindings(
        &mut self,
        sums: &Sums,
        ids: &mut SurfaceIds,
        rows: Vec<BindingRow<'_>>,
    ) -> Result<()> {
        if sums.bindings.is_empty() {
            return Ok(());
        }
        self.totals.first = earliest(self.totals.first, sums.earliest);
        self.totals.earliest = earliest(self.totals.earliest, sums.earliest);
        self.totals.latest = self.totals.latest.max(sums.latest);
        for room in [&mut self.bindings.space.room, &mut self.divergences.space.room] {
            room.are_all_of_one_time = self.totals.earliest == self.totals.latest;
        }
        for (name, surface) in &sums.surfaces[ids.len()..] {
            ids.push(surface.register(self.transaction, name)?);
        }
        let target = |binding: usize, home, surface: usize| {
            Some(Target {
                binding: sums.bindings.get_index(binding)?.0,
                home,
                surface: sums.surfaces.get_index(surface)?.0,
                surface_id: ids[surface]?,
            })
        };

        let mut rows = rows.into_iter();
        let (mut homes, mut disordered) = (Vec::with_capacity(sums.bindings.len()), Vec::new());
        let (mut steps, mut recorded) = (Vec::new(), Vec::new());
        for (place, (binding, delta)) in sums.bindings.iter().enumerate() {
            let mut row = rows.next().map_or_else(|| self.bindings.load(binding), Ok)?;
            let home = row.home(binding);
            if delta.last_seen.is_none() {
                homes.push(home);
                continue;
            }
            let may_have_divergences = self.bindings.may_have_divergences(&row);
            row.last_seen = row.last_seen.max(delta.last_seen);
            for cell in sums.cells_of(delta).filter(|cell| cell.outcomes.latest().is_some()) {
                let Some(target) = target(place, home, cell.surface) else { continue };
                let stored = row.marks.current(target.surface_id, self.horizon);
                let is_late = cell.first.is_some_and(|(at, _)| Some(at) < stored.decided_at());
                // An agreement in the future does not show that a divergence of the past has ended.
                let unanswered = stored.diverged.filter(|at| Some(*at) >= stored.agreed_at());
                let first = cell.first.filter(|(_, sequel)| *sequel == Sequel::Diverged).map(|(at, _)| at);
                let is_skewed = cell.outcomes.agreed_at() > Some(self.true_horizon)
                    && [unanswered, first, cell.outcomes.diverged]
                        .into_iter()
                        .flatten()
                        .any(|at| at <= self.true_horizon);
                if cell.is_disordered || is_skewed || (is_late && cell.outcomes.diverged.is_some()) {
                    disordered.push((place, cell.surface, Step::Doubt));
                } else if let Some((_, sequel)) = cell.first
                    && stored.diverged.is_some_and(|at| Some(at) >= stored.agreed_at())
                    && cell.outcomes.decided_at() >= stored.diverged
                {
                    steps.push((place, cell.surface, Step::Follow(sequel)));
                } else if may_have_divergences
                    && stored.diverged.is_none()
                    && cell.outcomes.diverged.is_some()
                {
                    // Any that it has are from before the log forgot the binding, and may have lasted until now.
                    steps.push((place, cell.surface, Step::Follow(Sequel::Diverged)));
                }
                stored.merge(cell.outcomes);
                recorded.extend(cell.agreement.as_ref().map(|agreement| (place, cell.surface, agreement)));
            }
            homes.push(self.bindings.save(binding, &row)?);
        }
        self.bindings.flush()?;

        let ticked = sums.agreements.iter().map(|(place, surface, agreement)| (*place, *surface, agreement));
        for (place, surface, agreement) in ticked.chain(recorded) {
            if let Some(target) = target(place, homes[place], surface) {
                self.sample.offer(target, agreement);
            }
        }

        steps.extend(
            sums.divergences().map(|(place, surface, sighted)| (place, surface, Step::Save(sighted))),
        );
        self.take_steps(&steps, &mut homes, target)?;
        self.take_steps(&disordered, &mut homes, target)
    }

    /// Saves all that is not by binding. The comparisons on a surface that the log has no room for are counted as lost.
    pub(super) fn save_surfaces(&mut self, sums: &Sums, ids: &SurfaceIds) -> Result<()> {
        for ((_, kind), lost) in &sums.losses {
            surfaces::lose(self.transaction, *kind, 0, lost.count, lost.last_seen)?;
        }
        for (surface, id) in sums.surfaces.values().zip(ids) {
            if let Some(id) = id {
                surface.save(self.transaction, *id)?;
                continue;
            }
            for tally in surface.tallies.values() {
                self.totals.refused += tally.total();
                let at = tally.last_agreed.unwrap_or(tally.first_seen);
                surfaces::lose(self.transaction, Loss::Record, 0, tally.total(), at)?;
            }
        }
        if let Some(earliest) = sums.earliest {
            let sql = "UPDATE log_state SET oldest_binding = ?1 WHERE oldest_binding IS NULL OR oldest_binding > ?1";
            self.transaction.prepare_cached(sql)?.execute([earliest])?;
        }
        Ok(())
    }

    /// A file that is loaded again counts for nothing, and nor do its bad lines.
    pub(super) fn count_rejected(&self, rejected: Rejected) -> Result<()> {
        let Some(at) = rejected.at else { return Ok(()) };
        let sql = "UPDATE log_state SET rejections = ?1 WHERE rejections IS NOT ?1";
        let repeated = self.transaction.execute(sql, [rejected.digest.cast_signed()])? == 0;
        if repeated && self.totals.observations > 0 && self.totals.counts.outdated == self.totals.observations
        {
            return Ok(());
        }
        surfaces::lose(self.transaction, Loss::Reconcile, 0, rejected.records, at)
    }
}
