//! Finding the few traits that tell diverging bindings from agreeing ones, and testing them against chance.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::case::{Case, distinct, first, those};
use super::chance::Split;
use super::group::Group;
use crate::model::time::{MINUTE, Time};
use crate::model::traits::{Conditions, TraitPattern, name_of};

/// How many bindings of each side one search looks at.
const MAX_DIVERGING: usize = 300;
const MAX_AGREEING: usize = 700;
/// How many single traits are tried with a second.
const SEEDS: usize = 12;
/// The kinds of cause that share a group's allowance for chance: reasons, traits, pairs, edits and whole answers.
pub(super) const KINDS: f64 = 5.0;
/// The chance that is allowed in a further test of what has passed the main one.
const SECOND_LOOK: f64 = 0.002;

/// They say how values differ, which is the effect and no cause.
const EFFECTS: &[&str] = &["differs", "change"];
/// Parts of the assessment. Where a fact picks the same bindings, it says more.
const ANSWERS: &[&str] =
    &["gate", "decision", "missing", "worker", "liveness", "wake", "stuck", "boundary", "breach"];

/// A set of a table's rows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Rows(Vec<u64>);

impl Rows {
    fn none(rows: usize) -> Self {
        Self(vec![0; rows.div_ceil(64)])
    }

    fn add(&mut self, row: usize) {
        self.0[row / 64] |= 1 << (row % 64);
    }

    fn has(&self, row: usize) -> bool {
        self.0[row / 64] >> (row % 64) & 1 == 1
    }

    fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    fn and(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(left, right)| left & right).collect())
    }

    fn without(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(left, right)| left & !right).collect())
    }

    fn shared_with(&self, other: &Self) -> usize {
        self.0.iter().zip(&other.0).map(|(left, right)| (left & right).count_ones() as usize).sum()
    }
}

/// A trait, or its absence.
struct Term<'a> {
    text: &'a str,
    is_absent: bool,
    is_own_reason: bool,
    rows: Rows,
}

/// The rows that have some terms, or that an edit moves.
#[derive(Clone)]
pub(super) struct Pick {
    /// Places in the table's terms.
    terms: Vec<usize>,
    rows: Rows,
    pub split: Split,
    pub ln_chance: f64,
}

impl Pick {
    /// Higher is better. Among picks with many counterexamples, the best is the least likely by luck.
    pub fn merit(&self) -> (i64, i64) {
        let gain = self.split.gain();
        (gain.max(0), if gain > 0 { 0 } else { (-self.ln_chance * 100.0) as i64 })
    }
}

/// A row for each binding, and its terms.
pub(super) struct Table<'a, 'group> {
    group: &'group Group<'a>,
    pub cases: Vec<&'a Case>,
    all: Rows,
    diverging: Rows,
    /// The preferred one first. No two have the same rows.
    terms: Vec<Term<'a>>,
    /// The logarithm of the chance that one kind of cause may be found by luck.
    ln_allowed: f64,
}

impl<'a, 'group> Table<'a, 'group> {
    pub fn new(
        group: &'group Group<'a>,
        diverging: &[&'a Case],
        agreeing: &[&'a Case],
        allowed: f64,
    ) -> Self {
        let alone = those(diverging, Case::has_one_reason);
        let mut cases: Vec<_> = distinct(&alone).take(MAX_DIVERGING).collect();
        let count = cases.len();
        // Two observations of one binding are not independent.
        let has_diverged =
            |case: &Case| group.diverging.binary_search_by_key(&case.rank, |it| it.rank).is_ok();
        cases.extend(agreeing.iter().filter(|case| !has_diverged(case)).take(MAX_AGREEING));
        let none = Rows::none(cases.len());
        let ln_allowed = (allowed / KINDS).ln();
        let mut table =
            Self { group, cases, all: none.clone(), diverging: none, terms: Vec::new(), ln_allowed };
        (0..table.cases.len()).for_each(|row| table.all.add(row));
        (0..count).for_each(|row| table.diverging.add(row));
        if table.can_test() {
            table.terms = table.read_terms();
        }
        table
    }

    /// Whether even a perfect split would be unlikely enough.
    pub fn can_test(&self) -> bool {
        self.split(&self.diverging, &self.all).ln_chance() <= self.ln_allowed
    }

    pub fn diverging(&self) -> &[&'a Case] {
        first(&self.cases, self.diverging.count())
    }

    fn read_terms(&self) -> Vec<Term<'a>> {
        let none = || Rows::none(self.cases.len());
        let mut having = HashMap::<Cow<'a, str>, (&'a str, Rows)>::default();
        let mut doubting = HashMap::<&str, Rows>::default();
        for (row, case) in self.cases.iter().enumerate() {
            for text in case.traits.iter() {
                let key =
                    if text.contains(char::is_uppercase) { text.to_lowercase().into() } else { text.into() };
                having.entry(key).or_insert_with(|| (text, none())).1.add(row);
            }
            for name in case.traits.doubted() {
                doubting.entry(name).or_insert_with(none).add(row);
            }
        }
        let mut terms = Vec::new();
        for (text, rows) in having.into_values() {
            let name = name_of(text);
            // What one binding has can pass no test, and its absence says nothing.
            if rows.count() < 2 || EFFECTS.contains(&name) {
                continue;
            }
            let doubts = [name, "*"].into_iter().filter_map(|name| doubting.get(name));
            let lacking = doubts.fold(self.all.without(&rows), |known, doubted| known.without(doubted));
            terms.push(Term { text, is_absent: true, is_own_reason: false, rows: lacking });
            terms.push(Term {
                text,
                is_absent: false,
                is_own_reason: self.group.own_reasons().contains(&name),
                rows,
            });
        }
        terms.sort_by_cached_key(|term| {
            let name = name_of(term.text);
            let depth = if name == "path" { term.text.matches('/').count() } else { 0 };
            (
                !term.is_own_reason,
                term.is_absent,
                ANSWERS.contains(&name),
                name == "path",
                Reverse(depth),
                term.text,
            )
        });
        let mut seen = HashSet::from_iter([none(), self.all.clone()]);
        terms.retain(|term| seen.insert(term.rows.clone()));
        terms
    }

