//! Which checks count, and how they ended. The rollup lists re-runs beside the runs that they replace.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::de::words::words;
use crate::model::pull::{Check, CheckResult, Pull, RunUrl, is_whole, items};
use crate::model::text::{Id, Token};
use crate::model::time::Time;
use crate::policy::gate::{CheckName, GateRules};

words! {
    /// Why a check that did not succeed is not in a pull's way.
    #[non_exhaustive]
    pub enum Excuse {
        /// It failed or was cancelled, and a later run replaced it.
        Rerun = "rerun",
        /// It was skipped, or ended as neutral.
        Skipped = "skipped",
        /// It is one of `ignored_checks`.
        Ignored = "ignored",
        /// Only required checks count, and it is not one.
        Optional = "optional",
    }
}

/// A check that did not succeed, and is not held against the pull.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct ExcusedCheck {
    /// The check's name.
    pub name: String,
    /// Why it is not.
    pub because: Excuse,
}

#[derive(Default)]
pub(super) struct Checks {
    pub failed: Vec<String>,
    pub pending: Vec<String>,
    pub excused: Vec<ExcusedCheck>,
    pub are_unknown: bool,
}

/// Ordered from best to worst, so that the worse of two runs counts when they started together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CheckOutcome {
    Skipped,
    Neutral,
    Passed,
    /// Nothing says how it went.
    Unknown,
    Pending,
    Cancelled,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Started {
    Earliest,
    At(Time),
    /// After every time that is given.
    JustNow,
    Queued,
}

/// The field order sorts the runs of one check together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CheckRun<'a> {
    name: Option<&'a str>,
    /// Its workflow, event and app, and whether it is a commit status.
    source: (Option<&'a Id>, Option<&'a Token>, Option<&'a Token>, bool),
    /// The earliest and the latest that it can have started. They differ if its start is not given.
    started: (Started, Started),
    outcome: CheckOutcome,
    ended: Option<Time>,
    /// Its workflow's run, if its event is not given.
    run_without_event: Option<RunUrl>,
}

impl<'a> CheckRun<'a> {
    fn new(check: &'a Check) -> Self {
        let is_context = check.is_context();
        let outcome = match check.result() {
            Some(CheckResult::Success) => CheckOutcome::Passed,
            Some(CheckResult::Neutral) => CheckOutcome::Neutral,
            Some(CheckResult::Skipped) => CheckOutcome::Skipped,
            Some(CheckResult::Cancelled) => CheckOutcome::Cancelled,
            Some(CheckResult::Completed) => CheckOutcome::Unknown,
            Some(result) if result.is_unfinished() => CheckOutcome::Pending,
            Some(_) => CheckOutcome::Failed,
            None if is_context || check.completed_at.is_some() => CheckOutcome::Unknown,
            None => CheckOutcome::Pending,
        };
        let started = match check.started_at {
            Some(time) => (Started::At(time), Started::At(time)),
            None if outcome == CheckOutcome::Pending && !is_context => (Started::Queued, Started::Queued),
            None => (Started::Earliest, check.completed_at.map_or(Started::JustNow, Started::At)),
        };
        let app = check.app.as_ref().and_then(|app| app.slug.as_ref());
        Self {
            name: check.context.as_ref().or(check.name.as_ref()).map(|name| name.0.as_str()),
            source: (check.workflow_name.as_ref(), check.event.as_ref(), app, is_context),
            started,
            outcome,
            ended: check.completed_at,
            run_without_event: check.details_url.filter(|_| check.event.is_none()),
        }
    }

    /// Nothing says that two nameless runs are of the same check, so neither replaces the other.
    fn same_check(&self, other: &Self) -> bool {
        self.name.is_some() && (self.name, self.source) == (other.name, other.source)
    }

    /// Whether a run that started at `other` replaces this one, supposing that this one started at `started`.
    fn is_replaced(&self, started: Started, other: Started) -> bool {
        let (.., is_context) = self.source;
        started < other
            && match self.outcome {
                // A commit status has no runs: each report takes the place of the one before.
                CheckOutcome::Pending => is_context,
                CheckOutcome::Cancelled => true,
                _ => self.ended.is_none_or(|ended| Started::At(ended) <= other),
            }
    }
}

/// A check, over all of its runs.
struct Standing<'a> {
    name: Option<&'a str>,
    /// The worst of the runs that no other replaced.
    outcome: CheckOutcome,
    was_rerun: bool,
}

