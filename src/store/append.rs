//! The one way into the log.

use std::sync::Arc;

use rusqlite::{Result, Transaction};

use super::agreements::{Sample, SampleFilter};
use super::batch::{Batch, Rejected};
use super::bindings::{BindingRow, BindingsTable, KnownKeys};
use super::checkpoint::Checkpoint;
use super::divergences::{Divergences, NewDivergence, Target};
use super::facts::FactsTable;
use super::home::Home;
use super::observations::{Observations, Source};
use super::prune::{self, Pruned};
use super::sums::{RowDelta, RowKey, Shared, Sums};
use super::unanswered::Unanswered;
use super::{Log, open, surfaces};
use crate::clock::Clock;
use crate::compare::evidence::{Loss, earliest};
use crate::compare::sample::rank;
use crate::compare::sightings::Sequel;
use crate::compare::{Comparison, Outcome};
use crate::model::time::{CLOCK_SKEW, Time};
use crate::policy::Policy;

/// How many new divergences are described; the rest are only counted.
const DESCRIBED: usize = 50;
/// More divergences are sorted as the log's index is, so that its pages are visited in turn.
const WORTH_SORTING: usize = 4096;
/// Agreements whose evidence takes more are written without waiting for the end of the tick.
const MAX_SAMPLE_BYTES: usize = 24 << 20;

#[derive(Clone)]
pub(crate) struct AppendSettings {
    pub policy: Arc<Policy>,
    pub clock: Clock,
    pub sample: SampleFilter,
}

impl AppendSettings {
    pub fn new(policy: &Policy, clock: Clock) -> Self {
        Self { policy: Arc::new(policy.clone()), clock, sample: SampleFilter::default() }
    }
}

#[derive(Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Counts {
    pub outdated: u64,
    pub agreed: u64,
    pub diverged: u64,
    pub undecided: u64,
    /// Old answers that were not compared.
    pub skipped: u64,
}

impl Counts {
    pub fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Agreed => self.agreed += 1,
            Outcome::Diverged(_) => self.diverged += 1,
            Outcome::Undecided => self.undecided += 1,
            Outcome::NotCompared => self.skipped += 1,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.outdated += other.outdated;
        self.agreed += other.agreed;
        self.diverged += other.diverged;
        self.undecided += other.undecided;
        self.skipped += other.skipped;
    }
}

/// What a series of appends has done.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub observations: u64,
    /// Of the observations that are no records.
    pub counts: Counts,
    pub new_divergences: u64,
    /// The first few of them.
    pub new: Vec<NewDivergence>,
    /// Comparisons on surfaces past the limit. They were counted as lost.
    pub refused: u64,
    pub pruned: Pruned,
    /// The earliest of all the observations.
    first: Option<Time>,
    /// Of the observations since the last pruning. Age is measured from the latest.
    earliest: Option<Time>,
    latest: Option<Time>,
}

/// What a tick's appends hand on, until the one that prunes.
pub(super) struct Unfinished {
    write: u64,
    sample: Sample,
    known: KnownKeys,
    checkpoint: Option<Checkpoint>,
}

