//! A surface's clean run: where it begins, and what it holds. It is worked out when the log is read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use compact_str::{CompactString, format_compact};

use super::history::{History, Lost, SurfaceHistory};
use super::verdict::Share;
use crate::compare::evidence::{Loss, Sighted, Tally};
use crate::compare::timing::{Percentiles, Side};
use crate::compare::{Origin, word_of};
use crate::de::words::words;
use crate::model::text::Token;
use crate::model::time::{DAY, MINUTE, Time};
use crate::policy::surface::Surface;

words! {
    /// What the clean run begins after.
    pub(crate) enum Restart {
        Divergence = "divergence",
        Resolve = "resolve",
        /// The last sighting of another policy, release of the rules or recorded version.
        Logic = "logic",
        /// The last sighting of all, as the policy was edited since.
        Edit = "edit",
    }
}

pub(super) struct SeenAnswers {
    pub old: BTreeSet<CompactString>,
    pub new: BTreeSet<CompactString>,
    pub reasons: BTreeSet<CompactString>,
}

impl SeenAnswers {
    /// How many old answers there were. Words that agree with the same ones of the new answers count as one,
    /// and so do errors if no value ever came.
    pub fn told_apart(&self, surface: Option<&Surface>) -> usize {
        if self.are_all_errors(surface) {
            return 1;
        }
        let sense = |old: &CompactString| match surface.and_then(|it| it.meaning(&Token::new(old))) {
            Some(meaning) => {
                self.new.iter().filter(|new| meaning.agrees_with.contains(&new.as_str())).cloned().collect()
            }
            None => vec![CompactString::default(), old.clone()],
        };
        self.old.iter().map(sense).collect::<BTreeSet<Vec<_>>>().len()
    }

    /// Whether both sides only ever raised the surface's `errors`.
    pub fn are_all_errors(&self, surface: Option<&Surface>) -> bool {
        let Some(Surface { answer, rules, .. }) = surface else { return false };
        let errors = rules.errors.iter().map(|kind| word_of(*answer, &format_compact!("error:{}", kind.0)));
        !self.old.is_empty() && self.old.is_subset(&errors.collect())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Churn {
    /// It is the recorded version that differs, and not the policy.
    pub is_version: bool,
    /// Two run side by side, rather than each after the last.
    pub take_turns: bool,
}

pub(super) struct CleanRun<'a> {
    history: &'a History,
    surface: &'a SurfaceHistory,
    /// `None` if nothing ever restarted it.
    pub start: Option<(Time, Restart)>,
}

impl<'a> CleanRun<'a> {
    pub fn new(history: &'a History, name: &str, surface: &'a SurfaceHistory) -> Self {
        let logics = surface.logics();
        let restarts = [
            (surface.last_unwaived, Restart::Divergence),
            (history.classes.rulings.last_resolve(name), Restart::Resolve),
            (logics.iter().rev().nth(1).map(|logic| logic.last), Restart::Logic),
            (logics.last().map(|logic| logic.last).filter(|_| surface.superseded), Restart::Edit),
        ];
        let start = restarts.into_iter().filter_map(|(at, why)| Some((at?, why))).max();
        Self { history, surface, start }
    }

    pub fn holds(&self, at: Time) -> bool {
        self.is_after_start(at) && at <= self.history.horizon()
    }

    fn is_after_start(&self, at: Time) -> bool {
        self.start.is_none_or(|(start, _)| at > start)
    }

    /// Times at which there was an agreement, in order: the first and last of each hour, and the minutes between.
    pub fn agreements(&self) -> impl Iterator<Item = Time> {
        let of_hour = |(hour, tally): (&Time, &Tally)| {
            let (hour, Tally { first_agreed: first, last_agreed: last, minutes, .. }) = (*hour, *tally);
            let marked = (0..60)
                .filter(move |minute| minutes >> minute & 1 == 1)
                .map(move |minute| hour.plus(MINUTE * minute));
            first
                .into_iter()
                .chain(marked.filter(move |at| Some(*at) > first && Some(*at) < last))
                .chain(last)
        };
        self.surface.tallies.iter().flat_map(of_hour).filter(|at| self.holds(*at))
    }

    /// Each agreement, with the run's length by then. No gap counts for more than `max_silence`.
    pub fn progress(&self, max_silence: Duration) -> impl Iterator<Item = (Duration, Time)> {
        self.agreements().scan((Duration::ZERO, None), move |(span, previous), at| {
            *span +=
                previous.replace(at).map_or(Duration::ZERO, |previous| at.since(previous).min(max_silence));
            Some((*span, at))
        })
    }

    /// The answers and reasons of the agreed and the waived sightings.
    pub fn seen(&self) -> SeenAnswers {
        let agreed = |kind| {
            let in_run = self.surface.sighted(kind).filter(|(_, at)| self.holds(*at));
            in_run.map(|(value, _)| value.clone()).collect()
        };
        let answer = self.surface.answer;
        let mut seen = SeenAnswers {
            old: agreed(Sighted::OldAnswer),
            new: agreed(if answer.is_some() { Sighted::Answer } else { Sighted::OldAnswer }),
            reasons: agreed(Sighted::Reason),
        };
        let waived = self.surface.waived.iter().filter(|it| !it.is_undecided && self.holds(it.last_seen));
        for class in waived.map(|waived| waived.class).collect::<BTreeSet<_>>() {
            let key = self.history.classes.key(class);
            // A class that has only the kinds of its values does not show that they varied.
            seen.old.extend((!key.old.starts_with('(')).then(|| word_of(answer, &key.old)));
            seen.new.extend((!key.new.starts_with('(')).then(|| word_of(answer, &key.new)));
            seen.reasons.extend(answer.and(key.new.split_once(':')).map(|(_, reason)| reason.into()));
        }
        seen
    }

