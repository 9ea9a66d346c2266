//! Reading and writing a binding's rows: the short one that every observation moves, and its assessment.

use rusqlite::{CachedStatement, OptionalExtension, Result, Row, Transaction};

use super::binding_ids::{BindingIds, KnownKeys};
use super::forget::Forgotten;
use super::home::Home;
use super::inserts::Inserts;
use super::layout;
use super::marks::Marks;
use super::observations::Summary;
use super::room::{BindingRoom, Tier};
use super::states::States;
use super::values::bind;
use crate::assessment::boundary::Boundary;
use crate::clock::Clock;
use crate::compare::surfaces::Judgeable;
use crate::model::text::hash;
use crate::model::time::{CLOCK_SKEW, Time};

/// What a binding's row, or its remains in `pruned_bindings`, held, with a batch's news so far.
#[derive(Default)]
pub(super) struct BindingRow<'a> {
    place: Place,
    pub last_seen: Option<Time>,
    /// What that was in the log.
    last_stored: Option<Time>,
    pub marks: Marks,
    pub observed_at: Option<Time>,
    digest: Option<i64>,
    /// What is to replace the stored ones.
    assessed: Option<(&'a [u8], StatesSince)>,
    audit: Option<(Time, &'a Boundary)>,
}

/// Each state, and since when the binding has been in it.
#[derive(Clone, Copy)]
struct StatesSince {
    states: States,
    worker: Time,
    liveness: Time,
    /// When an answer that has lapsed last had something to judge.
    lapsed_at: Option<Time>,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Nowhere,
    Row(i64),
    Pruned,
}

impl<'a> BindingRow<'a> {
    /// Before it is saved.
    pub fn home<'b>(&self, binding: &'b str) -> Home<'b> {
        if let Place::Row(id) = self.place { Home::Row(id) } else { Home::Name(binding) }
    }

    pub fn audit(&mut self, at: Time, boundary: &'a Boundary) {
        self.audit = self.audit.filter(|(known, _)| *known > at).or(Some((at, boundary)));
    }
}

/// The key of a binding in `pruned_bindings`.
pub(super) fn key(binding: &str) -> i64 {
    hash(binding.as_bytes()).cast_signed()
}

/// Prepared once per transaction, as a tick runs these for every binding.
pub(super) struct BindingsTable<'a> {
    transaction: &'a Transaction<'a>,
    select: CachedStatement<'a>,
    select_next: CachedStatement<'a>,
    /// The last row found, and whether it came right after the one before.
    last: (i64, bool),
    inserts: Inserts<'a>,
    update: CachedStatement<'a>,
    details: Inserts<'a>,
    any_pruned: bool,
    /// Some divergences have outlived their binding's row.
    any_homeless: bool,
    last_id: i64,
    ids: BindingIds<'a>,
    packed: Vec<u8>,
    pub space: &'a mut BindingRoom,
    forgotten: Forgotten<'a>,
}

const SELECT: &str = "SELECT observed_at, last_seen, marks, id, digest FROM assessments";

impl<'a> BindingsTable<'a> {
    pub fn new(
        transaction: &'a Transaction<'a>,
        known: KnownKeys,
        space: &'a mut BindingRoom,
    ) -> Result<Self> {
        let prepare = |sql: &str| transaction.prepare_cached(sql);
        // Any text sorts after every number.
        let sql = "SELECT EXISTS (SELECT 1 FROM pruned_bindings),
                   EXISTS (SELECT 1 FROM assessment_divergences WHERE home > '') OR EXISTS (SELECT 1 FROM pruned_divergences WHERE home > ''),
                   (SELECT coalesce(max(id), 0) FROM assessments),
                   max((SELECT coalesce(max(home), 0) FROM assessment_divergences WHERE home < ''),
                       (SELECT coalesce(max(home), 0) FROM pruned_divergences WHERE home < ''))";
        let (any_pruned, any_homeless, rows, last_home) =
            transaction.query_row(sql, [], |row| row.try_into())?;
        Ok(Self {
            transaction,
            select: prepare(&format!("{SELECT} WHERE id = (SELECT id FROM binding_ids WHERE binding = ?)"))?,
            select_next: prepare(&format!("{SELECT} WHERE id = ? AND binding = ?"))?,
            last: (0, false),
            inserts: Inserts::new(
                transaction,
                "INSERT OR FAIL INTO assessments (last_seen, marks, observed_at, digest, id, binding)",
                6,
            ),
            update: prepare(
                "UPDATE OR FAIL assessments SET (last_seen, marks, observed_at, digest) = (?, ?, ?, ?) WHERE id = ?",
            )?,
            details: Inserts::new(transaction, "REPLACE INTO assessment_details", 6),
            any_homeless,
            // If the table was ever emptied behind its trigger, a new binding must not get another's divergences.
            last_id: i64::max(rows, last_home),
            any_pruned,
            ids: BindingIds::new(transaction, known, rows),
            packed: Vec::new(),
            space,
            forgotten: Forgotten::new(transaction)?,
        })
    }

