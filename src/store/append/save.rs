//! Merging sums into the tables.

use rusqlite::Result;

use super::{Append, SurfaceIds};
use crate::compare::evidence::{Loss, earliest};
use crate::compare::sightings::Sequel;
use crate::store::batch::Rejected;
use crate::store::bindings::BindingRow;
use crate::store::divergences::{NewDivergence, Target};
use crate::store::home::Home;
use crate::store::sums::{Sighted, Sums};
use crate::store::surfaces;

/// How many new divergences are described; the rest are only counted.
const DESCRIBED: usize = 50;

/// What is done to the divergences of a binding on a surface.
#[derive(Clone, Copy)]
enum Step<'a> {
    Follow(Sequel),
    Save(Sighted<'a>),
    Doubt,
}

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

    /// Each step has the places of its binding and surface. One binding's are taken in their order.
    fn take_steps<'b>(
        &mut self,
        steps: &[(usize, usize, Step<'_>)],
        homes: &mut [Home<'b>],
        target: impl Fn(usize, Home<'b>, usize) -> Option<Target<'b>>,
    ) -> Result<()> {
        // Bindings go in the order of the log's index, so that its pages are visited in turn.
        let mut order: Vec<_> =
            steps.iter().zip(0..).map(|(step, at)| (homes[step.0].id(), step.0, at)).collect();
        order.sort_unstable();
        // With outdated sightings a divergence can come twice, and must be found the second time.
        let may_repeat =
            steps.iter().any(|step| matches!(step.2, Step::Save(sighted) if sighted.is_outdated));
        for of_binding in order.chunk_by(|left, right| left.1 == right.1) {
            let home = &mut homes[of_binding[0].1];
            let with_rows = home.id().map_or(*home, Home::Row);
            self.divergences.open(*home)?;
            for (binding, surface, step) in of_binding.iter().map(|(.., at): &(_, _, usize)| steps[*at]) {
                let Some(target) = target(binding, *home, surface) else { continue };
                match step {
                    Step::Follow(sequel) => self.divergences.follow(target, sequel)?,
                    Step::Doubt => self.divergences.doubt_sequels(target)?,
                    Step::Save(sighted) => {
                        if self.save_divergence(target, sighted)? && may_repeat {
                            self.divergences.flush()?;
                            *home = with_rows;
                            self.divergences.open(*home)?;
                        }
                    }
                }
            }
            *home = with_rows;
        }
        self.divergences.flush()
    }

    /// Returns whether it is new.
    fn save_divergence(&mut self, target: Target<'_>, sighted: Sighted<'_>) -> Result<bool> {
        let is_new = self.divergences.save(target, sighted)?;
        if is_new {
            self.totals.new_divergences += 1;
            if self.totals.new.len() < DESCRIBED {
                self.totals.new.push(NewDivergence {
                    binding: target.binding.into(),
                    surface: target.surface.into(),
                    old: sighted.old.into(),
                    new: sighted.new.into(),
                    direction: sighted.delta.direction,
                });
            }
        }
        Ok(is_new)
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
