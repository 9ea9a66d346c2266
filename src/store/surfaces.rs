//! What is kept per surface: hourly tallies, what was seen on each day, timings and losses.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rusqlite::{OptionalExtension, Result, Transaction, params};

use super::columns;
use crate::compare::evidence::{Loss, MAX_SURFACES, Seen, Sighted, Tally};
use crate::compare::timing::Side;
use crate::compare::{Comparison, Lack, Origin, Outcome, RulesFingerprint, word_of};
use crate::model::time::{DAY, HOUR, Time};
use crate::policy::answer::Answer;

/// How many of a day's logics, answers and so on are kept. Readiness needs the latest few.
const LATEST: usize = 16;

/// One surface's part of a batch.
pub(super) struct SurfaceDelta {
    answer: Option<Answer>,
    pub tallies: BTreeMap<Time, Tally>,
    days: BTreeMap<Time, Day>,
    timings: BTreeMap<(Time, Side, i32), u64>,
}

#[derive(Default)]
struct Day {
    logics: Latest<RulesFingerprint>,
    origins: Latest<Origin>,
    /// Of agreements. Answers become their words only when they are saved.
    old_answers: Latest<CompactString>,
    new_answers: Latest<CompactString>,
    reasons: Latest<&'static str>,
    /// Old answers beside an unknown new one.
    undecided: Latest<CompactString>,
    noisy: Latest<CompactString>,
}

