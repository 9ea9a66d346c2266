//! Reading divergences: all of them at once, or the latest first and a page at a time.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::{OptionalExtension, params_from_iter};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::folded::FoldedOverlap;
use super::{Catalog, Logs};
use crate::model::glob::Wildcard;
use crate::model::text::hash;
use crate::model::time::Time;
use crate::readiness::divergence::{Classes, Divergence, RowPlace, StoredRow};
use crate::store::columns::damaged;
use crate::store::each;
use crate::store::rows::{self, DivergenceRow};

const PAGE: usize = 512;
const FIRST: usize = 8 * PAGE;
/// With more logs, one pass that finds the shared bindings beats asking every log about each.
const FEW_LOGS: usize = 4;

#[derive(Default)]
pub(crate) struct Filter {
    pub binding: Option<Wildcard>,
    /// In lower case.
    pub surface: Option<Wildcard>,
    pub since: Option<Time>,
}

/// What a row has beyond its sightings, as JSON.
#[derive(Default)]
pub(crate) struct Details {
    pub facts: Option<Box<RawValue>>,
    pub recorded: Option<Box<RawValue>>,
}

/// One of the two tables of one log: whether it is the pruned one, and the log's place.
type Table = (bool, usize);

/// Finds the other rows of a binding and surface.
struct Related<'a> {
    logs: &'a Logs,
    places: &'a [HashMap<i64, usize>],
    /// Those that are not empty.
    tables: Vec<Table>,
    /// If it was worked out: the tables of each binding and surface that is in several.
    shared: Option<HashMap<u64, SmallVec<[u32; 2]>>>,
    folded: FoldedOverlap,
    selects: [String; 2],
}

fn key(binding: &str, surface: &str) -> u64 {
    hash(binding.as_bytes()) ^ hash(surface.as_bytes()).rotate_left(1)
}

impl<'a> Related<'a> {
    fn new(logs: &'a Logs, places: &'a [HashMap<i64, usize>], find_shared: bool) -> Result<Self> {
        let mut tables = Vec::new();
        for (place, log) in logs.logs.iter().enumerate() {
            let sql = "SELECT EXISTS (SELECT 1 FROM assessment_divergences), EXISTS (SELECT 1 FROM pruned_divergences)";
            let (live, pruned): (bool, bool) =
                log.query(|log| log.query_row(sql, [], |row| row.try_into()))?;
            tables.extend(live.then_some((false, place)).into_iter().chain(pruned.then_some((true, place))));
        }
        let selects = [false, true].map(|is_pruned| {
            format!("{} WHERE {} AND surface = ?2", rows::select(is_pruned), rows::of_binding(is_pruned))
        });
        let mut related =
            Self { logs, places, tables, shared: None, folded: FoldedOverlap::find(logs)?, selects };
        if find_shared && related.tables.len() > 1 {
            related.shared = Some(related.find_shared()?);
        }
        Ok(related)
    }

    fn find_shared(&self) -> Result<HashMap<u64, SmallVec<[u32; 2]>>> {
        let mut all = Vec::new();
        for (place, (is_pruned, log)) in self.tables.iter().enumerate() {
            let sql = format!("SELECT binding, surface FROM {}", rows::table(*is_pruned));
            self.logs.logs[*log].query(|log| {
                each(log, &sql, [], |row| {
                    all.push((key(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?), place as u32));
                    Ok(())
                })
            })?;
        }
        all.sort_unstable();
        all.dedup();
        let shared = all.chunk_by(|left, right| left.0 == right.0).filter(|tables| tables.len() > 1);
        Ok(shared.map(|tables| (tables[0].0, tables.iter().map(|(_, table)| *table).collect())).collect())
    }

    /// `None` if its class is newer than the classes that were read.
    fn stored(&self, row: DivergenceRow, (is_pruned, log): Table) -> Option<StoredRow> {
        let class = *self.places[log].get(&row.class_id)?;
        Some(row.into_stored(is_pruned, log, class))
    }

    fn judge(
        &self,
        row: DivergenceRow,
        table: Table,
        classes: &Classes,
        now: Time,
    ) -> Result<Option<Divergence>> {
        let mut related = Vec::new();
        let others: SmallVec<[Table; 4]> = match &self.shared {
            _ if row.binding.is_empty() => SmallVec::new(),
            Some(shared) => shared
                .get(&key(&row.binding, &row.surface))
                .into_iter()
                .flatten()
                .map(|place| self.tables[*place as usize])
                .collect(),
            None => self.tables.iter().copied().collect(),
        };
        for other in others.into_iter().filter(|other| *other != table) {
            self.logs.logs[other.1].query(|log| {
                let mut select = log.prepare_cached(&self.selects[usize::from(other.0)])?;
                let mut found = select.query_map((&*row.binding, &*row.surface), DivergenceRow::read)?;
                found.try_for_each(|row| row.map(|row| related.extend(self.stored(row, other))))
            })?;
        }
        let is_split =
            self.folded.has(&row, table.1) || related.iter().any(|other| other.place.log != table.1);
        Ok(self.stored(row, table).and_then(|row| classes.judge(row, related, is_split, now)))
    }
}

impl Logs {
    /// Every divergence, pruned ones included, in no order.
    pub fn each_divergence(
        &self,
        catalog: &Catalog,
        now: Time,
        visit: impl FnMut(Divergence) -> Result<()>,
    ) -> Result<()> {
        self.each_by(&catalog.classes, &catalog.places, now, visit)
    }