impl<'a> Standing<'a> {
    fn new(runs: &[CheckRun<'a>]) -> Self {
        let ran = || runs.iter().filter(|run| run.outcome != CheckOutcome::Skipped);
        let latest = ran().map(|run| run.started.0).max().unwrap_or(Started::Earliest);
        let passes = || ran().filter(|run| run.outcome <= CheckOutcome::Passed);
        let latest_possible_pass = passes().map(|run| run.started.1).max().unwrap_or(Started::Earliest);
        let passes_by_run: LazyCell<BTreeSet<_>, _> =
            LazyCell::new(|| passes().map(|pass| (pass.run_without_event, pass.started.0)).collect());
        let passed_on_rerun = |run: &CheckRun<'_>| {
            let own = (run.run_without_event, Started::Earliest)..=(run.run_without_event, Started::Queued);
            passes_by_run.range(own).next_back().is_some_and(|(_, at)| run.is_replaced(run.started.1, *at))
        };
        let mut standing = Self { name: runs[0].name, outcome: CheckOutcome::Skipped, was_rerun: false };
        for run in runs {
            if run.is_replaced(run.started.1, latest) {
                standing.was_rerun |= run.outcome >= CheckOutcome::Cancelled;
                // A successor that is no re-run may be of another event.
                let may_have_failed = matches!(run.outcome, CheckOutcome::Failed | CheckOutcome::Unknown);
                if may_have_failed && run.run_without_event.is_some() && !passed_on_rerun(run) {
                    standing.outcome = standing.outcome.max(CheckOutcome::Unknown);
                }
            } else if run.is_replaced(run.started.0, latest_possible_pass) {
                standing.outcome = standing.outcome.max(run.outcome.min(CheckOutcome::Unknown));
            } else {
                standing.outcome = standing.outcome.max(run.outcome);
            }
        }
        standing
    }

    fn is_among<'n>(&self, names: impl IntoIterator<Item = &'n CheckName>) -> bool {
        self.name.is_some_and(|own| names.into_iter().any(|name| name.matches(own)))
    }
}

/// A pull's checks.
pub(super) struct Rollup<'a> {
    checks: SmallVec<[Standing<'a>; 4]>,
    /// No check is left out.
    is_whole: bool,
    rules: &'a GateRules,
}

impl<'a> Rollup<'a> {
    pub fn new(pull: &'a Pull, rules: &'a GateRules) -> Self {
        let mut runs: SmallVec<[CheckRun<'_>; 8]> = SmallVec::new();
        for check in items(&pull.status_check_rollup) {
            runs.push(CheckRun::new(check));
        }
        runs.sort_unstable();
        Self {
            checks: runs.chunk_by(CheckRun::same_check).map(Standing::new).collect(),
            is_whole: is_whole(&pull.status_check_rollup),
            rules,
        }
    }

    /// Whether every check of this name has passed, and there is one.
    pub fn passed(&self, name: &CheckName) -> Option<bool> {
        let outcome = |check: &Standing<'_>| {
            if check.is_among(&self.rules.ignored_checks) { CheckOutcome::Passed } else { check.outcome }
        };
        match self.checks.iter().filter(|check| check.is_among([name])).map(outcome).max() {
            Some(CheckOutcome::Unknown) => None,
            Some(worst) if worst > CheckOutcome::Passed => Some(false),
            worst => {
                // A run without a name may be one of them.
                let is_harmless = |check: &Standing<'_>| {
                    check.name.is_some() || (worst.is_some() && check.outcome <= CheckOutcome::Passed)
                };
                (self.is_whole && self.checks.iter().all(is_harmless)).then_some(worst.is_some())
            }
        }
    }

    /// `of_rules` are the checks that the pull's rules require.
    pub fn summarize(&self, of_rules: &[&CheckName]) -> Checks {
        let rules = self.rules;
        let required = || rules.required_checks.iter().chain(of_rules.iter().copied());
        let are_needed = rules.counts_all_checks() || required().next().is_some();
        let mut checks = Checks::default();
        for check in &self.checks {
            let name = || check.name.unwrap_or("(no name)").to_owned();
            let mut excuse = |because| checks.excused.push(ExcusedCheck { name: name(), because });
            match check.outcome {
                CheckOutcome::Skipped | CheckOutcome::Neutral => excuse(Excuse::Skipped),
                CheckOutcome::Passed if check.was_rerun => excuse(Excuse::Rerun),
                CheckOutcome::Passed => {}
                _ if check.is_among(&rules.ignored_checks) => excuse(Excuse::Ignored),
                // It may be a required one.
                _ if check.name.is_none() && are_needed && !rules.counts_all_checks() => {
                    checks.are_unknown = true
                }
                _ if !(rules.counts_all_checks() || check.is_among(required())) => excuse(Excuse::Optional),
                CheckOutcome::Unknown => checks.are_unknown = true,
                CheckOutcome::Pending => checks.pending.push(name()),
                CheckOutcome::Cancelled | CheckOutcome::Failed => checks.failed.push(name()),
            }
        }
        let is_unreported = |name: &&CheckName| !self.checks.iter().any(|check| check.is_among([*name]));
        for name in rules.required_checks.iter().filter(is_unreported) {
            match self.passed(name) {
                Some(_) => checks.pending.push(name.as_str().to_owned()),
                None => checks.are_unknown = true,
            }
        }
        // Just after a push, no check has reported yet, and that looks like a repository without any.
        // An ignored check, such as the gate's own, says nothing of the others, whether or not it has finished.
        let is_ignored = |check: &Standing<'_>| check.is_among(&rules.ignored_checks);
        let is_silent =
            self.checks.iter().all(is_ignored) && rules.counts_all_checks() && checks.pending.is_empty();
        checks.are_unknown |= is_silent || (are_needed && !self.is_whole);
        checks.failed.dedup();
        checks.pending.dedup();
        checks.excused.dedup();
        checks
    }
}