/// The most recently seen few of something.
struct Latest<T>(Vec<(T, Seen)>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Latest<T> {
    fn see<V: PartialEq<T> + ?Sized>(&mut self, value: &V, seen: Seen, own: impl FnOnce(&V) -> T) {
        if self.0.len() == LATEST && self.0.iter().all(|(_, known)| known.last_seen >= seen.last_seen) {
            // None is displaced, and this spares comparing a stream of distinct values with all the others.
        } else if let Some((_, known)) = self.0.iter_mut().find(|(known, _)| *value == *known) {
            known.merge(seen);
        } else if self.0.len() < LATEST {
            self.0.push((own(value), seen));
        } else if let Some(oldest) = self.0.iter_mut().min_by_key(|(_, known)| known.last_seen) {
            *oldest = (own(value), seen);
        }
    }

    fn as_text(&self, text: impl Fn(&T) -> CompactString) -> Vec<(CompactString, Seen)> {
        self.0.iter().map(|(value, seen)| (text(value), *seen)).collect()
    }
}

/// So that an answer takes one of a day's places, however many reasons it has.
fn without_reason(answer: Option<Answer>, text: &str) -> &str {
    answer.and_then(|_| text.split_once(':')).map_or(text, |(word, _)| word)
}

/// Whether the old check answered and the new one could not. A record's old value counts only if it is one of the
/// answer's own words: any other may be private, and is in no row that a purge could find it by.
fn lacks_only_new_answer(Comparison { answer, origin, outcome, old, lacks, .. }: &Comparison) -> bool {
    let is_word = |of: Answer| *origin != Origin::Record || of.words().contains(&&*word_of(*answer, old));
    *outcome == Outcome::Undecided && *lacks == Lack::NewAnswer && answer.is_some_and(is_word)
}

impl SurfaceDelta {
    pub fn new(answer: Option<Answer>) -> Self {
        Self { answer, tallies: BTreeMap::new(), days: BTreeMap::new(), timings: BTreeMap::new() }
    }

    /// Returns the bytes that this added.
    pub fn add(&mut self, at: Time, comparison: &Comparison, count: u64) -> usize {
        let (tally, mut bytes) = (Tally::of(comparison.outcome, at, count), 0);
        self.tallies.entry(at.floor(HOUR)).and_modify(|sum| sum.merge(tally)).or_insert_with(|| {
            bytes = 8 * size_of::<Tally>();
            tally
        });
        let day = self.days.entry(at.floor(DAY)).or_default();
        let (seen, answer) = (Seen { count, ..Seen::once(at) }, comparison.answer);
        day.logics.see(&comparison.logic, seen, Clone::clone);
        day.origins.see(&comparison.origin, seen, Clone::clone);
        if comparison.outcome == Outcome::Agreed {
            day.old_answers.see(without_reason(answer, comparison.agreed_old()), seen, |old| old.into());
            if answer.is_some() {
                day.new_answers.see(&comparison.new, seen, Clone::clone);
            }
            for code in comparison.reasons.codes(answer) {
                day.reasons.see(&code, seen, Clone::clone);
            }
        } else if lacks_only_new_answer(comparison) {
            day.undecided.see(without_reason(answer, &comparison.old), seen, |old| old.into());
        }
        bytes
    }

    /// Those of a record. Returns the bytes that this added.
    #[inline]
    pub fn add_details(&mut self, at: Time, buckets: [Option<i32>; 2], noisy: &[CompactString]) -> usize {
        let before = self.timings.len();
        for (side, bucket) in [Side::Old, Side::New].into_iter().zip(buckets) {
            if let Some(bucket) = bucket {
                *self.timings.entry((at.floor(DAY), side, bucket)).or_default() += 1;
            }
        }
        for pointer in noisy {
            self.days.entry(at.floor(DAY)).or_default().noisy.see(pointer, Seen::once(at), Clone::clone);
        }
        48 * (self.timings.len() - before)
    }

    /// Returns the surface's id, or `None` if the log has no room for another.
    pub fn register(&self, transaction: &Transaction<'_>, name: &str) -> Result<Option<i64>> {
        let sql = "INSERT INTO surfaces (name, answer) SELECT ?1, ?2
                   WHERE ?2 IS NOT NULL OR EXISTS (SELECT 1 FROM surfaces WHERE name = ?1)
                       OR (SELECT count(*) FROM surfaces) < ?3
                   ON CONFLICT DO UPDATE SET answer = coalesce(excluded.answer, answer) RETURNING id";
        let id = transaction
            .prepare_cached(sql)?
            .query_row(params![name, self.answer, MAX_SURFACES], |row| row.get(0));
        id.optional()
    }

    pub fn save(&self, transaction: &Transaction<'_>, id: i64) -> Result<()> {
        self.save_tallies(transaction, id)?;
        let word = |answer: &CompactString| word_of(self.answer, answer);
        for day in self.days.values() {
            sight(transaction, id, Sighted::Logic, day.logics.as_text(|logic| logic.to_string().into()))?;
            sight(transaction, id, Sighted::Origin, day.origins.as_text(|origin| origin.as_str().into()))?;
            sight(transaction, id, Sighted::OldAnswer, day.old_answers.as_text(word))?;
            sight(transaction, id, Sighted::Answer, day.new_answers.as_text(word))?;
            sight(transaction, id, Sighted::Reason, day.reasons.as_text(|code| (*code).into()))?;
            sight(transaction, id, Sighted::Undecided, day.undecided.as_text(word))?;
            sight(transaction, id, Sighted::Noise, day.noisy.as_text(Clone::clone))?;
        }
        let sql =
            "INSERT INTO timings VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET count = count + ?5";
        for ((day, side, bucket), count) in &self.timings {
            transaction.prepare_cached(sql)?.execute((day, id, side, bucket, count))?;
        }
        Ok(())
    }

    fn save_tallies(&self, transaction: &Transaction<'_>, id: i64) -> Result<()> {
        let mut select =
            transaction.prepare_cached("SELECT * FROM tallies WHERE hour = ? AND surface_id = ?")?;
        let mut replace =
            transaction.prepare_cached("REPLACE INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for (hour, mut sum) in self.tallies.iter().map(|(hour, sum)| (hour, *sum)) {
            if let Some(stored) = select.query_row((hour, id), |row| columns::tally(row, 2)).optional()? {
                sum.merge(stored);
            }
            replace.execute((
                hour,
                id,
                sum.agreed,
                sum.diverged,
                sum.undecided,
                sum.first_seen,
                sum.first_agreed,
                sum.last_agreed,
                sum.minutes,
                sum.not_compared,
            ))?;
        }
        Ok(())
    }
}

/// All of the values were seen on one day.
pub(super) fn sight(
    transaction: &Transaction<'_>,
    surface: i64,
    kind: Sighted,
    values: Vec<(CompactString, Seen)>,
) -> Result<()> {
    let Some(day) = values.first().map(|(_, seen)| seen.first_seen.floor(DAY)) else { return Ok(()) };
    let sql = "INSERT INTO sightings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
               ON CONFLICT DO UPDATE SET first_seen = min(first_seen, ?5), last_seen = max(last_seen, ?6), count = count + ?7";
    for (value, Seen { count, first_seen, last_seen }) in values {
        transaction.prepare_cached(sql)?.execute((
            day,
            surface,
            kind,
            value.as_str(),
            first_seen,
            last_seen,
            count,
        ))?;
    }
    let sql = "DELETE FROM sightings WHERE (day, surface_id, kind) = (?1, ?2, ?3) AND value IN (
               SELECT value FROM sightings WHERE (day, surface_id, kind) = (?1, ?2, ?3) ORDER BY last_seen DESC LIMIT -1 OFFSET ?4)";
    transaction.prepare_cached(sql)?.execute((day, surface, kind, LATEST)).map(drop)
}

/// Surface 0 is every surface that the source writes.
pub(super) fn lose(
    transaction: &Transaction<'_>,
    kind: Loss,
    surface: i64,
    count: u64,
    at: Time,
) -> Result<()> {
    let sql = "INSERT INTO losses VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT DO UPDATE SET count = count + ?4, last_seen = max(last_seen, ?5)";
    transaction.prepare_cached(sql)?.execute(params![at.floor(HOUR), kind, surface, count, at]).map(drop)
}