    /// What keeps restarting the run, if waiting alone would not end that.
    pub fn churn(&self, clean_for: Duration, max_silence: Duration) -> Option<Churn> {
        let logics = self.surface.logics();
        let [earlier @ .., previous, current] = &logics[..] else { return None };
        let is_recent = |limit| self.history.now.since(previous.last) <= limit;
        let take_turns = previous.last > current.first && is_recent(max_silence);
        let changes_often =
            is_recent(clean_for) && earlier.last().is_some_and(|it| previous.last.since(it.last) < clean_for);
        let is_version = previous.name.split(' ').next() == current.name.split(' ').next();
        (self.start.is_some_and(|(_, why)| why == Restart::Logic) && (take_turns || changes_often))
            .then_some(Churn { is_version, take_turns })
    }

    /// Of the last week that the current logic ran in.
    pub fn timings(&self, side: Side) -> Option<Percentiles> {
        let days =
            self.surface.timings.keys().map(|(_, day, _)| *day).filter(|day| *day <= self.history.horizon());
        let first_day = days.max()?.minus(6 * DAY).max(self.surface.logics().last()?.first.floor(DAY));
        let mut buckets = BTreeMap::new();
        for ((of, day, bucket), count) in &self.surface.timings {
            if *of == side && (first_day..=self.history.horizon()).contains(day) {
                *buckets.entry(*bucket).or_default() += count;
            }
        }
        Percentiles::of(&buckets)
    }

    /// The hour in which the run begins is left out, unless all of it is in the run.
    fn sum(&self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.surface.tallies.values().filter(|tally| self.holds(tally.first_seen)).map(count).sum()
    }

    pub fn observations(&self) -> u64 {
        self.sum(Tally::total)
    }

    pub fn undecided_comparisons(&self) -> u64 {
        self.sum(|tally| tally.undecided)
    }

    /// For each old answer, the comparisons in which the new one was unknown. The day on which the run begins is left
    /// out, unless all of that answer's are in the run. Waived sightings are decided, as far as the run can hold them.
    pub fn undecided_by_answer(&self) -> BTreeMap<CompactString, Share> {
        let mut shares = BTreeMap::<CompactString, Share>::new();
        for ((old, _), day) in self.surface.answer_days.iter().filter(|(_, day)| self.holds(day.first_seen)) {
            let share = shares.entry(old.clone()).or_default();
            share.count += day.undecided;
            share.of += day.undecided + day.agreed;
        }
        let mut waived = BTreeMap::<CompactString, u64>::new();
        for it in self.surface.waived.iter().filter(|it| !it.is_undecided && self.holds(it.last_seen)) {
            *waived.entry(self.history.old_answer_of(it.class)).or_default() += it.sightings;
        }
        let diverged = self.sum(|tally| tally.diverged);
        for (old, sightings) in waived {
            shares.entry(old).or_default().of += sightings.min(diverged);
        }
        shares
    }

    /// Sightings that are waived and show nothing, as a side failed or facts were missing. The log does not say
    /// how many of a divergence's came before the run, so all count, up to the number that diverged in it.
    pub fn waived_failures(&self) -> u64 {
        let failed =
            self.surface.waived.iter().filter(|it| it.is_undecided && self.is_after_start(it.last_seen));
        failed.map(|it| it.sightings).sum::<u64>().min(self.sum(|tally| tally.diverged))
    }

    /// Rejected or dropped by a source that writes this surface. The hour in which the run begins counts whole.
    pub fn losses(&self) -> impl Iterator<Item = &Lost> {
        let origins = self.surface.sighted(Sighted::Origin).filter_map(|(origin, _)| origin.parse().ok());
        let kinds: Vec<_> = origins
            .map(|origin| match origin {
                Origin::Legacy | Origin::Command | Origin::GitHub | Origin::Stock => Loss::Reconcile,
                Origin::Record => Loss::Record,
                Origin::Repository => Loss::Repository,
            })
            .collect();
        let losses = self.history.losses.iter();
        losses.filter(move |lost| kinds.contains(&lost.kind) && self.is_after_start(lost.last_seen))
    }

    /// Bindings that were pruned or purged while undecided.
    pub fn forgotten_bindings(&self) -> u64 {
        self.surface
            .losses
            .iter()
            .filter(|lost| self.is_after_start(lost.last_seen))
            .map(|lost| lost.count)
            .sum()
    }

    /// Whether any of its old answers were a stock predicate's, and not the host's own.
    pub fn is_computed(&self) -> bool {
        let latest = self.surface.sighted(Sighted::Origin).map(|(_, at)| at).max();
        let mut origins = self.surface.sighted(Sighted::Origin);
        origins.any(|(origin, at)| origin == Origin::Stock.as_str() && (self.holds(at) || Some(at) == latest))
    }
}
