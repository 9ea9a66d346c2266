//! The readiness report. Its JSON is this, and every other format is drawn from it.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use serde::Serialize;

use super::advice::{self, Step};
use super::binding_counts::{BindingCounts, WaivedAnswer};
use super::cause::{CauseReport, GroupCause, Unexplained};
use super::clean_run::CleanRun;
pub(crate) use super::clean_run::Restart;
use super::history::{History, LogHistory, SurfaceHistory};
use super::triage::Status;
use super::verdict::{Blocker, Condition, Measures, Share, Verdict, conditions};
use crate::compare::evidence::{ClassKey, Seen, Sighted, Tally};
use crate::compare::timing::{Percentiles, Side};
use crate::compare::{Direction, Reasons};
use crate::model::glob::Wildcard;
use crate::model::time::{DAY, MINUTE, Time};
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::policy::file::{SurfaceRules, Unordered};
use crate::policy::surface::{AGENT, PRE_PUSH, RUN, is_selected};

/// The chart covers the days since the first comparison, within these bounds.
const CHART_DAYS: std::ops::RangeInclusive<u32> = 7..=90;

#[derive(Serialize)]
pub(crate) struct ReadinessReport {
    /// There is a surface, and every one is ready.
    pub ready: bool,
    pub now: Time,
    /// The worst first.
    pub surfaces: Vec<SurfaceReport>,
    pub logs: Vec<LogReport>,
    pub max_silence_seconds: u64,
    /// Those that `--surface` selects, but that are retired.
    #[serde(skip)]
    pub retired: Vec<CompactString>,
    /// Those that it leaves out, and that are not.
    #[serde(skip)]
    pub unselected: Vec<CompactString>,
}