impl Log {
    /// Stores batches in one transaction, and adds what became of them to `totals`. It then prunes, if `prunes` says so.
    pub fn append(
        &mut self,
        first: &Batch,
        mut more: impl Iterator<Item = Batch>,
        prunes: impl FnOnce() -> bool,
        settings: &AppendSettings,
        totals: &mut Totals,
    ) -> anyhow::Result<()> {
        let mut after = totals.clone();
        let unfinished = self.unfinished.take();
        self.unfinished = self.write(|transaction, write| {
            let (sample, known, checkpoint) = match unfinished {
                Some(before) if before.write + 1 == write => (before.sample, before.known, before.checkpoint),
                Some(before) => (before.sample, KnownKeys::default(), before.checkpoint),
                None => (Sample::load(transaction, &settings.sample)?, KnownKeys::default(), None),
            };
            open::fit_cache(transaction)?;
            let now = settings.clock.now();
            let mut append = Append {
                transaction,
                horizon: now.plus(CLOCK_SKEW),
                true_horizon: Clock::default().now().plus(CLOCK_SKEW),
                bindings: BindingsTable::new(transaction, known)?,
                divergences: Divergences::new(transaction, now, write)?,
                sample,
                unmeasured: MAX_SAMPLE_BYTES / 2,
                unanswered: Unanswered::load(transaction, &settings.policy)?,
                totals: &mut after,
            };
            let mut running = Running::default();
            append.batch(first, &mut running)?;
            more.try_for_each(|batch| append.batch(&batch, &mut running))?;
            append.save_surfaces(&running.sums, &running.ids)?;
            let (mut facts, mut sample, known) = append.finish()?;
            let prunes = prunes();
            if prunes {
                sample.save(transaction, &mut facts)?;
            }
            facts.finish(transaction)?;
            if prunes {
                let stored =
                    after.latest.take().map(|latest| (after.earliest.take().unwrap_or(latest), latest));
                prune::prune(transaction, &settings.policy.file.retention, stored, &mut after.pruned)?;
            }
            // If the WAL has grown long, the commit copies the rest of it, which it cannot do beside another copy.
            drop(checkpoint);
            Ok((!prunes).then_some(Unfinished { write, sample, known, checkpoint: None }))
        })?;
        *totals = after;
        if let Some(unfinished) = &mut self.unfinished {
            unfinished.checkpoint = Some(Checkpoint::start(&self.path));
        } else {
            // Closing does this too, but not while another program has the log open.
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
        Ok(())
    }
}

struct Append<'a> {
    transaction: &'a Transaction<'a>,
    /// What is stored with a later time was written under a wrong clock.
    horizon: Time,
    /// The same by the machine's clock, whatever `--now` says.
    true_horizon: Time,
    bindings: BindingsTable<'a>,
    divergences: Divergences<'a>,
    sample: Sample,
    /// The size of the batches since the sample's was last measured.
    unmeasured: usize,
    unanswered: Unanswered<'a>,
    totals: &'a mut Totals,
}

/// The observations that depend on what the log holds. Their bindings are saved a few at a time, while the
/// rows are in the processor's cache, and their surfaces once.
#[derive(Default)]
struct Running {
    sums: Sums,
    ids: SurfaceIds,
}

/// The log's id for each surface of some sums, or `None` for one that it has no room for.
type SurfaceIds = Vec<Option<i64>>;

impl<'a> Append<'a> {
    /// Returns what is still to be saved.
    fn finish(self) -> Result<(FactsTable<'a>, Sample, KnownKeys)> {
        Ok((self.divergences.finish()?, self.sample, self.bindings.known))
    }

    fn batch(&mut self, batch: &Batch, Running { sums, ids }: &mut Running) -> Result<()> {
        for observations in &batch.waiting {
            let Totals { first, counts, .. } = &mut *self.totals;
            self.unanswered.learn(self.transaction, observations, *first, sums, counts)?;
            self.save_bindings(sums, ids, Vec::new())?;
            sums.clear_bindings();
            let rows = self.add_up(observations, sums)?;
            self.save_bindings(sums, ids, rows)?;
            sums.clear_bindings();
        }
        let mut recorded_ids = SurfaceIds::new();
        self.save_bindings(&batch.sums, &mut recorded_ids, Vec::new())?;
        self.save_surfaces(&batch.sums, &recorded_ids)?;
        self.unmeasured += batch.bytes();
        if self.unmeasured > MAX_SAMPLE_BYTES / 2 {
            self.unmeasured = 0;
            if self.sample.bytes() > MAX_SAMPLE_BYTES {
                self.sample.save(self.transaction, &mut self.divergences.facts)?;
            }
        }
        self.totals.observations += batch.observations();
        batch.senders.save(self.transaction)?;
        self.count_rejected(batch.rejected)
    }

