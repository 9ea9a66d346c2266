//! Judging a divergence's rows as one, in whichever tables and logs they are.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::folded::FoldedOverlap;
use super::{Catalog, Logs, StoredBinding, each};
use crate::model::text::hash;
use crate::model::time::Time;
use crate::readiness::divergence::{Classes, Divergence, RowPlace, StoredRow};
use crate::store::home::OF_BINDING;
use crate::store::rows::{self, DivergenceRow};

/// With more logs, one pass that finds the shared bindings beats asking every log about each.
const FEW_LOGS: usize = 4;

/// One of the two tables of one log: whether it is the pruned one, and the log's place.
pub(super) type Table = (bool, usize);

/// The rows that were judged with an earlier one, and are yet to be passed over.
pub(super) type Judged = HashSet<RowPlace>;

/// Finds the other rows of a binding and surface.
pub(crate) struct Related<'a> {
    logs: &'a Logs,
    classes: &'a Classes,
    places: &'a [HashMap<i64, usize>],
    now: Time,
    /// Those that are not empty.
    pub(super) tables: Vec<Table>,
    /// If it was worked out.
    shared: Option<Shared>,
    folded: FoldedOverlap,
    selects: [String; 2],
}

#[derive(Default)]
struct Shared {
    /// Each binding and surface that is in several logs.
    split: HashSet<u64>,
    /// By binding and surface, and by its two answers, the tables of each divergence that is in several.
    twins: HashMap<[u64; 2], SmallVec<[u32; 2]>>,
}

fn key(first: &str, second: &str) -> u64 {
    hash(first.as_bytes()) ^ hash(second.as_bytes()).rotate_left(1)
}

impl Logs {
    /// For judging some of the divergences.
    pub fn related<'a>(&'a self, catalog: &'a Catalog, now: Time) -> Result<Related<'a>> {
        Related::new(self, &catalog.classes, &catalog.places, now, self.logs.len() > FEW_LOGS)
    }
}

impl<'a> Related<'a> {
    pub(super) fn new(
        logs: &'a Logs,
        classes: &'a Classes,
        places: &'a [HashMap<i64, usize>],
        now: Time,
        find_shared: bool,
    ) -> Result<Self> {
        let mut tables = Vec::new();
        for (place, log) in logs.logs.iter().enumerate() {
            let sql = "SELECT EXISTS (SELECT 1 FROM assessment_divergences), EXISTS (SELECT 1 FROM pruned_divergences)";
            let (live, pruned): (bool, bool) =
                log.query(|log| log.prepare_cached(sql)?.query_row([], |row| row.try_into()))?;
            tables.extend(live.then_some((false, place)).into_iter().chain(pruned.then_some((true, place))));
        }
        let selects = [false, true]
            .map(|is_pruned| format!("{} WHERE {OF_BINDING} AND surface = ?2", rows::select(is_pruned)));
        let folded = FoldedOverlap::find(logs)?;
        let mut related = Self { logs, classes, places, now, tables, shared: None, folded, selects };
        if find_shared && related.tables.len() > 1 {
            related.shared = Some(related.find_shared()?);
        }
        Ok(related)
    }

    fn find_shared(&self) -> Result<Shared> {
        let mut all = Vec::new();
        for (place, (is_pruned, log)) in self.tables.iter().enumerate() {
            let sql = format!("SELECT binding, surface, old, new FROM {}", rows::table(*is_pruned));
            self.logs.logs[*log].query(|log| {
                each(log, &sql, [], |row| {
                    let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
                    all.push(([key(text(0)?, text(1)?), key(text(2)?, text(3)?)], place as u32));
                    Ok(())
                })
            })?;
        }
        all.sort_unstable();
        all.dedup();
        let (mut shared, log_of) = (Shared::default(), |table: u32| self.tables[table as usize].1);
        for pair in all.windows(2) {
            let [([one, _], table), ([other, _], other_table)] = [pair[0], pair[1]];
            shared.split.extend((one == other && log_of(table) != log_of(other_table)).then_some(one));
        }
        for twins in all.chunk_by(|left, right| left.0 == right.0).filter(|tables| tables.len() > 1) {
            shared.twins.insert(twins[0].0, twins.iter().map(|(_, table)| *table).collect());
        }
        Ok(shared)
    }

    /// `None` if its class is newer than the classes that were read.
    fn stored(&self, row: DivergenceRow, (is_pruned, log): Table) -> Option<StoredRow> {
        let class = *self.places[log].get(&row.class_id)?;
        Some(row.into_stored(is_pruned, log, class))
    }

    fn rows_in(&self, (is_pruned, log): Table, binding: &str, surface: &str) -> Result<Vec<DivergenceRow>> {
        self.logs.logs[log].query(|log| {
            let mut select = log.prepare_cached(&self.selects[usize::from(is_pruned)])?;
            select.query_map((binding, surface), DivergenceRow::read)?.collect()
        })
    }

    /// The divergence that this row is part of, unless another of its rows came first.
    pub(super) fn judge(
        &self,
        row: DivergenceRow,
        table: Table,
        judged: &mut Judged,
    ) -> Result<Option<Divergence>> {
        let place = RowPlace { is_pruned: table.0, log: table.1, id: row.id };
        if !judged.is_empty() && judged.remove(&place) {
            return Ok(None);
        }
        let mut is_split = self.folded.has(&row, table.1);
        let others: SmallVec<[Table; 4]> = match &self.shared {
            _ if row.binding.is_empty() => SmallVec::new(),
            Some(shared) => {
                let keys = [key(&row.binding, &row.surface), key(&row.old, &row.new)];
                is_split |= shared.split.contains(&keys[0]);
                shared
                    .twins
                    .get(&keys)
                    .into_iter()
                    .flatten()
                    .map(|place| self.tables[*place as usize])
                    .collect()
            }
            None => self.tables.iter().copied().collect(),
        };
        let mut twins = Vec::new();
        for other in others.into_iter().filter(|other| *other != table) {
            for found in self.rows_in(other, &row.binding, &row.surface)? {
                is_split |= other.1 != table.1;
                if (&found.old, &found.new) == (&row.old, &row.new) {
                    twins.extend(self.stored(found, other));
                }
            }
        }
        let Some(row) = self.stored(row, table) else { return Ok(None) };
        judged.extend(twins.iter().map(|twin| twin.place));
        Ok(self.classes.judge(row, twins, is_split, self.now))
    }

    /// Those that still have a row in one of the binding's logs.
    pub fn divergences_of(&self, stored: &StoredBinding, surface: &str) -> Result<Vec<Divergence>> {
        let (mut divergences, mut judged) = (Vec::new(), Judged::default());
        for table in stored.logs.iter().map(|log| (false, *log)) {
            for row in self.rows_in(table, &stored.binding, surface)? {
                divergences.extend(self.judge(row, table, &mut judged)?);
            }
        }
        Ok(divergences)
    }
}
