//! Reading divergences and assessments. Results are collected first, so a slow consumer holds no lock.

use anyhow::Result;
use rusqlite::{OptionalExtension, params_from_iter};
use serde_json::value::RawValue;

use super::columns::{damaged, seen, text};
use super::{Log, each};
use crate::assessment::Assessment;
use crate::compare::evidence::{ClassKey, Divergence};
use crate::model::glob::Wildcard;
use crate::model::time::Time;

#[derive(Default)]
pub(crate) struct Filter {
    pub binding: Option<Wildcard>,
    /// In lower case.
    pub surface: Option<Wildcard>,
    /// Whether to read each row's `inputs`, which are most of its size.
    pub inputs: bool,
}

impl Log {
    /// The matching divergences, in no order.
    pub fn each_divergence(&mut self, filter: &Filter, mut visit: impl FnMut(Divergence)) -> Result<()> {
        let prefix = filter.binding.as_ref().map(Wildcard::prefix).filter(|prefix| !prefix.is_empty());
        let condition = match (&filter.binding, prefix) {
            (Some(glob), Some(_)) if glob.is_literal() => "binding = ?1",
            // No UTF-8 text has the byte FF, so this bounds all that start with the prefix.
            (_, Some(_)) => "binding >= ?1 AND binding < ?1 || x'ff'",
            _ => "true",
        };
        let inputs = if filter.inputs { "inputs" } else { "NULL" };
        let sql = format!(
            "SELECT binding, surface, old, new, direction, origin, count, first_seen, last_seen, {inputs}
             FROM assessment_divergences WHERE {condition}"
        );
        self.read(|transaction| {
            each(transaction, &sql, params_from_iter(prefix), |row| {
                let (binding, surface) = (text(row, 0)?, text(row, 1)?);
                if filter.binding.as_ref().is_none_or(|glob| glob.matches(&binding))
                    && filter.surface.as_ref().is_none_or(|glob| glob.matches(&surface.to_lowercase()))
                {
                    visit(Divergence {
                        binding,
                        class: ClassKey { surface, old: text(row, 2)?, new: text(row, 3)? },
                        direction: row.get(4)?,
                        origin: row.get(5)?,
                        seen: seen(row, 6)?,
                        inputs: row
                            .get::<_, Option<String>>(9)?
                            .map(RawValue::from_string)
                            .transpose()
                            .map_err(damaged)?,
                    });
                }
                Ok(())
            })
        })
    }

    /// `None` if the log does not know the binding; `Some(None)` if it was recorded but never assessed.
    pub fn assessment(&mut self, binding: &str) -> Result<Option<Option<(Time, Assessment)>>> {
        self.read(|transaction| {
            let sql =
                "SELECT coalesce(observed_at, last_seen), assessment FROM assessments WHERE binding = ?";
            let row = transaction
                .query_row(sql, [binding], |row| Ok(row.get::<_, Option<Time>>(0)?.zip(row.get(1)?)));
            row.optional()
        })
    }
}
