//! Reading and writing a binding's row.

use rusqlite::{CachedStatement, OptionalExtension, Result, Row, Transaction, params};

use super::batch::StoredAssessment;
use super::layout;
use super::marks::Marks;
use crate::assessment::boundary::Boundary;
use crate::assessment::liveness::LivenessState;
use crate::assessment::worker::WorkerState;
use crate::clock::Clock;
use crate::model::text::hash;
use crate::model::time::{CLOCK_SKEW, Time};

/// What a binding's row, or its remains in `pruned_bindings`, held, with a batch's news so far.
#[derive(Default)]
pub(super) struct BindingRow<'a> {
    place: Place,
    pub last_seen: Option<Time>,
    pub marks: Marks,
    pub observed_at: Option<Time>,
    /// Each state, and since when it has been in it.
    worker: Option<(WorkerState, Time)>,
    liveness: Option<(LivenessState, Time)>,
    /// What is to replace the stored ones.
    assessed: Option<&'a StoredAssessment>,
    audit: Option<(Time, &'a Boundary)>,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Nowhere,
    Row(i64),
    Pruned,
}

impl<'a> BindingRow<'a> {
    pub fn assess(&mut self, at: Time, assessed: &'a StoredAssessment) {
        fn since<T: PartialEq>(known: Option<(T, Time)>, state: T, at: Time) -> Option<(T, Time)> {
            known.filter(|(known, since)| *known == state && *since <= at).or(Some((state, at)))
        }
        self.observed_at = Some(at);
        self.worker = since(self.worker, assessed.worker, at);
        self.liveness = since(self.liveness, assessed.liveness, at);
        self.assessed = Some(assessed);
    }

    pub fn audit(&mut self, at: Time, boundary: &'a Boundary) {
        self.audit = self.audit.filter(|(known, _)| *known > at).or(Some((at, boundary)));
    }
}

/// The key of a binding in `pruned_bindings`.
pub(super) fn key(binding: &str) -> i64 {
    hash(binding.as_bytes()).cast_signed()
}

/// Prepared once per batch, as a tick runs these for every binding.
pub(super) struct BindingsTable<'a> {
    transaction: &'a Transaction<'a>,
    select: CachedStatement<'a>,
    select_next: CachedStatement<'a>,
    /// The last row found, and whether it came right after the one before.
    last: (i64, bool),
    insert: CachedStatement<'a>,
    update: CachedStatement<'a>,
    any_pruned: bool,
    packed: Vec<u8>,
}

const SELECT: &str = "SELECT observed_at, last_seen, marks, id, worker, worker_since, liveness, liveness_since FROM assessments";
const ASSESSED: &str =
    "observed_at, gate, worker, liveness, boundary, worker_since, liveness_since, traits, behind, assessment";

impl<'a> BindingsTable<'a> {
    pub fn new(transaction: &'a Transaction<'a>) -> Result<Self> {
        let prepare = |sql: String| transaction.prepare_cached(&sql);
        let values = "?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13";
        Ok(Self {
            transaction,
            select: prepare(format!("{SELECT} WHERE binding = ?"))?,
            select_next: prepare(format!("{SELECT} WHERE id = ? AND +binding = ?"))?,
            last: (0, false),
            insert: prepare(format!(
                "INSERT OR FAIL INTO assessments (binding, last_seen, marks, {ASSESSED}) VALUES (?1, {values})"
            ))?,
            update: prepare(format!(
                "UPDATE OR FAIL assessments SET (last_seen, marks, {ASSESSED}) = ({values}) WHERE id = ?1"
            ))?,
            any_pruned: transaction.query_row(
                "SELECT EXISTS (SELECT 1 FROM pruned_bindings)",
                [],
                |row| row.get(0),
            )?,
            packed: Vec::new(),
        })
    }

    pub fn load<'b>(&mut self, binding: &str) -> Result<BindingRow<'b>> {
        let remains = |row: &Row<'_>| {
            let last_seen = row.get(1)?;
            let marks = Marks::unpack(row.get_ref(2)?.as_blob()?, last_seen)?;
            Ok(BindingRow {
                place: Place::Pruned,
                observed_at: row.get(0)?,
                last_seen: Some(last_seen),
                marks,
                ..BindingRow::default()
            })
        };
        let whole = |row: &Row<'_>| {
            let stored = remains(row)?;
            let since =
                |column| Ok::<_, rusqlite::Error>(row.get::<_, Option<Time>>(column)?.or(stored.observed_at));
            Ok(BindingRow {
                place: Place::Row(row.get(3)?),
                worker: row.get::<_, Option<_>>(4)?.zip(since(5)?),
                liveness: row.get::<_, Option<_>>(6)?.zip(since(7)?),
                ..stored
            })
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
        if found.is_none() && self.any_pruned {
            let sql = "SELECT observed_at, last_seen, marks FROM pruned_bindings WHERE hash = ?";
            found = self.transaction.prepare_cached(sql)?.query_row([key(binding)], remains).optional()?;
        }
        Ok(found.unwrap_or_default())
    }

    /// A stored audit that is newer stays, unless it is dated after the machine's clock.
    pub fn save(&mut self, binding: &str, row: &BindingRow<'_>) -> Result<()> {
        let Some(last_seen) = row.last_seen else { return Ok(()) };
        row.marks.pack(last_seen, &mut self.packed)?;
        if let Place::Pruned = row.place {
            self.transaction
                .prepare_cached("DELETE FROM pruned_bindings WHERE hash = ?")?
                .execute([key(binding)])?;
        }
        let id = if let Place::Row(id) = row.place { Some(id) } else { None };
        if id.is_some() && row.assessed.is_none() {
            let sql = "UPDATE OR FAIL assessments SET last_seen = ?, marks = ? WHERE id = ?";
            self.transaction.prepare_cached(sql)?.execute((last_seen, &self.packed, id))?;
        } else {
            let (statement, first): (_, &dyn rusqlite::ToSql) =
                if id.is_some() { (&mut self.update, &id) } else { (&mut self.insert, &binding) };
            let earlier = |since: Option<Time>| since.filter(|_| since != row.observed_at);
            statement.execute(params![
                first,
                last_seen,
                self.packed,
                row.observed_at,
                row.assessed.map(|it| it.gate),
                row.assessed.map(|it| it.worker),
                row.assessed.map(|it| it.liveness),
                row.assessed.map(|it| it.boundary),
                earlier(row.worker.map(|(_, since)| since)),
                earlier(row.liveness.map(|(_, since)| since)),
                row.assessed.map(|it| it.traits.as_stored()),
                row.assessed.and_then(|it| it.behind.as_deref()),
                row.assessed.map(|it| &it.packed),
            ])?;
        }
        if let Some((at, boundary)) = row.audit {
            let horizon = Clock::default().now().plus(CLOCK_SKEW);
            let sql = "UPDATE assessments SET (audited_at, audit_state, audit) = (?1, ?2, ?3)
                       WHERE binding = ?4 AND NOT coalesce(audited_at > ?1 AND audited_at <= ?5, false)";
            self.transaction.prepare_cached(sql)?.execute((
                at,
                boundary.state,
                layout::pack_boundary(boundary)?,
                binding,
                horizon,
            ))?;
        }
        Ok(())
    }
}
