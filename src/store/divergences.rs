//! Writing a batch's divergences.

use std::borrow::Cow;

use compact_str::CompactString;
use rusqlite::{CachedStatement, OptionalExtension, Result, Transaction};

use super::classes::ClassSums;
use super::facts::FactsTable;
use super::home::Home;
use super::inserts::{Inserts, Values, bind};
use super::rows::{self, DivergenceRow, NewRow, SIGHTINGS};
use super::sums::{RowDelta, RowKey};
use super::sweep;
use super::trait_sets::{TRAITS, TraitSets};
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
    select: CachedStatement<'a>,
    update: CachedStatement<'a>,
    set_sequel: CachedStatement<'a>,
    inserts: Inserts<'a>,
    pub facts: FactsTable<'a>,
    pub traits: TraitSets<'a>,
    /// The rows that have let go of facts or traits.
    released: u64,
}

/// A binding on a surface, by their names and the surface's id.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub binding: &'a str,
    pub home: Home<'a>,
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
            select: transaction.prepare_cached(&format!(
                "SELECT {SIGHTINGS}, {TRAITS}, id, class_id, resolved, facts_id
                 FROM assessment_divergences WHERE (home, surface, old, new) = (?, ?, ?, ?)"
            ))?,
            update: transaction.prepare_cached(&format!(
                "UPDATE OR FAIL assessment_divergences SET ({SIGHTINGS}) = (?, ?, ?, ?, ?, ?, ?, ?), resolved = false,
                 origin = coalesce(?, origin), recorded = coalesce(?, recorded), facts_id = ? WHERE id = ?"
            ))?,
            set_sequel: transaction.prepare_cached(
                "UPDATE OR FAIL assessment_divergences SET sequel = ? WHERE home = ? AND surface = ? AND (sequel = 'pending' OR sequel = ?)",
            )?,
            inserts: NewRow::inserts(transaction),
            facts: FactsTable::new(transaction)?,
            traits: TraitSets::new(transaction),
            released: 0,
        })
    }

    /// Gives the stored sighting that is waiting for one its sequel.
    pub fn follow(&mut self, target: Target<'_>, sequel: Sequel) -> Result<()> {
        self.set_sequel(target, sequel, Sequel::Pending)
    }

    /// After a sighting that came out of order, nothing says what followed the others.
    pub fn doubt_sequels(&mut self, target: Target<'_>) -> Result<()> {
        self.set_sequel(target, Sequel::Diverged, Sequel::Agreed)
    }

    /// Sets it in the rows in which it is pending, or is `also`.
    fn set_sequel(&mut self, target: Target<'_>, sequel: Sequel, also: Sequel) -> Result<()> {
        self.inserts.flush()?;
        self.set_sequel.execute((sequel, target.home, target.surface, also))?;
        if self.any_pruned {
            let sql = "UPDATE OR FAIL pruned_divergences SET sequel = ? WHERE binding = ? AND surface = ? AND (sequel = 'pending' OR sequel = ?)";
            self.transaction.prepare_cached(sql)?.execute((sequel, target.binding, target.surface, also))?;
        }
        Ok(())
    }

    /// Returns whether it added a row.
    ///
    /// An outdated sighting raises no count, but it is never ignored: it is logged once if it is new, and
    /// otherwise noted as reported again.
    pub fn save(&mut self, target: Target<'_>, key: &RowKey, delta: &RowDelta) -> Result<bool> {
        let (reported_at, write) = (self.now, self.write);
        let reported = || Sightings { reported_at, write, ..delta.sightings.clone() };
        let read = |row: &rusqlite::Row<'_>| {
            let ids = (row.get::<_, i64>(9)?, row.get(10)?, row.get(7)?, row.get(12)?);
            Ok((rows::sightings(row, 0)?, row.get(11)?, ids))
        };
        let identity = (target.home, target.surface, &*key.old, &*key.new);
        let stored =
            if target.home.is_new() { None } else { self.select.query_row(identity, read).optional()? };
        let Some((mut stored, is_resolved, (id, class, old_traits, old_facts))) = stored else {
            if key.is_outdated && self.any_pruned && self.report_pruned(target, key, delta, reported())? {
                return Ok(false);
            }
            return self.insert(target, key, delta).map(|()| true);
        };

        self.traits.remember(&stored.traits, old_traits);
        let mut sightings = reported();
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
        let (origin, recorded) =
            is_latest.then_some((delta.origin, delta.evidence.recorded.as_deref())).unzip();
        let facts_id =
            if is_latest { self.facts.store(target.home, delta.evidence.facts.as_ref())? } else { old_facts };
        let traits_id = self.traits.store(&stored.traits)?;
        self.released += u64::from(facts_id != old_facts || traits_id != old_traits);
        let mut values = Values::of(&mut self.update);
        rows::bind_sightings(&mut values, &stored, (stored.reported_at, stored.write), traits_id)?;
        bind!(values; origin, recorded.flatten(), facts_id, id);
        self.update.raw_execute()?;
        Ok(false)
    }

    /// Makes outdated sightings fit to merge with those that are `known`.
    fn outdate(
        &mut self,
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
        self.released += 1;
        DivergenceRow { sightings, ..row }
            .merge_into_pruned(self.transaction, &mut self.traits)
            .map(|()| true)
    }

    fn insert(&mut self, target: Target<'_>, key: &RowKey, delta: &RowDelta) -> Result<()> {
        let mut sightings = Cow::Borrowed(&delta.sightings);
        let once = [(sightings.seen.last_seen.floor(DAY), 1)];
        if key.is_outdated {
            sightings.to_mut().seen.count = 1;
            sightings.to_mut().sequel = Sequel::Diverged;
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
        let row = NewRow {
            home: target.home,
            identity: [target.binding, target.surface, &key.old, &key.new],
            direction: delta.direction,
            origin: delta.origin,
            class_id,
            sightings: &sightings,
            reported: (self.now, self.write),
            facts_id: self.facts.store(target.home, evidence.facts.as_ref())?,
            recorded: evidence.recorded.as_deref(),
        };
        row.add_to(&mut self.inserts, &mut self.traits)
    }

    /// Until this is called, [`Self::save`] does not find the rows that it added.
    pub fn flush(&mut self) -> Result<()> {
        self.inserts.flush()?;
        self.facts.flush()
    }

    pub fn finish(self) -> Result<()> {
        sweep::release(self.transaction, self.released)?;
        self.classes.save(self.transaction)
    }
}
