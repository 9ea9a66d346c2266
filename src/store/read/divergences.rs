//! Reading divergences: all of them at once, or the latest first and a page at a time.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::{OptionalExtension, params_from_iter};
use serde_json::value::RawValue;

use super::related::{Judged, Related};
use super::{Catalog, Logs, each};
use crate::model::glob::Wildcard;
use crate::model::time::Time;
use crate::readiness::divergence::{Classes, Divergence, RowPlace, StoredRow};
use crate::store::columns::damaged;
use crate::store::home::OF_BINDING;
use crate::store::rows::{self, DivergenceRow};

const PAGE: usize = 512;
const FIRST: usize = 8 * PAGE;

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
            let (related, mut judged) = (Related::new(self, classes, places, now, true)?, Judged::default());
            for table in &related.tables {
                self.logs[table.1].query(|log| {
                    for row in
                        log.prepare_cached(&rows::select(table.0))?.query_map([], DivergenceRow::read)?
                    {
                        let divergence = related.judge(row?, *table, &mut judged);
                        if let Err(error) = divergence.and_then(|it| it.map_or(Ok(()), &mut visit)) {
                            return Ok(Err(error));
                        }
                    }
                    Ok(Ok(()))
                })??;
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
        let (related, mut judged) = (self.related(catalog, now)?, Judged::default());
        let mut visit_page = |page: &[Listed]| {
            let mut divergences = self.frozen(|| self.page(page, &related, filter, &mut judged))?;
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
            (Some(glob), Some(_)) if glob.is_literal() => format!("{OF_BINDING} AND +"),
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
        filter: &Filter,
        judged: &mut Judged,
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
                divergences.extend(related.judge(row, (false, *log), judged)?);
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
