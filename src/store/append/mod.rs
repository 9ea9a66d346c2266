//! The one way into the log.

mod add_up;
mod save;
mod steps;

use std::sync::Arc;

use rusqlite::{Result, Transaction};

use super::agreements::{Sample, SampleFilter};
use super::batch::Batch;
use super::binding_ids::KnownKeys;
use super::bindings::BindingsTable;
use super::checkpoint::Checkpoint;
use super::divergences::{Divergences, NewDivergence};
use super::observations::Observations;
use super::prune::{self, Pruned};
use super::room::{Room, Rooms};
use super::sums::Sums;
use super::unanswered::Unanswered;
use super::{Log, open};
use crate::clock::Clock;
use crate::compare::Outcome;
use crate::model::time::{CLOCK_SKEW, Time};
use crate::policy::Policy;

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
    rooms: Rooms,
    checkpoint: Option<Checkpoint>,
}

impl Unfinished {
    fn new(sample: Sample) -> Self {
        Self { write: 0, sample, known: KnownKeys::default(), rooms: Rooms::default(), checkpoint: None }
    }

    fn after_another_writer(mut self, transaction: &Transaction<'_>) -> Result<Self> {
        self.rooms.each().into_iter().for_each(Room::empty);
        Ok(Self { sample: self.sample.without_removed(transaction)?, known: KnownKeys::default(), ..self })
    }
}

impl Log {
    /// Stores batches in one transaction, and adds what became of them to `totals`. It then prunes, if `prunes` says so.
    pub fn append(
        &mut self,
        first: &Batch,
        more: impl Iterator<Item = Batch>,
        prunes: impl FnOnce() -> bool,
        settings: &AppendSettings,
        totals: &mut Totals,
    ) -> anyhow::Result<()> {
        let mut after = totals.clone();
        let unfinished = self.unfinished.take();
        self.unfinished = self.write(|transaction, write| {
            let Unfinished { sample, known, mut rooms, checkpoint, .. } = match unfinished {
                Some(before) if before.write + 1 == write => before,
                Some(before) => before.after_another_writer(transaction)?,
                None => Unfinished::new(Sample::load(transaction, &settings.sample)?),
            };
            open::fit_cache(transaction, first.sums.bindings.len() as u64)?;
            let now = settings.clock.now();
            let retention = prune::in_force(transaction, &settings.policy.file.retention)?;
            for room in rooms.each() {
                room.max_rows = retention.max_rows();
            }
            let mut append = Append {
                transaction,
                horizon: now.plus(CLOCK_SKEW),
                true_horizon: Clock::default().now().plus(CLOCK_SKEW),
                bindings: BindingsTable::new(transaction, known, &mut rooms.bindings)?,
                divergences: Divergences::new(transaction, now, write, &mut rooms.divergences)?,
                sample,
                unmeasured: MAX_SAMPLE_BYTES / 2,
                unanswered: Unanswered::load(transaction, &settings.policy)?,
                totals: &mut after,
            };
            let mut running = Running::default();
            first.waiting.iter().try_for_each(|waiting| append.observations(waiting, &mut running))?;
            append.rest_of(first)?;
            for mut batch in more {
                // Each is freed while it is in the processor's cache.
                batch
                    .waiting
                    .drain(..)
                    .try_for_each(|waiting| append.observations(&waiting, &mut running))?;
                append.rest_of(&batch)?;
            }
            append.save_surfaces(&running.sums, &running.ids)?;
            let prunes = prunes();
            if prunes {
                append.save_sample()?;
            }
            let (sample, known) = append.finish()?;
            if prunes {
                let stored =
                    after.latest.take().map(|latest| (after.earliest.take().unwrap_or(latest), latest));
                prune::prune(transaction, &retention, stored, now, &rooms, &mut after.pruned)?;
            }
            // If the WAL has grown long, the commit copies the rest of it, which it cannot do beside another copy.
            drop(checkpoint);
            Ok((!prunes).then_some(Unfinished { write, sample, known, rooms, checkpoint: None }))
        })?;
        *totals = after;
        if let Some(unfinished) = &mut self.unfinished {
            unfinished.checkpoint = (!self.lacks_wal).then(|| Checkpoint::start(&self.path));
            // The rest of the tick would only make the WAL grow again.
            let _ = self.connection.execute_batch("PRAGMA journal_size_limit = -1");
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
    /// Returns what the next transaction goes on with.
    fn finish(self) -> Result<(Sample, KnownKeys)> {
        self.totals.pruned.divergences += self.divergences.finish()?;
        Ok((self.sample, self.bindings.finish()?))
    }

    fn save_sample(&mut self) -> Result<()> {
        self.sample.save(self.transaction, &mut self.divergences.facts, &mut self.divergences.traits)
    }

    fn observations(
        &mut self,
        observations: &Observations,
        Running { sums, ids }: &mut Running,
    ) -> Result<()> {
        let Totals { first, counts, .. } = &mut *self.totals;
        self.unanswered.learn(self.transaction, observations, *first, sums, counts)?;
        self.save_bindings(sums, ids, Vec::new())?;
        sums.clear_bindings();
        let rows = self.add_up(observations, sums)?;
        self.save_bindings(sums, ids, rows)?;
        sums.clear_bindings();
        Ok(())
    }

    /// All of a batch but the observations that wait in it.
    fn rest_of(&mut self, batch: &Batch) -> Result<()> {
        let mut recorded_ids = SurfaceIds::new();
        self.save_bindings(&batch.sums, &mut recorded_ids, Vec::new())?;
        self.save_surfaces(&batch.sums, &recorded_ids)?;
        self.unmeasured += batch.bytes();
        if self.unmeasured > MAX_SAMPLE_BYTES / 2 {
            self.unmeasured = 0;
            if self.sample.bytes() > MAX_SAMPLE_BYTES {
                self.save_sample()?;
            }
        }
        self.totals.observations += batch.observations();
        batch.senders.save(self.transaction)?;
        self.count_rejected(batch.rejected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::assessment::boundary::{Boundary, BoundaryState};
    use crate::store::LOCK_TIMEOUT;
    use crate::store::batch::Addition;
    use crate::store::observations::{Observation, Source};

    #[test]
    fn a_binding_that_another_writer_adds_between_two_transactions_of_a_tick_is_found() {
        let (folder, policy) = (tempfile::tempdir().unwrap(), Policy::default());
        let open = || Log::create(&folder.path().join("log.db"), LOCK_TIMEOUT, &policy).unwrap();
        let add = |log: &mut Log, binding: &str| {
            let source = Source::Repository(Box::new(Boundary::empty(BoundaryState::Pass)));
            let at = Clock::default().now();
            let seen = Observation { binding: binding.into(), at, source, comparison: None, evidence: None };
            let mut batch = Batch::default();
            batch.add(Addition::Observations([seen].into_iter().collect()));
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
