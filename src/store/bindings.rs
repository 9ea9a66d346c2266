//! Reading and writing a binding's rows: the short one that every observation moves, and its assessment.

use foldhash::HashSet;
use rusqlite::{CachedStatement, OptionalExtension, Result, Row, Transaction, params};

use super::columns::Numbered;
use super::marks::Marks;
use super::observations::AssessmentRef;
use super::{each, layout};
use crate::assessment::boundary::Boundary;
use crate::assessment::liveness::LivenessState;
use crate::assessment::worker::WorkerState;
use crate::clock::Clock;
use crate::compare::surfaces::Judgeable;
use crate::model::text::hash;
use crate::model::time::{CLOCK_SKEW, Time};

/// What a binding's row, or its remains in `pruned_bindings`, held, with a batch's news so far.
#[derive(Default)]
pub(super) struct BindingRow<'a> {
    place: Place,
    pub last_seen: Option<Time>,
    pub marks: Marks,
    pub observed_at: Option<Time>,
    digest: Option<i64>,
    /// What is to replace the stored ones.
    assessed: Option<(AssessmentRef<'a>, States)>,
    audit: Option<(Time, &'a Boundary)>,
}

/// Each state, and since when the binding has been in it.
#[derive(Clone, Copy)]
struct States {
    worker: (WorkerState, Time),
    liveness: (LivenessState, Time),
    /// The bits of the answers that once had something to judge and then had not, and when one last had.
    lapsed: (u8, Option<Time>),
    judgeable: u8,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Nowhere,
    Row(i64),
    Pruned,
}

impl<'a> BindingRow<'a> {
    pub fn audit(&mut self, at: Time, boundary: &'a Boundary) {
        self.audit = self.audit.filter(|(known, _)| *known > at).or(Some((at, boundary)));
    }
}

/// The key of a binding in `pruned_bindings`.
pub(super) fn key(binding: &str) -> i64 {
    hash(binding.as_bytes()).cast_signed()
}

/// Spares a search for each of many new bindings. It holds only while nobody else writes.
#[derive(Default)]
pub(super) struct KnownKeys {
    /// Of all the table's bindings, once so many were not found that reading them costs less.
    keys: Option<HashSet<i64>>,
    not_found: i64,
}

/// Prepared once per transaction, as a tick runs these for every binding.
pub(super) struct BindingsTable<'a> {
    transaction: &'a Transaction<'a>,
    select: CachedStatement<'a>,
    select_next: CachedStatement<'a>,
    /// The last row found, and whether it came right after the one before.
    last: (i64, bool),
    insert: CachedStatement<'a>,
    update: CachedStatement<'a>,
    replace_details: CachedStatement<'a>,
    any_pruned: bool,
    /// At least the number of rows at the start.
    rows: i64,
    pub known: KnownKeys,
    packed: Vec<u8>,
}

const SELECT: &str = "SELECT observed_at, last_seen, marks, id, digest FROM assessments";
/// One search takes as long as reading this many keys in order.
const KEYS_PER_SEARCH: i64 = 8;