    fn split(&self, rows: &Rows, among: &Rows) -> Split {
        let of_diverging = among.shared_with(&self.diverging);
        let rows = rows.and(among);
        let diverging = rows.shared_with(&self.diverging);
        Split {
            diverging,
            of_diverging,
            agreeing: rows.count() - diverging,
            of_agreeing: among.count() - of_diverging,
        }
    }

    fn pick(&self, terms: Vec<usize>, rows: Rows) -> Pick {
        let split = self.split(&rows, &self.all);
        Pick { terms, rows, split, ln_chance: split.ln_chance() }
    }

    /// The rows that an edit moves, if that is no luck. `tried` edits were proposed, each in view of the traits.
    pub fn pick_by_edit(&self, tried: usize, moves: impl Fn(&Case) -> bool) -> Option<Pick> {
        let mut rows = Rows::none(self.cases.len());
        let tried = (tried + self.terms.len()) as f64;
        for (row, case) in self.cases.iter().enumerate() {
            if moves(case) {
                rows.add(row);
            }
            // The rest are counterexamples, which can only make it likelier.
            let is_due = row + 1 == self.diverging.count() || (row % 64 == 63 && !self.diverging.has(row));
            if is_due && !self.is_unlikely(&self.pick(Vec::new(), rows.clone()), tried) {
                return None;
            }
        }
        Some(self.pick(Vec::new(), rows))
            .filter(|pick| self.is_unlikely(pick, tried) && self.holds_in_its_time(pick))
    }

    fn is_unlikely(&self, pick: &Pick, tried: f64) -> bool {
        pick.split.stands_out() && pick.ln_chance + tried.max(1.0).ln() <= self.ln_allowed
    }

    /// Agreements are kept for longer than divergences, and a new version or label comes with much else. So a pick is
    /// tested again, on just the period that has both diverging bindings with it and bindings without it.
    fn holds_in_its_time(&self, pick: &Pick) -> bool {
        let span = |rows: Rows| {
            let spans =
                self.cases.iter().enumerate().filter(|(row, _)| rows.has(*row)).map(|(_, case)| case.span);
            spans.reduce(|all, span| (all.0.min(span.0), all.1.max(span.1))).unwrap_or((Time::MAX, Time::MAX))
        };
        let (with, without) = (span(pick.rows.and(&self.diverging)), span(self.all.without(&pick.rows)));
        let (from, to) = (with.0.max(without.0).minus(10 * MINUTE), with.1.min(without.1).plus(10 * MINUTE));
        let mut rows = Rows::none(self.cases.len());
        for (row, case) in self.cases.iter().enumerate() {
            if case.span.0 <= to && from <= case.span.1 {
                rows.add(row);
            }
        }
        self.split(&pick.rows, &rows).ln_chance() <= SECOND_LOOK.ln()
    }

