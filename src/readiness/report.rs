//! The readiness report. Its JSON is this, and every other format is drawn from it.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use serde::Serialize;

use super::advice::{self, Step};
use super::binding_counts::BindingCounts;
use super::clean_run::CleanRun;
pub(crate) use super::clean_run::Restart;
use super::history::{History, SurfaceHistory};
use super::triage::Status;
use super::verdict::{Blocker, Condition, Measures, Share, Verdict, conditions};
use crate::compare::evidence::{ClassKey, Seen, Tally};
use crate::compare::{Direction, Reasons};
use crate::model::glob::Wildcard;
use crate::model::time::{DAY, Time};
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::policy::surface::{PRE_PUSH, RUN};

/// The chart covers the days since the first comparison, within these bounds.
const CHART_DAYS: std::ops::RangeInclusive<u32> = 7..=90;

#[derive(Serialize)]
pub(crate) struct Report {
    /// There is a surface, and every one is ready.
    pub ready: bool,
    pub now: Time,
    /// The worst first.
    pub surfaces: Vec<SurfaceReport>,
    pub logs: Vec<LogReport>,
    pub max_silence_seconds: u64,
}

#[derive(Serialize)]
pub(crate) struct LogReport {
    pub path: String,
    pub last_seen: Option<Time>,
    pub silent: bool,
}

#[derive(Serialize)]
pub(crate) struct SurfaceReport {
    pub surface: CompactString,
    pub verdict: Verdict,
    pub blockers: Vec<Blocker>,
    pub clean_since: Option<Time>,
    /// What began the clean run, unless the first agreement did.
    pub restarted_by: Option<Restart>,
    pub clean_seconds: u64,
    pub last_agreed: Option<Time>,
    /// Distinct and agreed, in the clean run.
    pub bindings: u64,
    /// With 95% confidence, if bindings are independent.
    pub rate_upper_bound: Option<f64>,
    pub undecided_bindings: Share,
    pub lost_observations: Share,
    pub answers: Coverage,
    pub reasons: Coverage,
    pub retires: Option<String>,
    /// A stock predicate gave the old answers, and not the host.
    pub computed: bool,
    pub conditions: Vec<Condition>,
    /// The most urgent first.
    pub classes: Vec<ClassReport>,
    pub next: Vec<Step>,
    /// Over all of the log, not only the clean run.
    pub comparisons: Outcomes,
    pub days: Vec<Day>,
}

#[derive(Serialize)]
pub(crate) struct Coverage {
    pub seen: BTreeSet<CompactString>,
    pub never_seen: Vec<&'static str>,
}

impl Coverage {
    fn new(seen: BTreeSet<CompactString>, all: &[&'static str]) -> Self {
        Self { never_seen: all.iter().copied().filter(|word| !seen.contains(*word)).collect(), seen }
    }
}

#[derive(Serialize)]
pub(crate) struct ClassReport {
    #[serde(flatten)]
    pub key: ClassKey,
    pub status: Status,
    pub direction: Direction,
    #[serde(flatten)]
    pub seen: Seen,
    pub waiver_reason: Option<String>,
    pub examples: Vec<CompactString>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Outcomes {
    pub agreed: u64,
    pub waived: u64,
    pub diverged: u64,
    pub undecided: u64,
}

impl Outcomes {
    pub fn total(&self) -> u64 {
        self.agreed + self.waived + self.diverged + self.undecided
    }

    fn add(&mut self, tally: &Tally) {
        self.agreed += tally.agreed;
        self.diverged += tally.diverged;
        self.undecided += tally.undecided;
    }