#[derive(Serialize)]
pub(crate) struct LogReport {
    #[serde(flatten)]
    pub log: LogHistory,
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
    /// Distinct, with a waived divergence: in the clean run, or ever while the surface diverges.
    pub waived_bindings: u64,
    pub waived_by_old_answer: Vec<WaivedAnswer>,
    #[serde(skip)]
    pub answer: Option<Answer>,
    /// Of divergences that are not waived, with 95% confidence, if bindings are independent.
    pub rate_upper_bound: Option<f64>,
    pub undecided_bindings: Share,
    /// In the clean run, waived errors included.
    pub undecided_comparisons: Share,
    pub lost_observations: Share,
    /// How many of those stand for the unknown last calls of clients that did not close.
    pub lost_estimated: u64,
    pub leniency: Leniency,
    pub answers: AnswerCoverage,
    pub old_answers: BTreeSet<CompactString>,
    pub reasons: AnswerCoverage,
    /// The pointers at which the old code differed from itself.
    pub noisy: Vec<CompactString>,
    pub old_ms: Option<Percentiles>,
    pub new_ms: Option<Percentiles>,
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

/// The settings under which recorded values agree without being equal.
#[derive(Default, Serialize)]
pub(crate) struct Leniency {
    pub ignore: Vec<String>,
    pub unordered: Unordered,
    pub tolerance: Option<f64>,
    pub errors: Vec<CompactString>,
}

impl Leniency {
    fn of(rules: &SurfaceRules) -> Self {
        Self {
            ignore: rules.ignore.clone(),
            unordered: rules.unordered.clone(),
            tolerance: rules.tolerance,
            errors: rules.errors.iter().map(|kind| kind.0.clone()).collect(),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct AnswerCoverage {
    pub seen: BTreeSet<CompactString>,
    pub never_seen: Vec<&'static str>,
}

impl AnswerCoverage {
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
    /// The divergences that have its status, pruned ones included.
    pub bindings: u64,
    /// The sightings that are waived, which may be only some.
    pub waived: u64,
    pub waiver_reason: Option<String>,
    pub examples: Vec<CompactString>,
    /// A cause that is in several classes is listed under the one in which it has most bindings.
    pub causes: Vec<GroupCause>,
    pub unexplained: Vec<Unexplained>,
}

impl ClassReport {
    pub fn title(&self) -> String {
        format!("{} → {}", self.key.old, self.key.new_with_differences())
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Outcomes {
    pub agreed: u64,
    pub waived: u64,
    pub diverged: u64,
    pub undecided: u64,
    pub not_compared: u64,
}

impl Outcomes {
    pub fn total(&self) -> u64 {
        self.agreed + self.waived + self.diverged + self.undecided
    }

    fn add(&mut self, tally: &Tally) {
        self.agreed += tally.agreed;
        self.diverged += tally.diverged;
        self.undecided += tally.undecided;
        self.not_compared += tally.not_compared;
    }

    fn waive(&mut self, sightings: u64) {
        let moved = sightings.min(self.diverged);
        self.waived += moved;
        self.diverged -= moved;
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

impl ReadinessReport {
    pub fn new(
        history: &History,
        mut counts: BindingCounts,
        policy: &Policy,
        only: Option<&Wildcard>,
    ) -> Self {
        let now = history.now;
        let never_compared = SurfaceHistory::default();
        let configured = policy.surfaces.iter().filter(|surface| surface.configured);
        let mut all: BTreeMap<_, _> = configured.map(|surface| (&surface.name, &never_compared)).collect();
        all.extend(&history.surfaces);
        let (mut retired, mut unselected) = (Vec::new(), Vec::new());
        all.retain(|name, _| {
            match (is_selected(name, only), policy.is_retired(name)) {
                (true, false) => return true,
                (true, true) => retired.push((*name).clone()),
                (false, false) => unselected.push((*name).clone()),
                (false, true) => {}
            }
            false
        });

        let first = all
            .values()
            .filter_map(|surface| surface.tallies.keys().next())
            .min()
            .map_or(now, |hour| hour.floor(DAY));
        let days = u32::try_from(now.since(first).as_secs() / DAY.as_secs() + 1).unwrap_or(u32::MAX);
        let days = days.clamp(*CHART_DAYS.start(), *CHART_DAYS.end());
        let judge = Judge { history, policy, now, days };
        let mut surfaces: Vec<_> =
            all.into_iter().map(|(name, surface)| judge.surface(name, surface, &mut counts)).collect();
        surfaces.sort_by_key(|surface| {
            let worst = surface.classes.first().filter(|class| class.status.is_open());
            (surface.verdict, worst.map(|class| class.direction))
        });

        let max_silence = policy.file.readiness.max_silence();
        let log = |log: &LogHistory| LogReport {
            log: log.clone(),
            silent: log.last_seen.is_none_or(|last_seen| now.since(last_seen) > max_silence),
        };
        Self {
            ready: !surfaces.is_empty() && surfaces.iter().all(|surface| surface.verdict == Verdict::Ready),
            now,
            surfaces,
            logs: history.logs.iter().map(log).collect(),
            max_silence_seconds: max_silence.as_secs(),
            retired,
            unselected,
        }
    }

    /// Puts the causes under their classes, and into the advice.
    pub fn explain(&mut self, explanation: CauseReport) {
        let classes = self.surfaces.iter_mut().flat_map(|surface| &mut surface.classes);
        let mut classes: BTreeMap<_, _> = classes.map(|class| (class.key.clone(), class)).collect();
        for cause in explanation.causes {
            if let Some(class) = classes.get_mut(&cause.portion.class) {
                class.causes.push(cause);
            }
        }
        for rest in explanation.unexplained {
            if let Some(class) = classes.get_mut(&rest.portion.class) {
                class.unexplained.push(rest);
            }
        }
        for surface in self.surfaces.iter_mut().filter(|surface| surface.verdict == Verdict::Diverging) {
            surface.next = surface.classes.first().map(advice::triage).unwrap_or_default();
        }
    }

    /// Each readable log with when it last compared anything, and whether that is too long ago. A folder's logs
    /// count as one, since most of them belong to runs that have ended.
    pub fn loops(&self) -> Vec<(&str, Option<Time>, bool)> {
        let mut loops = indexmap::IndexMap::<&str, (Option<Time>, bool)>::new();
        for LogReport { log, silent } in self.logs.iter().filter(|it| it.log.error.is_none()) {
            let latest = loops.entry(log.folder.as_ref().unwrap_or(&log.path)).or_insert((None, true));
            *latest = (latest.0.max(log.last_seen), latest.1 && *silent);
        }
        loops.into_iter().map(|(name, (last_seen, silent))| (name, last_seen, silent)).collect()
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.surfaces.iter().filter(|surface| surface.verdict == verdict).count()
    }
}

struct Judge<'a> {
    history: &'a History,
    policy: &'a Policy,
    now: Time,
    days: u32,
}

impl Judge<'_> {
    fn surface(
        &self,
        name: &CompactString,
        surface: &SurfaceHistory,
        counts: &mut BindingCounts,
    ) -> SurfaceReport {
        let (limits, settings) = (&self.policy.file.readiness, self.policy.surface(name));
        let run = CleanRun::new(self.history, name, surface);
        let (span, last_agreed) = run.progress(limits.max_silence()).last().unzip();
        let span = span.unwrap_or_default();
        let first_half = run.progress(limits.max_silence()).take_while(|(so_far, _)| *so_far <= span / 2);
        // Agreements are only known to the minute.
        let halfway = first_half.last().map(|(so_far, at)| at.plus(span / 2 - so_far).minus(MINUTE));
        let seen = run.seen();
        let bindings = counts.take(name, halfway);
        let undecided = bindings.undecided + run.forgotten_bindings();
        let lost = run.losses().map(|lost| lost.count).sum();
        let (observations, waived_failures) = (run.observations(), run.waived_failures());
        let measures = Measures {
            span,
            last_agreed,
            bindings: bindings.agreed,
            late_bindings: bindings.agreed_late,
            answers: seen.told_apart(settings),
            only_errors: seen.are_all_errors(settings),
            unreadable_logs: self.history.logs.iter().filter(|log| log.error.is_some()).count(),
            churn: run.churn(limits.clean_for(), limits.max_silence()),
            one_answer_will_do: [RUN, PRE_PUSH, AGENT].contains(&name.as_str()),
            undecided_bindings: Share {
                count: undecided,
                of: undecided + bindings.agreed + bindings.only_waived + bindings.forgotten_decided,
            },
            undecided_comparisons: Share {
                count: run.undecided_comparisons() + waived_failures,
                of: observations,
            },
            undecided_by_answer: run.undecided_by_answer(),
            waived_failures,
            lost_observations: Share { count: lost, of: lost + observations },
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
            undecided_bindings: measures.undecided_bindings,
            undecided_comparisons: measures.undecided_comparisons,
            lost_observations: measures.lost_observations,
            lost_estimated: run.losses().map(|lost| lost.estimated).sum(),
            leniency: settings.map(|settings| Leniency::of(&settings.rules)).unwrap_or_default(),
            answers: AnswerCoverage::new(seen.new, answer.map_or(&[], Answer::words)),
            reasons: AnswerCoverage::new(seen.reasons, Reasons::all(answer)),
            old_answers: seen.old,
            waived_bindings: bindings.waived,
            waived_by_old_answer: bindings.waived_by_old_answer,
            answer,
            noisy: surface.sighted(Sighted::Noise).map(|(pointer, _)| pointer.clone()).collect(),
            old_ms: run.timings(Side::Old),
            new_ms: run.timings(Side::New),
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
        let classes = self.history.of_surface(name).map(|(key, class, triage)| ClassReport {
            key: key.clone(),
            status: triage.status.unwrap_or(Status::Open),
            direction: class.direction,
            seen: class.seen,
            bindings: triage.bindings,
            waived: triage.waived,
            waiver_reason: triage.waiver_reason.clone(),
            examples: triage.examples.iter().cloned().collect(),
            causes: Vec::new(),
            unexplained: Vec::new(),
        });
        let mut classes: Vec<_> = classes.collect();
        classes.sort_by(|left, right| left.key.cmp(&right.key));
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
        for (_, class, triage) in self.history.of_surface(name).filter(|(_, _, triage)| triage.waived > 0) {
            all.waive(triage.waived);
            // The log does not say on which days the others were seen, so they are drawn on the last ones.
            let mut others = class.seen.count.saturating_sub(triage.waived);
            for (day, sightings) in triage.days.iter().rev() {
                days.entry(*day).and_modify(|day| day.waive(sightings.saturating_sub(others)));
                others = others.saturating_sub(*sightings);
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
