//! A binding with its free text taken out. The text is dropped while reading, so no later code can leak it.

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::legacy::Legacy;
use super::pull::Pull;
use super::scope::{Change, Scope, Worktree, layer_of};
use super::teams::Teams;
use super::text::{Id, Key, Token};
use super::time::Time;
use super::traits::Tags;
use super::worker::WorkerRow;
use crate::de::read::{Entries, Put, Read, schema};
use crate::de::row::{defaulted, row};
use crate::de::words::words;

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
        /// Teams of its own, for rules and CODEOWNERS. A team that the policy has stays as it is there.
        teams: Teams,
        workers: Vec<WorkerRow>,
        deployments: Vec<Deployment>,
        escalations: Vec<Escalation>,
        scope: Option<Scope>,
        /// The paths that were written. Without it, those of the own open pulls.
        changes: Option<Vec<Change>>,
        worktree: Option<Box<Worktree>>,
        /// Short words, numbers and flags that may explain a divergence. Each is the trait `tag.KEY=VALUE`.
        tags: Tags,
        /// What the old checks said, by surface.
        #[serde(skip_serializing)]
        legacy: Entries<Legacy>,
        /// What they said when asked again, after the facts were read. Where that differs, the state moved.
        #[serde(skip_serializing)]
        legacy_again: Entries<Legacy>,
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

    /// Whether it says nothing that is assessed, as when a host's keys are not ours.
    pub(crate) fn is_bare(&self) -> bool {
        let unassessed = || Self {
            id: self.id.clone(),
            observed_at: self.observed_at,
            tags: self.tags.clone(),
            legacy: self.legacy.clone(),
            legacy_again: self.legacy_again.clone(),
            ..Self::default()
        };
        self.pulls.is_empty() && self.workers.is_empty() && self.phase.is_none() && *self == unassessed()
    }

    /// Refuses a binding that lacks what its types cannot require.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.id().is_empty() {
            return Err(
                "id: is missing; give each binding one, or pass `--from gh` for gh's output".to_owned()
            );
        }
        match self.changes.iter().flatten().position(|change| change.path.is_empty()) {
            Some(index) => Err(format!("changes[{index}].path: is missing; give the path that was written")),
            None => Ok(()),
        }
    }

    pub(crate) fn own_open_pulls(&self) -> impl Iterator<Item = &Pull> {
        self.pulls.iter().filter(|pull| pull.is_own_and_open())
    }
}

/// The text in a title's leading brackets. It is free text, so it is never stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TitleLayer(pub CompactString);

impl Read for TitleLayer {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let json = free_text(input)?;
        let title = json.get().contains('[').then(|| text_of(&json));
        Ok(place.put_given(title.as_deref().and_then(layer_of).map(|layer| Self(layer.into()))))
    }
}

/// Reads free text without decoding it, so that a fault such as half an emoji does not reject the binding.
fn free_text<'de, D: Deserializer<'de>>(input: D) -> Result<Box<RawValue>, D::Error> {
    Deserialize::deserialize(input)
}

fn text_of(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().trim_matches('"').to_owned())
}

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

impl Read for NotBlank {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let json = free_text(input)?;
        let is_blank =
            matches!(json.get(), "null" | "false" | "[]" | "{}") || text_of(&json).trim().is_empty();
        Ok(place.put_given(Some(Self(!is_blank))))
    }
}

schema!(NotBlank, { "type": ["string", "boolean", "null"] });
defaulted!(NotBlank);

row! {
    /// A decision on a pull that was recorded outside GitHub.
    pub(crate) struct Approval: Open {
        pull: Option<u64>,
        by: Option<RecordedBy>,
        verdict: Option<ApprovalVerdict>,
        /// The head commit that was decided on.
        sha: Option<Token>,
        at: Option<Time>,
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
    pub(crate) enum RecordedBy { Project = "project", User = "user", }
}

words! {
    /// Another word is refused, as it might have been meant as a decline.
    pub(crate) enum ApprovalVerdict { Approved = "approved", Declined = "declined", }
}

words! {
    pub(crate) enum DeploymentState { Merged = "merged", Deploying = "deploying", Other = "other", } else Other
}

words! {
    pub(crate) enum EscalationState { Open = "open", Other = "other", } else Other
}
