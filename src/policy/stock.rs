//! The stock predicates' names and words. `compare::stock` computes them.

use super::answer::Answer;
use crate::de::words::words;

words! {
    /// The scattered checks that orchestrators typically grow, flaws included.
    pub(crate) enum Stock {
        WorkerInFlight = "workerInFlight",
        RunningWorkerReason = "runningWorkerReason",
        HasLiveWakeSource = "hasLiveWakeSource",
        IdleInActiveStage = "idleInActiveStage",
        StuckDue = "stuckDue",
        NoWakeSource = "noWakeSource",
        ApprovalsGate = "approvals.gate",
        PageRefusal = "approvals.pageRefusal",
        Fnmatch = "allowedPaths.fnmatch",
        NoBuildOutputs = "writes.noBuildOutputs",
    }
}

/// Each of a predicate's words, the one for `true` first, and the new answers that agree with it.
type Means = &'static [(&'static str, &'static [&'static str])];

impl Stock {
    pub fn answer(self) -> Answer {
        match self {
            Self::WorkerInFlight | Self::RunningWorkerReason => Answer::Worker,
            Self::HasLiveWakeSource | Self::IdleInActiveStage | Self::NoWakeSource => Answer::Liveness,
            Self::StuckDue => Answer::Stuck,
            Self::ApprovalsGate | Self::PageRefusal => Answer::Gate,
            Self::Fnmatch | Self::NoBuildOutputs => Answer::Boundary,
        }
    }

    pub fn means(self) -> Means {
        match self {
            Self::WorkerInFlight => &[
                ("in-flight", &["running", "hung", "finished"]),
                ("not-in-flight", &["failed", "stopped", "none"]),
            ],
            Self::RunningWorkerReason => {
                &[("mid-turn", &["running"]), ("not-mid-turn", &["finished", "failed", "stopped", "none"])]
            }
            Self::HasLiveWakeSource => &[
                ("live-source", &["live", "ending"]),
                ("no-live-source", &["ending", "held", "stalled", "idle", "quiet"]),
            ],
            Self::IdleInActiveStage => &[
                ("idle", &["idle", "stalled"]),
                ("not-idle", &["ending", "live", "held", "stalled", "parked", "quiet"]),
            ],
            Self::StuckDue => &[("true", &["true"]), ("false", &["false"])],
            Self::NoWakeSource => &[
                ("no-wake-source", &["stalled"]),
                ("source-or-no-wait", &["ending", "live", "held", "parked", "idle", "quiet"]),
            ],
            Self::ApprovalsGate => &[("met", &["met"]), ("unmet", &["unmet"])],
            Self::PageRefusal => &[("not-observed-yet", &["unmet"])],
            Self::Fnmatch | Self::NoBuildOutputs => &[("pass", &["pass"]), ("breach", &["breach"])],
        }
    }

    pub fn retires(self) -> &'static str {
        match self {
            Self::WorkerInFlight => "the check that a worker is running or finished",
            Self::RunningWorkerReason => "the check that a worker is in the middle of its turn",
            Self::HasLiveWakeSource => "the search for a hold, deployment, worker, escalation or open pull",
            Self::IdleInActiveStage => "the watchdog for idle work in an active phase",
            Self::StuckDue => "the timer for work that stays in one phase",
            Self::NoWakeSource => "the host's own no_wake_source flag",
            Self::ApprovalsGate => "the merge gate that only the user can approve",
            Self::PageRefusal => "the approval page's fall-through refusal",
            Self::Fnmatch => "the fnmatch check of allowed paths",
            Self::NoBuildOutputs => "the write check that knows no build outputs",
        }
    }
}
