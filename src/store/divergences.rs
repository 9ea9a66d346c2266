//! Writing a batch's divergences.

use std::borrow::Cow;

use compact_str::CompactString;
use rusqlite::{Result, Transaction};

use super::classes::ClassSums;
use super::facts::FactsTable;
use super::fold::Folder;
use super::home::Home;
use super::inserts::Inserts;
use super::open_rows::OpenRows;
use super::room::{DivergenceRoom, Tier};
use super::rows::{DivergenceRow, NewRow};
use super::sums::{RowDelta, Sighted};
use super::sweep;
use super::trait_sets::TraitSets;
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
    pub space: &'a mut DivergenceRoom,
    any_pruned: bool,
    classes: ClassSums,
    /// By tier.
    tables: [Table<'a>; 2],
    folder: Folder<'a>,
    /// New ones that were pruned at once.
    pruned: u64,
    pub facts: FactsTable<'a>,
    pub traits: TraitSets<'a>,
    /// The rows that have let go of facts or traits.
    released: u64,
}

struct Table<'a> {
    open: OpenRows<'a>,
    inserts: Inserts<'a>,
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
    pub fn new(
        transaction: &'a Transaction<'a>,
        now: Time,
        write: u64,
        space: &'a mut DivergenceRoom,
    ) -> Result<Self> {
        let any_pruned =
            transaction
                .query_row("SELECT EXISTS (SELECT 1 FROM pruned_divergences)", [], |row| row.get(0))?;
        let table = |is_pruned| -> Result<_> {
            Ok(Table {
                open: OpenRows::new(transaction, is_pruned)?,
                inserts: NewRow::inserts(transaction, is_pruned),
            })
        };
        Ok(Self {
            transaction,
            now,
            write,
            space,
            any_pruned,
            classes: ClassSums::default(),
            tables: [table(false)?, table(true)?],
            folder: Folder::new(transaction),
            pruned: 0,
            facts: FactsTable::new(transaction)?,
            traits: TraitSets::new(transaction),
            released: 0,
        })
    }

    /// Reads a binding's rows, on which the methods that take a target then work. It does not find those that were
    /// added since [`Self::flush`].
    pub fn open(&mut self, home: Home<'_>) -> Result<()> {
        let mut tables = self.tables.iter_mut().take(if self.any_pruned { 2 } else { 1 });
        tables.try_for_each(|table| table.open.open(home, &mut self.traits))
    }

    /// Gives the stored sighting that is waiting for one its sequel.
    pub fn follow(&mut self, target: Target<'_>, sequel: Sequel) {
        self.set_sequel(target, sequel, Sequel::Pending);
    }

    /// After a sighting that came out of order, nothing says what followed the others.
    pub fn doubt_sequels(&mut self, target: Target<'_>) {
        self.set_sequel(target, Sequel::Diverged, Sequel::Agreed);
    }

    /// Sets it in the rows in which it is pending, or is `also`.
    fn set_sequel(&mut self, target: Target<'_>, sequel: Sequel, also: Sequel) {
        for table in &mut self.tables {
            table.open.set_sequel(target.surface, sequel, also);
        }
    }

    /// Returns whether it added a row.
    ///
    /// An outdated sighting raises no count, but it is never ignored: it is logged once if it is new, and
    /// otherwise noted as reported again.
    pub fn save(&mut self, target: Target<'_>, sighted: Sighted<'_>) -> Result<bool> {
        let Sighted { old, new, is_outdated, delta } = sighted;
        let find =
            |tier: Tier| Some((tier, self.tables[tier as usize].open.find([target.surface, old, new])?));
        // A pruned one that is seen again gets a live row too, for its facts, if there is room.
        let stays_pruned = |(tier, place): &(Tier, usize)| {
            let class = self.tables[*tier as usize].open.rows[*place].class_id;
            is_outdated || self.space.tier_for(delta.sightings.seen.last_seen, class) != Some(Tier::Live)
        };
        match find(Tier::Live).or_else(|| find(Tier::Pruned).filter(stays_pruned)) {
            Some((tier, place)) => self.update(target, sighted, tier, place).map(|()| false),
            None if is_outdated && self.space.has_folded([target.binding, target.surface, old, new]) => {
                self.fold_again(target, sighted).map(|()| false)
            }
            None => self.insert(target, sighted).map(|()| true),
        }
    }

    fn update(&mut self, target: Target<'_>, sighted: Sighted<'_>, tier: Tier, place: usize) -> Result<()> {
        let Sighted { is_outdated, delta, .. } = sighted;
        let known = self.tables[tier as usize].open.rows[place].sightings.seen;
        let outdated = is_outdated.then(|| self.outdate(target, delta, known));
        let sightings = outdated.as_ref().unwrap_or(&delta.sightings);
        let open = &mut self.tables[tier as usize].open;
        let row = &mut open.rows[place];
        let stored = &mut row.sightings;
        let days = if is_outdated { &[] } else { &delta.days[..] };
        self.classes.add(row.class_id, sightings.seen, delta.direction, days);
        // Facts that are dated in the writer's future must not keep the true ones out.
        let is_latest = sightings.seen.last_seen >= stored.seen.last_seen || stored.seen.last_seen > self.now;
        let reported_at = stored.reported_at.max(self.now);
        let is_alike = !row.is_resolved
            && stored.parts == sightings.parts
            && known.first_seen <= sightings.seen.first_seen;
        if std::mem::take(&mut row.is_resolved) {
            *stored = Sightings { seen: stored.seen, ..sightings.clone() };
        }
        stored.merge(sightings);
        (stored.reported_at, stored.write) = (reported_at, self.write);
        let (origin, recorded) =
            is_latest.then_some((delta.origin, delta.evidence.recorded.as_deref())).unzip();
        if stored.seen.last_seen > known.last_seen {
            self.space.fill(tier, stored.seen.last_seen, row.class_id);
        }
        let before = (row.facts_id, row.traits_id);
        if is_latest && tier == Tier::Live {
            row.facts_id = self.facts.store(target.home, delta.evidence.facts.as_ref())?;
        }
        row.traits_id = self.traits.replace(row.traits_id, &stored.traits)?;
        let has_new_evidence = (row.facts_id, row.traits_id) != before;
        self.released += u64::from(has_new_evidence);
        match recorded.flatten() {
            None if is_alike && !has_new_evidence => open.save_repeat(place, origin, sightings.seen.count),
            recorded => open.save(place, origin, recorded),
        }
    }

    /// Makes outdated sightings fit to merge with those that are `known`.
    fn outdate(&mut self, target: Target<'_>, delta: &RowDelta, known: Seen) -> Sightings {
        let mut sightings = Sightings { reported_at: self.now, write: self.write, ..delta.sightings.clone() };
        let ends = [known.first_seen, known.last_seen];
        let is_reloaded =
            ends.contains(&sightings.seen.first_seen) && ends.contains(&sightings.seen.last_seen);
        sightings.seen.count = 0;
        sightings.sequel = if is_reloaded && !delta.is_repeated { Sequel::Agreed } else { Sequel::Diverged };
        if !is_reloaded {
            self.doubt_sequels(target);
        }
        sightings
    }

    /// For one that comes twice in a tick. It raises no count, but may have traits that no waiver covers.
    fn fold_again(&mut self, target: Target<'_>, sighted: Sighted<'_>) -> Result<()> {
        let sightings = self.outdate(target, sighted.delta, sighted.delta.sightings.seen);
        let row = self.new_row(target, sighted, &sightings)?;
        self.folder.add_new(DivergenceRow { rows: 0, ..row.into() })
    }

    fn new_row<'b>(
        &mut self,
        target: Target<'b>,
        sighted: Sighted<'b>,
        sightings: &'b Sightings,
    ) -> Result<NewRow<'b>> {
        let Sighted { old, new, delta, .. } = sighted;
        let (class, at) = (delta.evidence.class.as_ref(), sightings.seen.last_seen);
        Ok(NewRow {
            home: target.home,
            identity: [target.binding, target.surface, old, new],
            direction: delta.direction,
            origin: delta.origin,
            class_id: self.classes.find(self.transaction, target.surface_id, [old, new], class, at)?,
            sightings,
            reported: (self.now, self.write),
        })
    }

    fn insert(&mut self, target: Target<'_>, sighted: Sighted<'_>) -> Result<()> {
        let Sighted { is_outdated, delta, .. } = sighted;
        let mut sightings = Cow::Borrowed(&delta.sightings);
        let once = [(sightings.seen.last_seen.floor(DAY), 1)];
        if is_outdated {
            sightings.to_mut().seen.count = 1;
            sightings.to_mut().sequel = Sequel::Diverged;
            self.doubt_sequels(target);
        }
        let row = self.new_row(target, sighted, &sightings)?;
        let (class_id, evidence) = (row.class_id, &delta.evidence);
        self.classes.add(
            class_id,
            sightings.seen,
            delta.direction,
            if is_outdated { &once } else { &delta.days },
        );
        let tier = self.space.tier_for(sightings.seen.last_seen, class_id);
        self.pruned += u64::from(tier != Some(Tier::Live));
        let Some(tier) = tier else {
            self.space.fold(row.identity);
            return self.folder.add_new(row.into());
        };
        self.space.fill(tier, sightings.seen.last_seen, class_id);
        self.any_pruned |= tier == Tier::Pruned;
        let evidence = match tier {
            Tier::Live => {
                Some((self.facts.store(target.home, evidence.facts.as_ref())?, evidence.recorded.as_deref()))
            }
            Tier::Pruned => None,
        };
        row.add_to(&mut self.tables[tier as usize].inserts, &mut self.traits, evidence)
    }

    pub fn flush(&mut self) -> Result<()> {
        for table in &mut self.tables {
            table.open.flush()?;
            table.inserts.flush()?;
        }
        self.facts.flush()
    }

    /// Returns how many new ones were pruned at once.
    pub fn finish(self) -> Result<u64> {
        let released = self.released + self.folder.save()?;
        sweep::release(self.transaction, released)?;
        self.classes.save(self.transaction)?;
        Ok(self.pruned)
    }
}
