//! Removing bindings from the log, and from its files.

use std::collections::BTreeSet;

use anyhow::ensure;
use compact_str::CompactString;
use foldhash::HashSet;
use rusqlite::{Result, Transaction};
use smallvec::smallvec;

use super::bindings::key;
use super::columns::{Json, text};
use super::fold::Folder;
use super::forget::Forgotten;
use super::home::OF_BINDING;
use super::prune::with_deletion_allowed;
use super::row_counts::{BINDINGS, DIVERGENCES};
use super::rows::{self, DivergenceRow};
use super::trait_sets::{TRAITS, TraitSets};
use super::{Log, each, explain, sweep};
use crate::compare::sample::rank;
use crate::compare::sightings::Part;
use crate::model::glob::Wildcard;
use crate::model::time::Time;
use crate::model::traits::Traits;

/// What a purge takes.
#[derive(Default)]
pub(crate) struct Purged {
    pub bindings: u64,
    pub divergences: u64,
}

/// The binding that `id` was split from: a task, for its run `TASK@TIME`, or a conversation, for its late verdict.
fn origin(id: &str) -> Option<&str> {
    let is_time = |text: &str| text.parse::<Time>().is_ok_and(|time| time.to_string() == text);
    let task = || id.rsplit_once('@').filter(|(_, at)| is_time(at)).map(|(task, _)| task);
    id.strip_suffix(Log::LATE_ENDING).or_else(task)
}

impl Log {
    /// Ends the binding of a verdict on a conversation that had no snapshot from its start.
    pub const LATE_ENDING: &str = "/late";

    /// Takes the assessments, divergences and facts of the matching bindings, and of those that were split from them.
    /// Under `dry_run`, only counts them.
    pub fn purge(&mut self, glob: &Wildcard, dry_run: bool) -> anyhow::Result<Purged> {
        let purged = self.write(|transaction, _| {
            let sql = "SELECT binding FROM assessments UNION SELECT binding FROM assessment_divergences
                       UNION SELECT binding FROM agreements UNION SELECT binding FROM pruned_divergences WHERE binding != ''";
            let (mut bindings, mut unnamed) = (Vec::new(), HashSet::default());
            if !glob.is_literal() {
                each(transaction, "SELECT hash FROM folded_bindings WHERE hash NOT NULL", [], |row| {
                    row.get(0).map(|hash| _ = unnamed.insert(hash))
                })?;
            }
            each(transaction, sql, [], |row| {
                let id = text(row, 0)?;
                unnamed.remove(&key(&id));
                if glob.matches(&id) || origin(&id).is_some_and(|origin| glob.matches(origin)) {
                    bindings.push(id);
                }
                Ok(())
            })?;
            let mut purged = Purged { bindings: bindings.len() as u64, divergences: 0 };
            for binding in &bindings {
                let sql = format!("SELECT count(*) FROM assessment_divergences WHERE {OF_BINDING}");
                purged.divergences += transaction.prepare_cached(&sql)?.query_row([&**binding], |row| row.get::<_, u64>(0))?;
            }
            if !dry_run {
                if glob.is_literal() && !glob.prefix().is_empty() {
                    bindings.extend(["", Self::LATE_ENDING].map(|ending| CompactString::from(glob.prefix()) + ending));
                }
                erase(transaction, &bindings, &unnamed, !glob.is_literal() && glob.as_str().trim_matches('*').is_empty())?;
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

/// `unnamed` has the hashes of folded bindings that may match too, which lose their text and keep their hash.
/// `is_all` takes every hash.
fn erase(
    transaction: &Transaction<'_>,
    bindings: &[CompactString],
    unnamed: &HashSet<i64>,
    is_all: bool,
) -> Result<()> {
    let listed = "WHERE binding IN (SELECT value FROM json_each(?))";
    let list = serde_json::json!(bindings).to_string();
    let (mut forgotten, mut folder) = (Forgotten::new(transaction)?, Folder::new(transaction));

    let mut forget = |row: &rusqlite::Row<'_>| forgotten.add_losses(row.get_ref(0)?.as_blob()?, row.get(1)?);
    each(
        transaction,
        &format!("DELETE FROM assessments {listed} RETURNING marks, last_seen"),
        [&list],
        &mut forget,
    )?;
    if is_all {
        each(transaction, "DELETE FROM pruned_bindings RETURNING marks, last_seen", [], &mut forget)?;
    }
    for binding in bindings {
        let mut delete = transaction
            .prepare_cached("DELETE FROM pruned_bindings WHERE hash = ? RETURNING marks, last_seen")?;
        delete.query_map([key(binding)], &mut forget)?.collect::<Result<()>>()?;
        transaction
            .prepare_cached("DELETE FROM forgotten_bindings WHERE rank = ?")?
            .execute([rank(binding)])?;
    }
    transaction.execute(&format!("DELETE FROM agreements {listed}"), [&list])?;
    let keys = || bindings.iter().map(|binding| key(binding));
    let suspects = serde_json::Value::from_iter(keys().chain(unnamed.iter().copied())).to_string();
    // A folded row has the traits that its bindings had in common, and they may be these alone.
    // A negative id stands for bindings whose hashes are gone, which may be any.
    let folded = format!(
        "WHERE binding = '' AND ({is_all} OR class_id IN (
             SELECT class_id FROM folded_bindings WHERE id < 0 OR hash IN (SELECT value FROM json_each(?))))"
    );
    for (is_pruned, chosen, values) in
        [(true, &*folded, &suspects), (false, listed, &list), (true, listed, &list)]
    {
        each(transaction, &format!("{} {chosen}", rows::select(is_pruned)), [values], |row| {
            let erase = |row: &mut DivergenceRow| row.sightings.traits = smallvec![Traits::unknown().into()];
            folder.add_as(DivergenceRow::read(row)?, is_pruned, erase)
        })?;
        let sql = format!("DELETE FROM {} {chosen}", rows::table(is_pruned));
        with_deletion_allowed(transaction, || transaction.execute(&sql, [values]).map(drop))?;
    }
    BINDINGS.count_again(transaction)?;
    DIVERGENCES.count_again(transaction)?;
    folder.save()?;
    transaction.execute(
        "UPDATE folded_bindings SET hash = NULL WHERE hash IN (SELECT value FROM json_each(?))",
        [serde_json::Value::from_iter(keys()).to_string()],
    )?;
    if is_all {
        transaction
            .execute_batch("DELETE FROM forgotten_bindings; UPDATE folded_bindings SET hash = NULL")?;
    }
    // Nothing says whose keys these hold. They only inform, and the next noisy line brings its own back.
    transaction.execute("DELETE FROM sightings WHERE kind = 'noise' AND value GLOB '*[^/*]*'", [])?;
    // An earlier purge may have spared a class for the sake of a binding that this one takes.
    let sql = format!("SELECT class_id FROM pruned_divergences WHERE binding = '' AND instr({TRAITS}, ?)");
    let mut select = transaction.prepare(&sql)?;
    let purged = select.query_map([Traits::unknown().as_stored()], |row| row.get(0))?;
    let classes = purged.collect::<Result<BTreeSet<_>>>()?;
    let classes = (!is_all).then_some(&classes);
    erase_pointers(transaction, classes)?;
    erase_words(transaction, classes)?;
    forgotten.save()?;
    sweep::sweep(transaction)
}

/// The classes in which some row still has a binding.
const KEPT: &str = "WITH kept AS (SELECT * FROM classes WHERE id IN (
    SELECT class_id FROM assessment_divergences UNION SELECT class_id FROM pruned_divergences WHERE binding != ''))";

/// A pointer may hold an object's key. Where one of these `classes`, or of all, has a pointer that no binding has any more,
/// it loses all its pointers. A stand-in could match a waiver that the real one did not.
fn erase_pointers(transaction: &Transaction<'_>, classes: Option<&BTreeSet<i64>>) -> Result<()> {
    let is_left_over = |pointer: &str| {
        format!(
            "{pointer} GLOB '*[^/*]*' AND (classes.surface_id, {pointer}) NOT IN (
                 {KEPT} SELECT surface_id, value ->> 'pointer' FROM kept, json_each(kept.differs))"
        )
    };
    let is_chosen = "(?1 IS NULL OR classes.id IN (SELECT value FROM json_each(?1)))";
    let in_rows = format!(
        "UPDATE pruned_divergences SET parts = ?2, traits_id = ?3 FROM classes
         WHERE classes.id = class_id AND binding = '' AND {is_chosen}
         AND EXISTS (SELECT 1 FROM json_each(parts) AS part WHERE {})",
        is_left_over("iif(part.type = 'array', part.value ->> 0, '')")
    );
    let unknown = TraitSets::new(transaction).store(&[Traits::unknown().into()])?;
    transaction.execute(&in_rows, (classes.map(Json), &*Part::store(&[Part::Rest]), unknown))?;
    let in_classes = format!(
        "UPDATE classes SET old = '(purged ' || id || ')', differs = '[]'
         WHERE {is_chosen} AND EXISTS (SELECT 1 FROM json_each(differs) AS difference WHERE {})",
        is_left_over("(difference.value ->> 'pointer')")
    );
    transaction.execute(&in_classes, [classes.map(Json)]).map(drop)
}