    pub fn load<'b>(&mut self, binding: &str) -> Result<BindingRow<'b>> {
        let mut found = self.find(binding)?;
        if found.is_none() && self.any_pruned {
            let sql = "SELECT observed_at, last_seen, marks FROM pruned_bindings WHERE hash = ?";
            found = self.transaction.prepare_cached(sql)?.query_row([key(binding)], remains).optional()?;
        }
        // One that comes twice in a tick is outdated the second time, whatever has become of it.
        let observed_at = || self.space.forgotten_at.filter(|_| self.space.forgotten.contains(&key(binding)));
        Ok(found.unwrap_or_else(|| BindingRow { observed_at: observed_at(), ..BindingRow::default() }))
    }

    fn find<'b>(&mut self, binding: &str) -> Result<Option<BindingRow<'b>>> {
        let whole = |row: &Row<'_>| {
            Ok(BindingRow { place: Place::Row(row.get(3)?), digest: row.get(4)?, ..remains(row)? })
        };
        if !self.ids.may_have(binding)? {
            return Ok(None);
        }
        // A fleet tends to come in the order in which it was first stored, and then the index need not be searched.
        let (last, in_order) = self.last;
        let mut found =
            if in_order { self.select_next.query_row((last + 1, binding), whole).optional()? } else { None };
        if found.is_none() {
            found = self.select.query_row([binding], whole).optional()?;
        }
        self.last = match found {
            Some(BindingRow { place: Place::Row(id), .. }) => (id, id == last + 1),
            _ => (last, false),
        };
        if found.is_none() {
            self.ids.note_not_found()?;
        }
        Ok(found)
    }

    /// Most assessments are as they were at the last tick, and are then not written again.
    /// `buffer` is the one that it was packed onto.
    pub fn assess<'b>(
        &self,
        row: &mut BindingRow<'b>,
        at: Time,
        summary: &Summary,
        buffer: &'b [u8],
    ) -> Result<()> {
        let before = row.observed_at.replace(at);
        if row.digest.replace(summary.digest) == Some(summary.digest) && before <= Some(at) {
            return Ok(());
        }
        let known = match (row.assessed, row.place) {
            (Some((_, known)), _) => Some(known),
            (None, Place::Row(id)) => self.states(id)?,
            (None, _) => None,
        };
        let mut new = StatesSince { states: summary.states, worker: at, liveness: at, lapsed_at: None };
        if let Some(known) = known {
            if known.states.worker == new.states.worker {
                new.worker = known.worker.min(at);
            }
            if known.states.liveness == new.states.liveness {
                new.liveness = known.liveness.min(at);
            }
            let lapsing = known.states.judgeable.0 & !new.states.judgeable.0;
            new.states.lapsed = Judgeable(known.states.lapsed.0 | lapsing);
            new.lapsed_at = if lapsing == 0 { known.lapsed_at } else { before };
        }
        row.assessed = Some((summary.packed(buffer), new));
        Ok(())
    }

    fn states(&self, id: i64) -> Result<Option<StatesSince>> {
        let sql =
            "SELECT states, worker_since, liveness_since, lapsed_at FROM assessment_details WHERE id = ?";
        let read = |row: &Row<'_>| {
            let (states, worker, liveness, lapsed_at) = row.try_into()?;
            Ok(StatesSince { states, worker, liveness, lapsed_at })
        };
        self.transaction.prepare_cached(sql)?.query_row([id], read).optional()
    }

    /// It is not found again before [`Self::flush`].
    pub fn save<'b>(&mut self, binding: &'b str, row: &BindingRow<'_>) -> Result<Home<'b>> {
        let Some(last_seen) = row.last_seen else { return Ok(row.home(binding)) };
        row.marks.pack(last_seen, &mut self.packed)?;
        let tier = self.space.room.tier_for(last_seen);
        if tier != Some(Tier::Live) && !matches!(row.place, Place::Row(_)) {
            return self.prune_at_once(binding, row, last_seen, tier).map(|()| Home::Name(binding));
        }
        if let Place::Pruned = row.place {
            let sql = "DELETE FROM pruned_bindings WHERE hash = ?";
            self.transaction.prepare_cached(sql)?.execute([key(binding)])?;
        }
        let (id, home) = if let Place::Row(id) = row.place {
            if row.last_seen > row.last_stored {
                self.space.room.fill(Tier::Live, last_seen);
            }
            self.update.execute((last_seen, &self.packed, row.observed_at, row.digest, id))?;
            (id, Home::Row(id))
        } else {
            self.space.room.fill(Tier::Live, last_seen);
            self.last_id += 1;
            let id = self.last_id;
            self.ids.add(binding, id)?;
            bind!(self.inserts.row()?; last_seen, &self.packed, row.observed_at, row.digest, id, binding);
            let has_divergences = self.any_homeless && self.take_in_divergences(id, binding)?;
            (id, if has_divergences { Home::Row(id) } else { Home::NewRow(id) })
        };
        if let Some((packed, StatesSince { states, worker, liveness, lapsed_at })) = row.assessed {
            bind!(self.details.row()?; id, states, worker, liveness, lapsed_at, packed);
        }
        row.audit.map_or(Ok(()), |(at, boundary)| self.save_audit(id, at, boundary)).map(|()| home)
    }

    fn prune_at_once(
        &mut self,
        binding: &str,
        row: &BindingRow<'_>,
        last_seen: Time,
        tier: Option<Tier>,
    ) -> Result<()> {
        self.any_homeless = true;
        if tier.is_none() && row.last_stored.is_none() {
            if row.observed_at.is_some() {
                self.space.forgotten_at = row.observed_at;
                self.space.forgotten.insert(key(binding));
            }
            return self.forgotten.add(key(binding), &self.packed, last_seen);
        }
        self.any_pruned = true;
        if row.last_seen > row.last_stored {
            self.space.room.fill(Tier::Pruned, last_seen);
        }
        keep_remains(self.transaction, key(binding), last_seen, &self.packed, row.observed_at)
    }

    /// Returns whether any had outlived the binding's last row.
    fn take_in_divergences(&self, id: i64, binding: &str) -> Result<bool> {
        let moved = |sql| self.transaction.prepare_cached(sql)?.execute((id, binding));
        let live = moved("UPDATE OR FAIL assessment_divergences SET home = ? WHERE home = ?")?;
        Ok(live + moved("UPDATE OR FAIL pruned_divergences SET home = ? WHERE home = ?")? > 0)
    }

    pub fn may_have_divergences(&self, row: &BindingRow<'_>) -> bool {
        self.any_homeless || row.last_stored.is_some()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.inserts.flush()?;
        self.details.flush()
    }

    /// Until this is called, other queries do not find a new binding by its name.
    pub fn finish(mut self) -> Result<KnownKeys> {
        self.flush()?;
        self.forgotten.save()?;
        self.ids.finish()
    }

    /// A stored audit that is newer stays, unless it is dated after the machine's clock.
    fn save_audit(&mut self, id: i64, at: Time, boundary: &Boundary) -> Result<()> {
        self.flush()?;
        let horizon = Clock::default().now().plus(CLOCK_SKEW);
        let sql = "UPDATE assessments SET (audited_at, audit_state, audit) = (?1, ?2, ?3)
                   WHERE id = ?4 AND NOT coalesce(audited_at > ?1 AND audited_at <= ?5, false)";
        let values = (at, boundary.state, layout::pack_boundary(boundary)?, id, horizon);
        self.transaction.prepare_cached(sql)?.execute(values).map(drop)
    }
}

pub(super) fn keep_remains(
    transaction: &Transaction<'_>,
    key: i64,
    last_seen: Time,
    marks: &[u8],
    observed_at: Option<Time>,
) -> Result<()> {
    let mut replace = transaction.prepare_cached("REPLACE INTO pruned_bindings VALUES (?, ?, ?, ?)")?;
    replace.execute((key, last_seen, marks, observed_at)).map(drop)
}

/// From the columns `observed_at`, `last_seen` and `marks`.
fn remains<'a>(row: &Row<'_>) -> Result<BindingRow<'a>> {
    let last_seen = row.get(1)?;
    Ok(BindingRow {
        place: Place::Pruned,
        observed_at: row.get(0)?,
        last_seen: Some(last_seen),
        last_stored: Some(last_seen),
        marks: Marks::unpack(row.get_ref(2)?.as_blob()?, last_seen)?,
        ..BindingRow::default()
    })
}