    pub(super) fn each_by(
        &self,
        classes: &Classes,
        places: &[HashMap<i64, usize>],
        now: Time,
        mut visit: impl FnMut(Divergence) -> Result<()>,
    ) -> Result<()> {
        self.frozen(|| {
            let related = Related::new(self, places, true)?;
            for table in &related.tables {
                let log = &self.logs[table.1];
                let mut select = log.query(|_| log.connection.prepare(&rows::select(table.0)))?;
                for row in log.query(|_| select.query_map([], DivergenceRow::read))? {
                    related.judge(log.query(|_| row)?, *table, classes, now)?.map_or(Ok(()), &mut visit)?;
                }
            }
            Ok(())
        })
    }

    /// Those that still have a row, the latest first. No lock is held while `visit` runs, so it may be slow.
    pub fn latest_divergences(
        &self,
        catalog: &Catalog,
        filter: &Filter,
        now: Time,
        mut visit: impl FnMut(Divergence) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let related = Related::new(self, &catalog.places, self.logs.len() > FEW_LOGS)?;
        let mut visit_page = |page: &[Listed]| {
            let mut divergences = self.frozen(|| self.page(page, &related, catalog, filter, now))?;
            divergences.sort_by(|Divergence { row: left, .. }, Divergence { row: right, .. }| {
                let order = |row: &StoredRow| Reverse(row.sightings.seen.last_seen);
                (order(left), &left.binding, catalog.classes.key(left.class)).cmp(&(
                    order(right),
                    &right.binding,
                    catalog.classes.key(right.class),
                ))
            });
            divergences
                .into_iter()
                .map(&mut visit)
                .find(|flow| !matches!(flow, Ok(ControlFlow::Continue(()))))
                .transpose()
        };
        let mut visit_all =
            |all: &[Listed]| all.chunks(PAGE).find_map(|page| visit_page(page).transpose()).transpose();
        // Most readers want only the first few, which need no more than the end of an index.
        let first = self.list(filter, Some(FIRST))?;
        if visit_all(&first)?.is_some() || first.len() < FIRST {
            return Ok(());
        }
        let done: HashSet<_> = first.iter().map(|listed| (listed.log, listed.id)).collect();
        let mut rest = self.list(filter, None)?;
        rest.retain(|listed| !done.contains(&(listed.log, listed.id)));
        visit_all(&rest).map(drop)
    }

    /// The latest first.
    fn list(&self, filter: &Filter, limit: Option<usize>) -> Result<Vec<Listed>> {
        let prefix = filter.binding.as_ref().map(Wildcard::prefix).filter(|prefix| !prefix.is_empty());
        let condition = match (&filter.binding, prefix) {
            (Some(glob), Some(_)) if glob.is_literal() => format!("{} AND +", rows::of_binding(false)),
            // No UTF-8 text has the byte FF, so this bounds all that start with the prefix.
            (_, Some(_)) => "home IN (SELECT +id FROM binding_ids WHERE binding >= ?1 AND binding < ?1 || x'ff' UNION ALL
                             SELECT home FROM assessment_divergences WHERE home >= ?1 AND home < ?1 || x'ff') AND +".to_owned(),
            _ => String::new(),
        };
        let since = filter.since.map_or(i64::MIN, Time::micros);
        let order =
            limit.map(|limit| format!("ORDER BY last_seen DESC, id DESC LIMIT {limit}")).unwrap_or_default();
        let sql = format!(
            "SELECT last_seen, id FROM assessment_divergences WHERE {condition}last_seen >= {since} {order}"
        );
        let mut all = Vec::new();
        for (place, log) in self.logs.iter().enumerate() {
            log.query(|log| {
                each(log, &sql, params_from_iter(prefix), |row| {
                    all.push(Listed { last_seen: row.get(0)?, log: place, id: row.get(1)? });
                    Ok(())
                })
            })?;
        }
        all.sort_unstable_by_key(|listed| Reverse(*listed));
        all.truncate(limit.unwrap_or(usize::MAX));
        Ok(all)
    }

    fn page(
        &self,
        page: &[Listed],
        related: &Related<'_>,
        catalog: &Catalog,
        filter: &Filter,
        now: Time,
    ) -> Result<Vec<Divergence>> {
        let sql = format!("{} WHERE id = ?", rows::select(false));
        let mut divergences = Vec::new();
        for Listed { log, id, .. } in page {
            let row = self.logs[*log]
                .query(|log| log.prepare_cached(&sql)?.query_row([id], DivergenceRow::read).optional())?;
            if let Some(row) = row
                && filter.binding.as_ref().is_none_or(|glob| glob.matches(&row.binding))
                && filter.surface.as_ref().is_none_or(|glob| glob.matches(&row.surface.to_lowercase()))
            {
                divergences.extend(related.judge(row, (false, *log), &catalog.classes, now)?);
            }
        }
        Ok(divergences)
    }

    /// Empty for a row that is pruned.
    pub fn details(&self, place: RowPlace) -> Result<Details> {
        let sql = "SELECT json, recorded FROM assessment_divergences AS row LEFT JOIN facts ON facts.id = facts_id WHERE row.id = ? AND NOT ?";
        let read = |row: &rusqlite::Row<'_>| {
            let json = |column| {
                row.get::<_, Option<String>>(column)?.map(RawValue::from_string).transpose().map_err(damaged)
            };
            Ok(Details { facts: json(0)?, recorded: json(1)? })
        };
        let details = self.logs[place.log]
            .query(|log| log.prepare_cached(sql)?.query_row((place.id, place.is_pruned), read).optional())?;
        Ok(details.unwrap_or_default())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    last_seen: Time,
    log: usize,
    id: i64,
}
