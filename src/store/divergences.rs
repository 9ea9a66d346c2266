//! Writing a batch's divergences.

use compact_str::CompactString;
use rusqlite::{OptionalExtension, Result, Transaction, params};

use super::classes::ClassSums;
use super::facts::FactsTable;
use super::rows::{self, DivergenceRow};
use super::sums::{RowDelta, RowKey};
use crate::compare::Direction;
use crate::compare::evidence::Seen;
use crate::compare::sightings::{Sequel, Sightings};
use crate::model::time::{DAY, Time};

/// A divergence that the log did not have.
#[derive(Clone)]
pub(crate) struct NewDivergence {
    pub binding: CompactString,
    pub surface: CompactString,
    pub old: CompactString,
    pub new: CompactString,
    pub direction: Direction,
}

pub(super) struct Divergences<'a> {
    transaction: &'a Transaction<'a>,
    /// The writer's clock, and the number of this write.
    now: Time,
    write: u64,
    any_pruned: bool,
    classes: ClassSums,
    pub facts: FactsTable,
}

/// A binding on a surface, by their names and the surface's id.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub binding: &'a str,
    pub surface: &'a str,
    pub surface_id: i64,
}

impl<'a> Divergences<'a> {
    pub fn new(transaction: &'a Transaction<'a>, now: Time, write: u64) -> Result<Self> {
        let any_pruned =
            transaction
                .query_row("SELECT EXISTS (SELECT 1 FROM pruned_divergences)", [], |row| row.get(0))?;
        Ok(Self {
            transaction,
            now,
            write,
            any_pruned,
            classes: ClassSums::default(),
            facts: FactsTable::default(),
        })
    }

    /// Gives the stored sighting that is waiting for one its sequel.
    pub fn follow(&self, target: Target<'_>, sequel: Sequel) -> Result<()> {
        self.set_sequel(target, sequel, "sequel = 'pending'")
    }

    /// After a sighting that came out of order, nothing says what followed the others.
    pub fn doubt_sequels(&self, target: Target<'_>) -> Result<()> {
        self.set_sequel(target, Sequel::Diverged, "sequel != 'diverged'")
    }

    fn set_sequel(&self, target: Target<'_>, sequel: Sequel, condition: &str) -> Result<()> {
        for table in
            [false, true].into_iter().filter(|is_pruned| self.any_pruned || !is_pruned).map(rows::table)
        {
            let sql = format!(
                "UPDATE OR FAIL {table} SET sequel = ? WHERE binding = ? AND surface = ? AND {condition}"
            );
            self.transaction.prepare_cached(&sql)?.execute((sequel, target.binding, target.surface))?;
        }
        Ok(())
    }

    /// Returns whether it added a row.
    ///
    /// An outdated sighting raises no count, but it is never ignored: it is logged once if it is new, and
    /// otherwise noted as reported again.
    pub fn save(&mut self, target: Target<'_>, key: &RowKey, delta: &RowDelta) -> Result<bool> {
        let mut sightings = Sightings { reported_at: self.now, write: self.write, ..delta.sightings.clone() };
        let identity = (target.binding, target.surface, &*key.old, &*key.new);
        let sql = "SELECT count, first_seen, last_seen, reported_at, write, sequel, parts, traits, id, class_id, resolved, facts_id
                   FROM assessment_divergences WHERE (binding, surface, old, new) = (?, ?, ?, ?)";
        let read = |row: &rusqlite::Row<'_>| {
            Ok((rows::sightings(row, 0)?, (row.get::<_, i64>(8)?, row.get(9)?, row.get(10)?, row.get(11)?)))
        };
        let stored = self.transaction.prepare_cached(sql)?.query_row(identity, read).optional()?;
        let Some((mut stored, (id, class, is_resolved, old_facts))) = stored else {
            if key.is_outdated
                && self.any_pruned
                && self.report_pruned(target, key, delta, sightings.clone())?
            {
                return Ok(false);
            }
            return self.insert(target, key, delta, sightings).map(|()| true);
        };

