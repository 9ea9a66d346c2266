//! A binding with its free text taken out. The text is dropped while reading, so no later code can leak it.

use compact_str::CompactString;
use serde::Serialize;

use super::legacy::Legacy;
use super::pull::Pull;
use super::read::{Entries, Scalar, scalar, schema};
use super::row::{defaulted, row};
use super::scope::{Change, Scope, Worktree, layer_of};
use super::text::{Id, Key, Token};
use super::time::Time;
use super::words::words;

row! {
    /// One unit of tracked work: a ticket, its pull requests, its workers and the paths they may write.
    ///
    /// Read it from a binding's JSON with serde. Titles, bodies and other free text are not kept.
    #[schemars(title = "Binding", extend("required" = ["id"]))]
    pub struct Facts: Open {
        id: Id,
        /// When the host saw these facts.
        observed_at: Option<Time>,
        /// Only a leading `[Layer]` is read: without a `scope`, that layer is the scope.
        #[serde(skip_serializing)]
        title: Option<TitleLayer>,
        phase: Option<Token>,
        /// When it entered its phase.
        advanced_at: Option<Time>,
        created_at: Option<Time>,
        /// It is being closed or cancelled.
        ending: bool,
        hold: Option<Hold>,
        wait: Option<Wait>,
        spec_hash: Option<Key>,
        approved_spec_hash: Option<Key>,
        pulls: Vec<Pull>,
        approvals: Vec<Approval>,
        workers: Vec<Worker>,
        deployments: Vec<Deployment>,
        escalations: Vec<Escalation>,
        scope: Option<Scope>,
        /// The paths that were written. Without it, those of the own open pulls.
        changes: Option<Vec<Change>>,
        worktree: Option<Worktree>,
        /// What the old checks said, by surface.
        #[serde(skip_serializing)]
        legacy: Entries<Legacy>,
    }
}

impl Facts {
    /// The binding's id.
    pub fn id(&self) -> &str {
        &self.id.0
    }

    /// When the host saw these facts, if it said.
    pub fn observed_at(&self) -> Option<Time> {
        self.observed_at
    }

    pub(crate) fn own_open_pulls(&self) -> impl Iterator<Item = &Pull> {
        self.pulls.iter().filter(|pull| pull.is_own_and_open())
    }
}

/// What a title has in its leading brackets. It may be anything, so it is never stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TitleLayer(pub CompactString);

scalar!(TitleLayer, "text", |value| match value {
    Scalar::Text(title) => Ok(layer_of(title).map(|layer| Self(layer.into()))),
    _ => Ok(None),
});
schema!(TitleLayer, { "type": "string" });

row! {
    pub(crate) struct Hold: Open {
        /// The bindings whose end lifts the hold.
        behind: Vec<Key>,
    }
}

row! {
    pub(crate) struct Wait: Open {
        /// What it waits for. Only whether this is blank is kept.
        on: NotBlank,
        until: Option<Time>,
        /// The host's own belief. Only the stock predicate `noWakeSource` reads it.
        no_wake_source: Option<bool>,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct NotBlank(pub bool);

scalar!(NotBlank, "text", |value| Ok(Some(Self(match value {
    Scalar::Bool(given) => given,
    Scalar::Text(text) => !text.trim().is_empty(),
    Scalar::Int(_) | Scalar::Float(_) => true,
}))));
schema!(NotBlank, { "type": ["string", "boolean", "null"] });
defaulted!(NotBlank);

row! {
    /// A decision on a pull that was recorded outside GitHub.
    pub(crate) struct Approval: Open {
        pull: Option<u64>,
        by: Option<RecordedBy>,
        verdict: Option<Verdict>,
        /// The head commit that was decided on.
        sha: Option<Token>,
        at: Option<Time>,
    }
}

row! {
    pub(crate) struct Worker: Open {
        id: Option<Key>,
        status: Option<WorkerStatus>,
        /// Its turn is over, and it is kept for another.
        parked: bool,
        started_at: Option<Time>,
        heartbeat_at: Option<Time>,
    }
}

row! {
    pub(crate) struct Deployment: Open {
        state: Option<DeploymentState>,
    }
}

row! {
    pub(crate) struct Escalation: Open {
        state: Option<EscalationState>,
    }
}

words! {
    pub(crate) enum RecordedBy { Project = "project", User = "user", Other = "other", } else Other
}

words! {
    pub(crate) enum Verdict { Approved = "approved", Declined = "declined", Other = "other", } else Other
}

words! {
    pub(crate) enum WorkerStatus {
        Running = "running",
        Finished = "finished",
        Failed = "failed",
        Stopped = "stopped",
        Other = "other",
    } else Other
}

words! {
    pub(crate) enum DeploymentState { Merged = "merged", Deploying = "deploying", Other = "other", } else Other
}

words! {
    pub(crate) enum EscalationState { Open = "open", Other = "other", } else Other
}
