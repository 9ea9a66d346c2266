//! A check on a pull's head, as `gh pr view`, `gh pr checks`, GraphQL or REST gives it.

use super::listing::Listing;
use crate::de::read::{scalar, schema};
use crate::de::row::row;
use crate::de::words::words;
use crate::model::text::{Id, Token};
use crate::model::time::Time;

row! {
    /// A `CheckRun` (`name`, `conclusion`), a `StatusContext` (`context`, `state`) or a row of `gh pr checks`.
    pub(crate) struct Check: Open, then Check::settle {
        kind as "__typename": Option<CheckKind>,
        name: Option<Id>,
        workflow_name as "workflowName": Option<Id>,
        /// What started the run, such as `push`.
        event: Option<Token>,
        app: Option<App>,
        /// Only the number of the workflow's run is read from it.
        details_url as "detailsUrl": Option<RunUrl>,
        conclusion: Option<CheckResult>,
        context: Option<Id>,
        state: Option<CheckResult>,
        started_at as "startedAt": Option<Time>,
        completed_at as "completedAt": Option<Time>,
        #[serde(skip_serializing)]
        status: Option<CheckResult>,
        #[serde(skip_serializing)]
        bucket: Option<Bucket>,
        #[serde(skip_serializing)]
        link: Option<RunUrl>,
        #[serde(skip_serializing)]
        workflow: Option<Box<Workflow>>,
        #[serde(skip_serializing)]
        created_at as "createdAt": Option<Time>,
        #[serde(skip_serializing)]
        check_suite as "checkSuite": Option<Box<CheckSuite>>,
    }
}

impl Check {
    /// Moves what the other shapes say to where `gh pr view` says it.
    fn settle(&mut self) -> Result<(), String> {
        if let Some(suite) = self.check_suite.take() {
            let run = suite.workflow_run.unwrap_or_default();
            self.app = self.app.take().or(suite.app);
            self.event = self.event.take().or(run.event);
            self.workflow = self.workflow.take().or(run.workflow);
        }
        if let Some(workflow) = self.workflow.take() {
            self.workflow_name = self.workflow_name.take().or(workflow.name);
        }
        self.details_url = self.details_url.or(self.link.take());
        let created_at = self.created_at.take();
        if self.is_context() {
            self.started_at = self.started_at.or(created_at);
        }
        let bucket = self.bucket.take().map(Bucket::result);
        match self.status.take() {
            Some(status) if status.is_unfinished() => self.conclusion = Some(CheckResult::Pending),
            status if self.result().is_none() => {
                self.conclusion = bucket.or(status.map(|_| CheckResult::Completed));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn is_context(&self) -> bool {
        match self.kind {
            Some(CheckKind::Context) => true,
            Some(CheckKind::Run) => false,
            _ => self.context.is_some(),
        }
    }

    pub fn result(&self) -> Option<CheckResult> {
        if self.is_context() { self.state.or(self.conclusion) } else { self.conclusion.or(self.state) }
    }
}

/// The run of a workflow that a check's URL names. A re-run keeps that number. Any other text is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunUrl(u64);

impl RunUrl {
    const BEFORE: &str = "/actions/runs/";

    fn find(url: &str) -> Option<Self> {
        let (_, rest) = url.split_once(Self::BEFORE)?;
        rest.split(['/', '?', '#']).next()?.parse().ok().map(Self)
    }
}

impl serde::Serialize for RunUrl {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}{}", Self::BEFORE, self.0))
    }
}

scalar!(RunUrl, "a URL", |value| Ok(value.text()?.and_then(RunUrl::find)));
schema!(RunUrl, { "type": "string" });

row! {
    pub(crate) struct App: Short {
        slug: Option<Token>,
    }
}

row! {
    pub(crate) struct Workflow: Short {
        name: Option<Id>,
    }
}

row! {
    pub(crate) struct CheckSuite: Open {
        app: Option<App>,
        workflow_run as "workflowRun": Option<WorkflowRun>,
    }
}

row! {
    pub(crate) struct WorkflowRun: Open {
        event: Option<Token>,
        workflow: Option<Box<Workflow>>,
    }
}

row! {
    /// GraphQL keeps the checks on the last of a pull's commits.
    pub(crate) struct PullCommit: Open {
        commit: Option<CheckedCommit>,
    }
}

row! {
    pub(crate) struct CheckedCommit: Open {
        oid: Option<Token>,
        status_check_rollup as "statusCheckRollup": Option<Listing<Check>>,
    }
}

words! {
    pub(crate) enum CheckKind { Run = "CheckRun", Context = "StatusContext", Other = "Other", } else Other
}

words! {
    pub(crate) enum CheckResult {
        Success = "SUCCESS",
        Neutral = "NEUTRAL",
        Skipped = "SKIPPED",
        Pending = "PENDING",
        Expected = "EXPECTED",
        Queued = "QUEUED",
        InProgress = "IN_PROGRESS",
        Waiting = "WAITING",
        Requested = "REQUESTED",
        /// It ended, and nothing says how.
        Completed = "COMPLETED",
        Failure = "FAILURE",
        Cancelled = "CANCELLED",
        TimedOut = "TIMED_OUT",
        Other = "OTHER",
    } else Other
}

impl CheckResult {
    pub fn is_unfinished(self) -> bool {
        use CheckResult::{Expected, InProgress, Pending, Queued, Requested, Waiting};
        matches!(self, Pending | Expected | Queued | InProgress | Waiting | Requested)
    }
}

words! {
    pub(crate) enum Bucket {
        Pass = "pass",
        Pending = "pending",
        Skipping = "skipping",
        Cancel = "cancel",
        Fail = "fail",
    } else Fail
}

impl Bucket {
    fn result(self) -> CheckResult {
        match self {
            Self::Pass => CheckResult::Success,
            Self::Pending => CheckResult::Pending,
            Self::Skipping => CheckResult::Skipped,
            Self::Cancel => CheckResult::Cancelled,
            Self::Fail => CheckResult::Failure,
        }
    }
}