/// Short recorded values and errors also name classes and the answers that were seen. Removes those that no binding has any more,
/// from the answers and from these `classes`, or from all.
fn erase_words(transaction: &Transaction<'_>, classes: Option<&BTreeSet<i64>>) -> Result<()> {
    let is_left_over = |column: &str| {
        format!(
            "surface_id IN (SELECT id FROM surfaces WHERE answer IS NULL)
             AND {column} NOT IN ('true', 'false', 'null') AND {column} NOT GLOB '[(#]*'
             AND (surface_id, {column}) NOT IN (
                 {KEPT} SELECT surface_id, old FROM agreements
                 UNION SELECT surface_id, old FROM kept UNION SELECT surface_id, new FROM kept)"
        )
    };
    transaction.execute(
        &format!("DELETE FROM sightings WHERE kind IN ('old', 'answer') AND {}", is_left_over("value")),
        [],
    )?;
    for side in ["old", "new"] {
        // The id keeps classes apart that now have one name.
        let rename = format!(
            "UPDATE classes SET {side} = iif({side} GLOB 'error:*', 'error:', '') || '(purged ' || id || ')'
             WHERE (?1 IS NULL OR id IN (SELECT value FROM json_each(?1))) AND {}",
            is_left_over(side)
        );
        transaction.execute(&rename, [classes.map(Json)])?;
        let follow = format!(
            "UPDATE pruned_divergences SET {side} = classes.{side} FROM classes
             WHERE classes.id = class_id AND classes.{side} GLOB '*(purged *'"
        );
        transaction.execute(&follow, [])?;
    }
    Ok(())
}