    /// Adds up the observations that are not outdated. Returns their bindings' rows, in the same order.
    fn add_up<'b>(&mut self, observations: &'b Observations, sums: &mut Sums) -> Result<Vec<BindingRow<'b>>> {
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
                    // A tick that began later may have stored first. This one still saw the binding afresh.
                    if stored == Some(seen.at) || (stored > Some(seen.at) && !summary.live) {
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
                Source::Record { .. } => {}
            }
            sums.touch(place, seen.at);
            let rank = seen.evidence.as_ref().map(|_| rank(&seen.binding));
            for compared in compared {
                let shared = &mut shared[compared];
                let Comparison { outcome, surface, .. } = shared.comparison;
                counts.add(*outcome);
                sums.count(place, seen.at, shared, seen.evidence.as_ref());
                if *outcome == Outcome::Agreed && rank.is_some_and(|rank| rank <= highest_ranks[compared]) {
                    self.sample.offer(surface, &seen.binding, sums.agreement(seen, shared));
                }
            }
        }
        shared.iter_mut().for_each(|shared| sums.tally(shared));
        Ok(rows)
    }

    /// `rows` has the rows of the first bindings, as far as they were already read.
    fn save_bindings(&mut self, sums: &Sums, ids: &mut SurfaceIds, rows: Vec<BindingRow<'_>>) -> Result<()> {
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
                    disordered.push((place, cell.surface));
                } else if let Some((_, sequel)) = cell.first
                    && stored.diverged.is_some_and(|at| Some(at) >= stored.agreed_at())
                    && cell.outcomes.decided_at() >= stored.diverged
                {
                    self.divergences.follow(target, sequel)?;
                }
                stored.merge(cell.outcomes);
                if let Some(agreement) = &cell.agreement {
                    self.sample.offer(&sums.surfaces.keys()[cell.surface], binding, agreement.clone());
                }
            }
            homes.push(self.bindings.save(binding, &row)?);
        }
        self.bindings.flush()?;

        let mut divergences: Vec<_> = sums.rows.iter().collect();
        if divergences.len() > WORTH_SORTING {
            divergences.sort_by_key(|(key, _)| homes[key.binding].id());
        }
        // With outdated sightings a divergence can come twice, and must be found the second time.
        let may_repeat = sums.rows.keys().any(|key| key.is_outdated);
        for (key, delta) in divergences {
            let home = &mut homes[key.binding];
            if let Some(target) = target(key.binding, *home, key.surface) {
                self.save_divergence(target, key, delta)?;
            }
            if may_repeat {
                self.divergences.flush()?;
                *home = home.id().map_or(*home, Home::Row);
            }
        }
        self.divergences.flush()?;
        let mut disordered =
            disordered.into_iter().filter_map(|(place, surface)| target(place, homes[place], surface));
        disordered.try_for_each(|target| self.divergences.doubt_sequels(target))
    }

    fn save_divergence(&mut self, target: Target<'_>, key: &RowKey, delta: &RowDelta) -> Result<()> {
        if self.divergences.save(target, key, delta)? {
            self.totals.new_divergences += 1;
            if self.totals.new.len() < DESCRIBED {
                self.totals.new.push(NewDivergence {
                    binding: target.binding.into(),
                    surface: target.surface.into(),
                    old: key.old.clone(),
                    new: key.new.clone(),
                    direction: delta.direction,
                });
            }
        }
        Ok(())
    }

    /// Saves all that is not by binding. The comparisons on a surface that the log has no room for are counted as lost.
    fn save_surfaces(&mut self, sums: &Sums, ids: &SurfaceIds) -> Result<()> {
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
    fn count_rejected(&self, rejected: Rejected) -> Result<()> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::assessment::boundary::{Boundary, BoundaryState};
    use crate::store::LOCK_TIMEOUT;
    use crate::store::observations::Observation;

    #[test]
    fn a_binding_that_another_writer_adds_between_two_transactions_of_a_tick_is_found() {
        let (folder, policy) = (tempfile::tempdir().unwrap(), Policy::default());
        let open = || Log::create(&folder.path().join("log.db"), LOCK_TIMEOUT, &policy).unwrap();
        let add = |log: &mut Log, binding: &str| {
            let source = Source::Repository(Box::new(Boundary::empty(BoundaryState::Pass)));
            let at = Clock::default().now();
            let seen = Observation { binding: binding.into(), at, source, comparison: None, evidence: None };
            let mut batch = Batch::default();
            batch.add([seen].into_iter().collect());
            let settings = AppendSettings::new(&policy, Clock::default());
            log.append(&batch, std::iter::empty(), || false, &settings, &mut Totals::default()).unwrap();
        };
        let mut tick = open();
        add(&mut tick, "a");
        add(&mut tick, "a");
        add(&mut open(), "b");
        add(&mut tick, "b");
        let rows = tick.connection.query_row("SELECT count(*) FROM assessments", [], |row| row.get(0));
        assert_eq!(rows, Ok(2));
    }
}