    /// Every set of up to three terms that was tried and passed, the preferred first.
    fn passing(&self) -> Vec<Pick> {
        let count = self.terms.len() as f64;
        let reasons = self.terms.iter().filter(|term| term.is_own_reason).count() as f64;
        let singles =
            self.terms.iter().enumerate().map(|(place, term)| self.pick(vec![place], term.rows.clone()));
        let mut seeds: Vec<_> = singles.filter(|pick| pick.ln_chance < 0.0).collect();
        let tried = |pick: &Pick| if self.terms[pick.terms[0]].is_own_reason { reasons } else { count };
        let mut passing: Vec<_> =
            seeds.iter().filter(|pick| self.is_unlikely(pick, tried(pick))).cloned().collect();
        for (size, most) in [(2, SEEDS), (3, 2)] {
            seeds.retain(|pick| pick.split.agreeing > 0);
            seeds.sort_by(|left, right| left.ln_chance.total_cmp(&right.ln_chance));
            seeds = seeds.iter().take(most).flat_map(|seed| self.narrowed(seed)).collect();
            passing.extend(seeds.iter().filter(|pick| self.is_unlikely(pick, count.powi(size))).cloned());
        }
        passing
    }

    /// The seed with each further term that tells its own rows apart, as long as every term is still needed.
    fn narrowed(&self, seed: &Pick) -> Vec<Pick> {
        let adds_to = |term: usize, rows: &Rows, allowed: f64| {
            let split = self.split(&self.terms[term].rows, rows);
            split.stands_out() && split.ln_chance() <= allowed.ln()
        };
        let narrow = |added: usize| {
            let term = &self.terms[added];
            // That a second check has failed as well is no part of the cause.
            let is_rival = |other: &usize| {
                let other = &self.terms[*other];
                (other.is_own_reason || term.is_own_reason) && name_of(other.text) == name_of(term.text)
            };
            if seed.terms.iter().any(is_rival) || !adds_to(added, &seed.rows, 0.01 / self.terms.len() as f64)
            {
                return None;
            }
            let mut terms = [&seed.terms[..], &[added]].concat();
            terms.sort_unstable();
            let is_needed = |needed: &usize| {
                let others = terms.iter().filter(|other| *other != needed);
                adds_to(
                    *needed,
                    &others.fold(self.all.clone(), |rows, it| rows.and(&self.terms[*it].rows)),
                    SECOND_LOOK,
                )
            };
            seed.terms.iter().all(is_needed).then(|| self.pick(terms.clone(), seed.rows.and(&term.rows)))
        };
        (0..self.terms.len()).filter_map(narrow).collect()
    }

    /// The best cause among the traits. With `like`, only those that pick nearly what that edit does.
    pub fn best(&self, like: Option<&Pick>) -> Option<(Pick, Conditions)> {
        let mut passing = self.passing();
        if let Some(edit) = like {
            let fixed = edit.rows.and(&self.diverging);
            passing.retain(|pick| {
                let shared = 10 * pick.rows.shared_with(&fixed);
                shared >= 9 * fixed.count().max(pick.split.diverging)
                    && pick.ln_chance <= edit.ln_chance / 3.0
            });
        }
        passing.sort_by_key(|pick| (Reverse(pick.merit()), pick.terms.len()));
        // "Check a failed" says more than "check b did not", and two such causes should come out apart.
        let names_a_value = |best: &Pick, other: &Pick| {
            let [term] = other.terms[..] else { return false };
            let is_its_absence = |it: &usize| {
                self.terms[*it].is_absent && name_of(self.terms[*it].text) == name_of(self.terms[term].text)
            };
            let is_sharp = other.split.gain() > 0 || self.terms[term].is_own_reason;
            !self.terms[term].is_absent
                && is_sharp
                && name_of(self.terms[term].text) != "label"
                && best.terms.iter().all(is_its_absence)
        };
        let positive =
            passing.first().and_then(|best| passing.iter().find(|other| names_a_value(best, other)));
        positive.into_iter().chain(&passing).take(20).find_map(|pick| {
            let conditions = self.conditions(pick)?;
            let on_old = first(&self.group.agreeing_on_old, MAX_AGREEING);
            let agreeing = on_old.iter().filter(|case| case.meets(&conditions)).count();
            let stands_out = Split { agreeing, of_agreeing: on_old.len(), ..pick.split }.stands_out();
            (stands_out && self.holds_in_its_time(pick)).then(|| (pick.clone(), conditions))
        })
    }

    fn conditions(&self, pick: &Pick) -> Option<Conditions> {
        let mut conditions = Conditions::default();
        for term in pick.terms.iter().map(|place| &self.terms[*place]) {
            let list = if term.is_absent { &mut conditions.unless } else { &mut conditions.when };
            list.push(TraitPattern::exactly(term.text).ok()?);
        }
        Some(conditions)
    }
}
