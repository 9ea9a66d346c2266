//! Removing bindings from the log, and from its files.

use anyhow::ensure;
use compact_str::CompactString;
use rusqlite::{Result, Transaction};

use super::bindings::key;
use super::columns::text;
use super::facts::FactsTable;
use super::fold::Folder;
use super::forget::Forgotten;
use super::prune::with_deletion_allowed;
use super::row_counts::{BINDINGS, DIVERGENCES};
use super::rows::{self, DivergenceRow};
use super::{Log, each, explain};
use crate::compare::sample::rank;
use crate::model::glob::Wildcard;
use crate::model::traits::Traits;

/// What a purge takes.
#[derive(Default)]
pub(crate) struct Purged {
    pub bindings: u64,
    pub divergences: u64,
}

impl Log {
    /// Takes the matching bindings' assessments, divergences and facts; under `dry_run`, only counts them.
    pub fn purge(&mut self, glob: &Wildcard, dry_run: bool) -> anyhow::Result<Purged> {
        let purged = self.write(|transaction, _| {
            let sql = "SELECT binding FROM assessments UNION SELECT binding FROM assessment_divergences
                       UNION SELECT binding FROM agreements UNION SELECT binding FROM pruned_divergences WHERE binding != ''";
            let mut select = transaction.prepare(sql)?;
            let all = select.query_map([], |row| text(row, 0))?;
            let mut bindings = all.filter(|id| !matches!(id, Ok(id) if !glob.matches(id))).collect::<Result<Vec<_>>>()?;
            let mut purged = Purged { bindings: bindings.len() as u64, divergences: 0 };
            for binding in &bindings {
                let sql = "SELECT count(*) FROM assessment_divergences WHERE binding = ?";
                purged.divergences += transaction.prepare_cached(sql)?.query_row([&**binding], |row| row.get::<_, u64>(0))?;
            }
            if !dry_run {
                bindings.extend((glob.is_literal() && !glob.prefix().is_empty()).then(|| glob.prefix().into()));
                erase(transaction, &bindings)?;
            }
            Ok(purged)
        })?;
        if !dry_run {
            self.scrub()?;
        }
        Ok(purged)
    }

    /// Pages that were split or freed earlier may still hold the text, and so may the WAL.
    fn scrub(&self) -> anyhow::Result<()> {
        let checkpoint =
            || self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        let is_blocked: bool = self
            .connection
            .execute_batch("VACUUM")
            .and_then(|()| checkpoint())
            .map_err(|error| explain(&self.path, &error))?;
        ensure!(
            !is_blocked,
            "the rows are purged, but their text is still in {} and its -wal file, because another program is reading the log; \
             end that program and purge again",
            self.path.display()
        );
        Ok(())
    }
}

fn erase(transaction: &Transaction<'_>, bindings: &[CompactString]) -> Result<()> {
    let listed = "WHERE binding IN (SELECT value FROM json_each(?))";
    let list = [serde_json::json!(bindings).to_string()];
    let list = || rusqlite::params_from_iter(&list);
    let (mut forgotten, mut folder, mut facts) =
        (Forgotten::new(transaction)?, Folder::new(transaction), FactsTable::default());

    let mut forget = |row: &rusqlite::Row<'_>| forgotten.add_losses(row.get_ref(0)?.as_blob()?, row.get(1)?);
    each(
        transaction,
        &format!("DELETE FROM assessments {listed} RETURNING marks, last_seen"),
        list(),
        &mut forget,
    )?;
    for binding in bindings {
        let mut delete = transaction
            .prepare_cached("DELETE FROM pruned_bindings WHERE hash = ? RETURNING marks, last_seen")?;
        delete.query_map([key(binding)], &mut forget)?.collect::<Result<()>>()?;
        transaction
            .prepare_cached("DELETE FROM forgotten_bindings WHERE rank = ?")?
            .execute([rank(binding)])?;
    }
    each(transaction, &format!("DELETE FROM agreements {listed} RETURNING facts_id"), list(), |row| {
        row.get(0).map(|id| facts.release(id))
    })?;
    for is_pruned in [false, true] {
        each(transaction, &format!("{} {listed}", rows::select(is_pruned)), list(), |row| {
            let row = DivergenceRow::read(row)?;
            facts.release(row.facts_id);
            folder.add_as(row, is_pruned, |row| row.sightings.traits = vec![Traits::unknown()])
        })?;
        let sql = format!("DELETE FROM {} {listed}", rows::table(is_pruned));
        with_deletion_allowed(transaction, || transaction.execute(&sql, list()).map(drop))?;
    }
    BINDINGS.count_again(transaction)?;
    DIVERGENCES.count_again(transaction)?;
    folder.save()?;
    let keys = serde_json::Value::from_iter(bindings.iter().map(|binding| key(binding))).to_string();
    transaction.execute(
        "UPDATE folded_bindings SET hash = NULL WHERE hash IN (SELECT value FROM json_each(?))",
        [keys],
    )?;
    forgotten.save()?;
    facts.delete_unused(transaction)
}
