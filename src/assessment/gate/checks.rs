//! Which checks count, and how they ended. The rollup lists re-runs beside the runs that they replace.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::de::words::words;
use crate::model::pull::{Check, CheckKind, CheckResult, Pull};
use crate::model::text::Id;
use crate::model::time::Time;
use crate::policy::file::GateRules;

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
}

/// Ordered from best to worst, so that the worse of two runs counts when they started together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CheckOutcome {
    Skipped,
    Passed,
    Pending,
    Failed,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Started {
    /// Finished, with no start time.
    Earliest,
    At(Time),
    /// Still queued.
    Latest,
}

/// The field order sorts the runs of one check together, with the one that counts last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CheckRun<'a> {
    name: Option<&'a Id>,
    workflow: Option<&'a Id>,
    is_context: bool,
    started: Started,
    outcome: CheckOutcome,
}

impl<'a> CheckRun<'a> {
    fn new(check: &'a Check) -> Self {
        let is_context = match check.kind {
            Some(CheckKind::Context) => true,
            Some(CheckKind::Run) => false,
            _ => check.context.is_some() || (check.state.is_some() && check.conclusion.is_none()),
        };
        let outcome = match if is_context { check.state } else { check.conclusion } {
            Some(CheckResult::Success) => CheckOutcome::Passed,
            Some(CheckResult::Neutral | CheckResult::Skipped) => CheckOutcome::Skipped,
            Some(CheckResult::Pending | CheckResult::Expected) if is_context => CheckOutcome::Pending,
            None if !is_context => CheckOutcome::Pending,
            _ => CheckOutcome::Failed,
        };
        let untimed = if outcome == CheckOutcome::Pending { Started::Latest } else { Started::Earliest };
        Self {
            name: check.context.as_ref().or(check.name.as_ref()),
            workflow: check.workflow_name.as_ref(),
            is_context,
            started: check.started_at.map_or(untimed, Started::At),
            outcome,
        }
    }

    /// Nothing says that two nameless runs are of the same check, so neither replaces the other.
    fn same_check(&self, other: &Self) -> bool {
        self.name.is_some()
            && (self.name, self.workflow, self.is_context) == (other.name, other.workflow, other.is_context)
    }
}

pub(super) fn summarize(pull: &Pull, rules: &GateRules) -> Checks {
    let mut checks = Checks::default();
    let Some(rollup) = &pull.status_check_rollup.0 else { return checks };
    let mut runs: SmallVec<[CheckRun<'_>; 8]> = rollup.iter().map(CheckRun::new).collect();
    runs.sort_unstable();

    for runs in runs.chunk_by(CheckRun::same_check) {
        let Some(run) = runs.last() else { continue };
        let name = || run.name.map_or("(no name)", |name| &name.0).to_owned();
        let mut excuse = |because| checks.excused.push(ExcusedCheck { name: name(), because });
        match run.outcome {
            CheckOutcome::Skipped => excuse(Excuse::Skipped),
            CheckOutcome::Passed if runs.iter().any(|run| run.outcome == CheckOutcome::Failed) => {
                excuse(Excuse::Rerun)
            }
            CheckOutcome::Passed => {}
            _ if run.name.is_some_and(|name| rules.ignored_checks.contains(name)) => excuse(Excuse::Ignored),
            CheckOutcome::Pending => checks.pending.push(name()),
            CheckOutcome::Failed => checks.failed.push(name()),
        }
    }
    let unreported = |name: &&Id| runs.binary_search_by_key(&Some(*name), |run| run.name).is_err();
    checks.pending.extend(rules.required_checks.iter().filter(unreported).map(|name| name.0.to_string()));
    checks
}
