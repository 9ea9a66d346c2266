//! Writing a batch's divergences.

use std::borrow::Cow;

use compact_str::CompactString;
use rusqlite::{CachedStatement, Result, Transaction};

use super::classes::ClassSums;
use super::facts::FactsTable;
use super::home::Home;
use super::inserts::Inserts;
use super::open_rows::OpenRows;
use super::rows::{self, DivergenceRow, NewRow, SIGHTINGS};
use super::sums::{RowDelta, Sighted};
use super::sweep;
use super::trait_sets::TraitSets;
use super::values::{Values, bind};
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
    open: OpenRows<'a>,
    update: CachedStatement<'a>,
    update_values: Values,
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
            open: OpenRows::new(transaction)?,
            update: transaction.prepare_cached(&format!(
                "UPDATE OR FAIL assessment_divergences SET ({SIGHTINGS}) = (?, ?, ?, ?, ?, ?, ?, ?), resolved = false,
                 origin = coalesce(?, origin), recorded = coalesce(?, recorded), facts_id = ? WHERE id = ?"
            ))?,
            update_values: Values::default(),
            inserts: NewRow::inserts(transaction),
            facts: FactsTable::new(transaction)?,
            traits: TraitSets::new(transaction),
            released: 0,
        })
    }

    /// Reads a binding's rows, on which the methods that take a target then work. It does not find those that were
    /// added since [`Self::flush`].
    pub fn open(&mut self, home: Home<'_>) -> Result<()> {
        self.open.open(home, &mut self.traits)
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
        self.open.set_sequel(target.surface, sequel, also);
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
    pub fn save(&mut self, target: Target<'_>, sighted: Sighted<'_>) -> Result<bool> {
        let Sighted { old, new, is_outdated, delta } = sighted;
        let Some(place) = self.open.find([target.surface, old, new]) else {
            if is_outdated && self.any_pruned && self.report_pruned(target, sighted)? {
                return Ok(false);
            }
            return self.insert(target, sighted).map(|()| true);
        };

        let outdated = is_outdated.then(|| self.outdate(target, delta, self.open.rows[place].sightings.seen));
        let outdated = outdated.transpose()?;
        let sightings = outdated.as_ref().unwrap_or(&delta.sightings);
        let row = &mut self.open.rows[place];
        let stored = &mut row.sightings;
        let days = if is_outdated { &[] } else { &delta.days[..] };
        self.classes.add(row.class_id, sightings.seen, delta.direction, days);
        // Facts that are dated in the writer's future must not keep the true ones out.
        let is_latest = sightings.seen.last_seen >= stored.seen.last_seen || stored.seen.last_seen > self.now;
        let reported_at = stored.reported_at.max(self.now);
        if std::mem::take(&mut row.is_resolved) {
            *stored = Sightings { seen: stored.seen, ..sightings.clone() };
        }
        stored.merge(sightings);
        (stored.reported_at, stored.write) = (reported_at, self.write);
        let (origin, recorded) =
            is_latest.then_some((delta.origin, delta.evidence.recorded.as_deref())).unzip();
        let before = (row.facts_id, row.traits_id);
        if is_latest {
            row.facts_id = self.facts.store(target.home, delta.evidence.facts.as_ref())?;
        }
        row.traits_id = self.traits.replace(row.traits_id, &stored.traits)?;
        self.released += u64::from((row.facts_id, row.traits_id) != before);
        let values = &mut self.update_values;
        rows::bind_sightings(values, stored, (stored.reported_at, stored.write), row.traits_id)?;
        bind!(values; origin, recorded.flatten(), row.facts_id, row.id);
        values.execute(&mut self.update)?;
        row.has_new_sequel = false;
        Ok(false)
    }

    /// Makes outdated sightings fit to merge with those that are `known`.
    fn outdate(&mut self, target: Target<'_>, delta: &RowDelta, known: Seen) -> Result<Sightings> {
        let mut sightings = Sightings { reported_at: self.now, write: self.write, ..delta.sightings.clone() };
        let ends = [known.first_seen, known.last_seen];
        let is_reloaded =
            ends.contains(&sightings.seen.first_seen) && ends.contains(&sightings.seen.last_seen);
        sightings.seen.count = 0;
        sightings.sequel = if is_reloaded && !delta.is_repeated { Sequel::Agreed } else { Sequel::Diverged };
        if !is_reloaded {
            self.doubt_sequels(target)?;
        }
        Ok(sightings)
    }

    /// Whether the divergence is among the pruned ones.
    fn report_pruned(
        &mut self,
        target: Target<'_>,
        Sighted { old, new, delta, .. }: Sighted<'_>,
    ) -> Result<bool> {
        let identity = [target.binding, target.surface, old, new];
        let Some(row) = DivergenceRow::find(self.transaction, true, identity)? else { return Ok(false) };
        let sightings = self.outdate(target, delta, row.sightings.seen)?;
        self.classes.add(row.class_id, sightings.seen, delta.direction, &[]);
        self.released += 1;
        DivergenceRow { sightings, ..row }
            .merge_into_pruned(self.transaction, &mut self.traits)
            .map(|()| true)
    }

    fn insert(
        &mut self,
        target: Target<'_>,
        Sighted { old, new, is_outdated, delta }: Sighted<'_>,
    ) -> Result<()> {
        let mut sightings = Cow::Borrowed(&delta.sightings);
        let once = [(sightings.seen.last_seen.floor(DAY), 1)];
        if is_outdated {
            sightings.to_mut().seen.count = 1;
            sightings.to_mut().sequel = Sequel::Diverged;
            self.doubt_sequels(target)?;
        }
        let evidence = &delta.evidence;
        let class_id = self.classes.find(
            self.transaction,
            target.surface_id,
            [old, new],
            evidence.class.as_ref(),
            sightings.seen.last_seen,
        )?;
        self.classes.add(
            class_id,
            sightings.seen,
            delta.direction,
            if is_outdated { &once } else { &delta.days },
        );
        let row = NewRow {
            home: target.home,
            identity: [target.binding, target.surface, old, new],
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

    pub fn flush(&mut self) -> Result<()> {
        self.open.close()?;
        self.inserts.flush()?;
        self.facts.flush()
    }

    pub fn finish(self) -> Result<()> {
        sweep::release(self.transaction, self.released)?;
        self.classes.save(self.transaction)
    }
}