        if key.is_outdated {
            self.outdate(target, delta, &mut sightings, stored.seen)?;
        }
        self.classes.add(
            class,
            sightings.seen,
            delta.direction,
            if key.is_outdated { &[] } else { &delta.days },
        );
        // Facts that are dated in the writer's future must not keep the true ones out.
        let is_latest = sightings.seen.last_seen >= stored.seen.last_seen || stored.seen.last_seen > self.now;
        if is_resolved {
            stored = Sightings { seen: stored.seen, reported_at: stored.reported_at, ..sightings.clone() };
        }
        stored.merge(&sightings);
        let sql = "UPDATE OR FAIL assessment_divergences
                   SET (count, first_seen, last_seen, reported_at, write, sequel, parts, traits) = (?, ?, ?, ?, ?, ?, ?, ?),
                   resolved = false, origin = coalesce(?, origin), recorded = coalesce(?, recorded) WHERE id = ?";
        let (origin, recorded) =
            is_latest.then_some((delta.origin, delta.evidence.recorded.as_deref())).unzip();
        rows::execute(self.transaction, sql, &stored, params![origin, recorded.flatten(), id])?;
        if is_latest {
            let facts = self.facts.store(self.transaction, delta.evidence.facts.as_ref())?;
            if facts != old_facts {
                self.facts.release(old_facts);
                self.transaction
                    .prepare_cached("UPDATE OR FAIL assessment_divergences SET facts_id = ? WHERE id = ?")?
                    .execute((facts, id))?;
            }
        }
        Ok(false)
    }

    /// Makes outdated sightings fit to merge with those that are `known`.
    fn outdate(
        &self,
        target: Target<'_>,
        delta: &RowDelta,
        sightings: &mut Sightings,
        known: Seen,
    ) -> Result<()> {
        let ends = [known.first_seen, known.last_seen];
        let is_reloaded =
            ends.contains(&sightings.seen.first_seen) && ends.contains(&sightings.seen.last_seen);
        sightings.seen.count = 0;
        sightings.sequel = if is_reloaded && !delta.is_repeated { Sequel::Agreed } else { Sequel::Diverged };
        if is_reloaded { Ok(()) } else { self.doubt_sequels(target) }
    }

    /// Whether the divergence is among the pruned ones.
    fn report_pruned(
        &mut self,
        target: Target<'_>,
        key: &RowKey,
        delta: &RowDelta,
        mut sightings: Sightings,
    ) -> Result<bool> {
        let identity = [target.binding, target.surface, &key.old, &key.new];
        let Some(row) = DivergenceRow::find(self.transaction, true, identity)? else { return Ok(false) };
        self.outdate(target, delta, &mut sightings, row.sightings.seen)?;
        self.classes.add(row.class_id, sightings.seen, delta.direction, &[]);
        DivergenceRow { sightings, ..row }.merge_into_pruned(self.transaction).map(|()| true)
    }

    fn insert(
        &mut self,
        target: Target<'_>,
        key: &RowKey,
        delta: &RowDelta,
        mut sightings: Sightings,
    ) -> Result<()> {
        let once = [(sightings.seen.last_seen.floor(DAY), 1)];
        if key.is_outdated {
            sightings.seen.count = 1;
            sightings.sequel = Sequel::Diverged;
            self.doubt_sequels(target)?;
        }
        let evidence = &delta.evidence;
        let class_id = self.classes.find(
            self.transaction,
            target.surface_id,
            [&key.old, &key.new],
            evidence.class.as_ref(),
            sightings.seen.last_seen,
        )?;
        self.classes.add(
            class_id,
            sightings.seen,
            delta.direction,
            if key.is_outdated { &once } else { &delta.days },
        );
        let row = DivergenceRow {
            id: 0,
            binding: target.binding.into(),
            surface: target.surface.into(),
            old: key.old.clone(),
            new: key.new.clone(),
            direction: delta.direction,
            origin: delta.origin,
            class_id,
            sightings,
            rows: 1,
            folded: None,
            facts_id: self.facts.store(self.transaction, evidence.facts.as_ref())?,
        };
        row.insert(self.transaction, evidence.recorded.as_deref())
    }

    pub fn finish(self) -> Result<FactsTable> {
        self.classes.save(self.transaction).map(|()| self.facts)
    }
}