impl<'a> BindingsTable<'a> {
    pub fn new(transaction: &'a Transaction<'a>, known: KnownKeys) -> Result<Self> {
        let prepare = |sql: &str| transaction.prepare_cached(sql);
        let sql =
            "SELECT EXISTS (SELECT 1 FROM pruned_bindings), (SELECT coalesce(max(id), 0) FROM assessments)";
        let (any_pruned, rows) = transaction.query_row(sql, [], |row| row.try_into())?;
        Ok(Self {
            transaction,
            select: prepare(&format!("{SELECT} WHERE binding = ?"))?,
            select_next: prepare(&format!("{SELECT} WHERE id = ? AND +binding = ?"))?,
            last: (0, false),
            insert: prepare(
                "INSERT OR FAIL INTO assessments (last_seen, marks, observed_at, digest, binding) VALUES (?, ?, ?, ?, ?)",
            )?,
            update: prepare(
                "UPDATE OR FAIL assessments SET (last_seen, marks, observed_at, digest) = (?, ?, ?, ?) WHERE id = ?",
            )?,
            replace_details: prepare(
                "REPLACE INTO assessment_details VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?,
            any_pruned,
            rows,
            known,
            packed: Vec::new(),
        })
    }

    pub fn load<'b>(&mut self, binding: &str) -> Result<BindingRow<'b>> {
        let mut found = self.find(binding)?;
        if found.is_none() && self.any_pruned {
            let sql = "SELECT observed_at, last_seen, marks FROM pruned_bindings WHERE hash = ?";
            found = self.transaction.prepare_cached(sql)?.query_row([key(binding)], remains).optional()?;
        }
        Ok(found.unwrap_or_default())
    }

    fn find<'b>(&mut self, binding: &str) -> Result<Option<BindingRow<'b>>> {
        if self.known.keys.as_ref().is_some_and(|keys| !keys.contains(&key(binding))) {
            return Ok(None);
        }
        let whole = |row: &Row<'_>| {
            Ok(BindingRow { place: Place::Row(row.get(3)?), digest: row.get(4)?, ..remains(row)? })
        };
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
        self.known.not_found += i64::from(found.is_none());
        if self.known.keys.is_none() && self.known.not_found * KEYS_PER_SEARCH > self.rows {
            let keys = self.known.keys.insert(HashSet::default());
            each(self.transaction, "SELECT binding FROM assessments", [], |row| {
                keys.insert(key(row.get_ref(0)?.as_str()?));
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// Most assessments are as they were at the last tick, and are then not written again.
    pub fn assess<'b>(&self, row: &mut BindingRow<'b>, at: Time, assessed: AssessmentRef<'b>) -> Result<()> {
        fn since<T: PartialEq>(known: Option<(T, Time)>, state: T, at: Time) -> (T, Time) {
            known.filter(|(known, since)| *known == state && *since <= at).unwrap_or((state, at))
        }
        let before = row.observed_at.replace(at);
        if row.digest.replace(assessed.digest) == Some(assessed.digest) && before <= Some(at) {
            return Ok(());
        }
        let known = match (row.assessed, row.place) {
            (Some((_, states)), _) => Some(states),
            (None, Place::Row(id)) => self.states(id)?,
            (None, _) => None,
        };
        let Judgeable(judgeable) = assessed.summary.judgeable;
        let lapsed = known.map_or((0, None), |known| match known.judgeable & !judgeable {
            0 => known.lapsed,
            lapsing => (known.lapsed.0 | lapsing, before),
        });
        let states = States {
            lapsed,
            judgeable,
            worker: since(known.map(|known| known.worker), assessed.summary.worker, at),
            liveness: since(known.map(|known| known.liveness), assessed.summary.liveness, at),
        };
        row.assessed = Some((assessed, states));
        Ok(())
    }

    fn states(&self, id: i64) -> Result<Option<States>> {
        let sql = "SELECT worker, worker_since, liveness, liveness_since, judgeable, lapsed, lapsed_at FROM assessment_details WHERE id = ?";
        let read = |row: &Row<'_>| {
            let (
                Numbered(worker),
                worker_since,
                Numbered(liveness),
                liveness_since,
                judgeable,
                lapsed,
                lapsed_at,
            ) = row.try_into()?;
            Ok(States {
                worker: (worker, worker_since),
                liveness: (liveness, liveness_since),
                lapsed: (lapsed, lapsed_at),
                judgeable,
            })
        };
        self.transaction.prepare_cached(sql)?.query_row([id], read).optional()
    }

    pub fn save(&mut self, binding: &str, row: &BindingRow<'_>) -> Result<()> {
        let Some(last_seen) = row.last_seen else { return Ok(()) };
        row.marks.pack(last_seen, &mut self.packed)?;
        if let Place::Pruned = row.place {
            let sql = "DELETE FROM pruned_bindings WHERE hash = ?";
            self.transaction.prepare_cached(sql)?.execute([key(binding)])?;
        }
        let id = if let Place::Row(id) = row.place {
            self.update.execute((last_seen, &self.packed, row.observed_at, row.digest, id))?;
            id
        } else {
            if let Some(keys) = &mut self.known.keys {
                keys.insert(key(binding));
            }
            self.insert.insert((last_seen, &self.packed, row.observed_at, row.digest, binding))?
        };
        if let Some((AssessmentRef { summary, packed, traits, behind, .. }, states)) = row.assessed {
            self.replace_details.execute(params![
                id,
                Numbered(summary.gate),
                Numbered(summary.worker),
                Numbered(summary.liveness),
                Numbered(summary.boundary),
                states.worker.1,
                states.liveness.1,
                states.judgeable,
                states.lapsed.0,
                states.lapsed.1,
                traits,
                Some(behind).filter(|ids| !ids.is_empty()),
                packed,
            ])?;
        }
        row.audit.map_or(Ok(()), |(at, boundary)| self.save_audit(id, at, boundary))
    }

    /// A stored audit that is newer stays, unless it is dated after the machine's clock.
    fn save_audit(&self, id: i64, at: Time, boundary: &Boundary) -> Result<()> {
        let horizon = Clock::default().now().plus(CLOCK_SKEW);
        let sql = "UPDATE assessments SET (audited_at, audit_state, audit) = (?1, ?2, ?3)
                   WHERE id = ?4 AND NOT coalesce(audited_at > ?1 AND audited_at <= ?5, false)";
        let values = (at, boundary.state, layout::pack_boundary(boundary)?, id, horizon);
        self.transaction.prepare_cached(sql)?.execute(values).map(drop)
    }
}

/// From the columns `observed_at`, `last_seen` and `marks`.
fn remains<'a>(row: &Row<'_>) -> Result<BindingRow<'a>> {
    let last_seen = row.get(1)?;
    Ok(BindingRow {
        place: Place::Pruned,
        observed_at: row.get(0)?,
        last_seen: Some(last_seen),
        marks: Marks::unpack(row.get_ref(2)?.as_blob()?, last_seen)?,
        ..BindingRow::default()
    })
}