    fn waive(&mut self, sightings: u64) {
        let moved = sightings.min(self.diverged);
        (self.waived, self.diverged) = (self.waived + moved, self.diverged - moved);
    }
}

#[derive(Serialize)]
pub(crate) struct Day {
    pub day: Time,
    #[serde(flatten)]
    pub outcomes: Outcomes,
    /// Nothing was compared, though something had been before.
    pub silent: bool,
}

impl Report {
    pub fn new(
        history: &History,
        counts: &BindingCounts,
        policy: &Policy,
        only: Option<&Wildcard>,
        now: Time,
    ) -> Self {
        let never_compared = SurfaceHistory::default();
        let configured = policy.surfaces.iter().filter(|surface| surface.configured);
        let mut all: BTreeMap<_, _> = configured.map(|surface| (&surface.name, &never_compared)).collect();
        all.extend(&history.surfaces);
        all.retain(|name, _| only.is_none_or(|glob| glob.matches(&name.to_lowercase())));
        all.retain(|name, _| policy.surface(name).is_none_or(|surface| !surface.rules.retired));

        let first = all
            .values()
            .filter_map(|surface| surface.tallies.keys().next())
            .min()
            .map_or(now, |hour| hour.floor(DAY));
        let days = u32::try_from(now.since(first).as_secs() / DAY.as_secs() + 1).unwrap_or(u32::MAX);
        let days = days.clamp(*CHART_DAYS.start(), *CHART_DAYS.end());
        let judge = Judge { history, counts, policy, now, days };
        let mut surfaces: Vec<_> =
            all.into_iter().map(|(name, surface)| judge.surface(name, surface)).collect();
        surfaces.sort_by_key(|surface| {
            let worst = surface.classes.first().filter(|class| class.status.is_open());
            (surface.verdict, worst.map(|class| class.direction))
        });

        let max_silence = policy.file.readiness.max_silence();
        let log = |(path, last_seen): &(String, Option<Time>)| LogReport {
            path: path.clone(),
            last_seen: *last_seen,
            silent: last_seen.is_none_or(|last_seen| now.since(last_seen) > max_silence),
        };
        Self {
            ready: !surfaces.is_empty() && surfaces.iter().all(|surface| surface.verdict == Verdict::Ready),
            now,
            surfaces,
            logs: history.logs.iter().map(log).collect(),
            max_silence_seconds: max_silence.as_secs(),
        }
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.surfaces.iter().filter(|surface| surface.verdict == verdict).count()
    }
}

struct Judge<'a> {
    history: &'a History,
    counts: &'a BindingCounts,
    policy: &'a Policy,
    now: Time,
    days: u32,
}

impl Judge<'_> {
    fn surface(&self, name: &CompactString, surface: &SurfaceHistory) -> SurfaceReport {
        let (limits, settings) = (&self.policy.file.readiness, self.policy.surface(name));
        let run = CleanRun::new(self.history, name, surface, self.now);
        let (span, last_agreed) = run.span(limits.max_silence());
        let (answers, reasons) = run.seen();
        let bindings = self.counts.of(name);
        let (unseen, lost) = (bindings.unseen + run.forgotten_bindings(), run.lost_observations());
        let measures = Measures {
            span,
            last_agreed,
            bindings: bindings.agreed,
            answers: answers.len(),
            one_answer_will_do: name == RUN || name == PRE_PUSH,
            unseen_bindings: Share { count: unseen, of: unseen + bindings.agreed + bindings.waived },
            lost_observations: Share { count: lost, of: lost + run.observations() },
        };
        let conditions = conditions(&measures, limits, self.now);
        let blockers: Vec<_> =
            conditions.iter().filter(|condition| !condition.met).map(|condition| condition.blocker).collect();
        let classes = self.classes(name);
        let answer = surface.answer.or(settings.and_then(|settings| settings.answer));
        let (comparisons, days) = self.outcomes(name, surface);

        let mut report = SurfaceReport {
            surface: name.clone(),
            verdict: if classes.iter().any(|class| class.status.is_open()) {
                Verdict::Diverging
            } else if blockers.is_empty() {
                Verdict::Ready
            } else {
                Verdict::Insufficient
            },
            blockers,
            clean_since: run.start.map(|(at, _)| at).or_else(|| run.agreements().next()),
            restarted_by: run.start.map(|(_, why)| why),
            clean_seconds: span.as_secs(),
            last_agreed,
            bindings: bindings.agreed,
            rate_upper_bound: (bindings.agreed > 0).then(|| 1.0 - 0.05f64.powf(1.0 / bindings.agreed as f64)),
            undecided_bindings: measures.unseen_bindings,
            lost_observations: measures.lost_observations,
            answers: Coverage::new(answers, answer.map_or(&[], Answer::words)),
            reasons: Coverage::new(reasons, Reasons::all(answer)),
            retires: settings.and_then(|settings| settings.rules.retires.clone()),
            computed: run.is_computed(),
            conditions,
            classes,
            next: Vec::new(),
            comparisons,
            days,
        };
        report.next = advice::next(&report, &measures, limits);
        report
    }

    fn classes(&self, name: &str) -> Vec<ClassReport> {
        let rulings = &self.history.classes.rulings;
        let classes = self.history.classes.of_surface(name).map(|(key, class)| ClassReport {
            key: key.clone(),
            status: rulings.status(key, class.seen, self.now),
            direction: class.direction,
            seen: class.seen,
            waiver_reason: rulings.waiver(key, self.now).and_then(|waiver| waiver.reason.clone()),
            examples: class.examples.iter().cloned().collect(),
        });
        let mut classes: Vec<_> = classes.collect();
        classes.sort_by_key(|class| {
            (
                !class.status.is_open(),
                class.direction != Direction::Looser,
                class.status,
                std::cmp::Reverse(class.seen.count),
            )
        });
        classes
    }

    /// In all, and for each day of the chart.
    fn outcomes(&self, name: &str, surface: &SurfaceHistory) -> (Outcomes, Vec<Day>) {
        let today = self.now.floor(DAY);
        let mut days: BTreeMap<_, _> =
            (0..self.days).map(|ago| (today.minus(DAY * ago), Outcomes::default())).collect();
        let mut all = Outcomes::default();
        for (hour, tally) in &surface.tallies {
            all.add(tally);
            days.entry(hour.floor(DAY)).and_modify(|day| day.add(tally));
        }
        let classes = &self.history.classes;
        for (_, class) in
            classes.of_surface(name).filter(|(key, _)| classes.rulings.waiver(key, self.now).is_some())
        {
            all.waive(class.seen.count);
            for (day, sightings) in &class.days {
                days.entry(*day).and_modify(|day| day.waive(*sightings));
            }
        }
        let began = surface.tallies.keys().next();
        let day = |(day, outcomes): (Time, Outcomes)| Day {
            day,
            outcomes,
            silent: outcomes.total() == 0 && began.is_some_and(|began| day > *began),
        };
        (all, days.into_iter().map(day).collect())
    }
}
