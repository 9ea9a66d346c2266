//! May the binding's pull requests merge?

mod checks;
mod decide;
mod reviews;

use serde::{Deserialize, Serialize};

pub use self::checks::{Excuse, ExcusedCheck};
pub(crate) use self::decide::DecideMode;
pub use self::reviews::{Dropped, DroppedReview};
use crate::de::words::words;
use crate::model::facts::{Approval, Facts};
use crate::model::pull::{GH_LIMIT, Mergeable, Pull, ReviewDecision};
use crate::model::text::Token;
use crate::policy::file::{Decider, GateRules};

words! {
    /// The gate's answer, for a binding or for one pull.
    pub enum GateState {
        /// There is no own open pull to judge.
        None = "none",
        /// Nothing is missing.
        Met = "met",
        /// Nothing is known to be missing, but some facts were not given.
        Unknown = "unknown",
        /// Something is missing.
        Unmet = "unmet",
    }
}

words! {
    /// Why a pull may not merge.
    #[non_exhaustive]
    pub enum Missing {
        /// It is a draft.
        Draft = "draft",
        /// It conflicts with its base.
        Conflict = "conflict",
        /// A check failed.
        ChecksFailed = "checks_failed",
        /// A check has not finished, or a required one has not reported.
        ChecksPending = "checks_pending",
        /// A reviewer asked for changes.
        ChangesRequested = "changes_requested",
        /// It has too few approvals.
        ReviewMissing = "review_missing",
        /// The user declined it.
        Declined = "declined",
        /// It has a blocking label.
        LabelBlocked = "label_blocked",
        /// It lacks a required label.
        LabelMissing = "label_missing",
        /// Neither the project nor the user has approved it.
        ProjectApprovalMissing = "project_approval_missing",
        /// The user has not approved it.
        OwnerApprovalMissing = "owner_approval_missing",
        /// `isDraft` was not given.
        DraftUnknown = "draft_unknown",
        /// `mergeable` was not given, or GitHub has not computed it.
        MergeabilityUnknown = "mergeability_unknown",
        /// `statusCheckRollup` was not given, or may be cut short.
        ChecksUnknown = "checks_unknown",
        /// `reviews` or `headRefOid` was not given, or `reviews` may be cut short.
        ReviewsUnknown = "reviews_unknown",
        /// `labels` was not given.
        LabelsUnknown = "labels_unknown",
    }
}

impl Missing {
    /// Whether it stands for a fact that was not given. Those come last.
    pub fn is_unknown(self) -> bool {
        self >= Self::DraftUnknown
    }
}

/// The gate over all of a binding's own open pulls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Gate {
    /// The worst of its pulls' states.
    pub state: GateState,
    /// The highest decider that any pull needs.
    pub decision: Option<Decider>,
    /// Whether the current spec is the approved one; `None` without a `spec_hash`.
    pub ready: Option<bool>,
    /// Each own open pull.
    pub pulls: Vec<PullGate>,
}

/// The gate for one pull.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct PullGate {
    /// Its number, if it has one.
    pub number: Option<u64>,
    /// `Met`, `Unknown` or `Unmet`.
    pub state: GateState,
    /// Everything that stands in its way.
    pub missing: Vec<Missing>,
    /// Who must approve it, if it needs owner review.
    pub decision: Option<Decider>,
    /// Whether it needs owner review.
    pub owner_review: bool,
    /// Why it does.
    pub owner_review_because: Option<String>,
    /// The approving reviews that count.
    pub approvals: u64,
    /// The approving reviews that do not, because they are of an older head.
    pub stale_approvals: u64,
    /// The checks that failed.
    pub failed_checks: Vec<String>,
    /// The checks that have not finished or reported.
    pub pending_checks: Vec<String>,
    /// The checks that did not succeed, and are not held against it.
    #[serde(default)]
    pub excused_checks: Vec<ExcusedCheck>,
    /// The reviews that do not count.
    #[serde(default)]
    pub dropped_reviews: Vec<DroppedReview>,
    /// Who gave the owner review that it needs.
    #[serde(default)]
    pub approved_by: Option<Decider>,
}

pub(crate) fn assess(facts: &Facts, rules: &GateRules, mode: DecideMode) -> Gate {
    let records = decide::LatestApprovals::new(&facts.approvals);
    let pulls: Vec<_> = facts.own_open_pulls().map(|pull| judge(pull, &records, rules, mode)).collect();
    Gate {
        state: pulls.iter().map(|pull| pull.state).max().unwrap_or(GateState::None),
        decision: pulls.iter().filter_map(|pull| pull.decision).max(),
        ready: facts.spec_hash.as_ref().map(|hash| facts.approved_spec_hash.as_ref() == Some(hash)),
        pulls,
    }
}

fn judge(
    pull: &Pull,
    records: &decide::LatestApprovals<'_>,
    rules: &GateRules,
    mode: DecideMode,
) -> PullGate {
    let checks = checks::summarize(pull, rules);
    let reviews = reviews::summarize(pull, rules);
    let (decision, because) = decide::decider(pull, rules, mode).unzip();

    let approves =
        |record: Option<&Approval>| record.is_some_and(|record| decide::approves(record, pull, rules));
    let (user_record, project_record) = records.standing(pull);
    let user_approved = reviews.owner_approved || approves(user_record);
    let approved_by = match decision {
        Some(_) if user_approved => Some(Decider::User),
        Some(Decider::Project) if approves(project_record) => Some(Decider::Project),
        _ => None,
    };
    let has_label = |name: &Token| {
        pull.labels
            .iter()
            .flatten()
            .any(|label| label.name.as_ref().is_some_and(|own| Token::new(&own.0) == *name))
    };
    let names_labels = !(rules.required_labels.is_empty() && rules.blocking_labels.is_empty());
    let needs_reviews = rules.min_approvals() > 0;

    let applies = |code: &Missing| match code {
        Missing::Draft => pull.is_draft == Some(true),
        Missing::Conflict => pull.mergeable == Some(Mergeable::Conflicting),
        Missing::ChecksFailed => !checks.failed.is_empty(),
        Missing::ChecksPending => !checks.pending.is_empty(),
        Missing::ChangesRequested => {
            reviews.changes_requested || pull.review_decision == Some(ReviewDecision::ChangesRequested)
        }
        Missing::ReviewMissing => {
            (pull.reviews.is_some() && reviews.approvals < rules.min_approvals())
                || pull.review_decision == Some(ReviewDecision::ReviewRequired)
        }
        Missing::Declined => user_record.is_some_and(decide::declines),
        Missing::LabelBlocked => rules.blocking_labels.iter().any(has_label),
        Missing::LabelMissing => pull.labels.is_some() && !rules.required_labels.iter().all(has_label),
        Missing::ProjectApprovalMissing => decision == Some(Decider::Project) && approved_by.is_none(),
        Missing::OwnerApprovalMissing => decision == Some(Decider::User) && approved_by.is_none(),
        Missing::DraftUnknown => pull.is_draft.is_none(),
        Missing::MergeabilityUnknown => matches!(pull.mergeable, None | Some(Mergeable::Unknown)),
        Missing::ChecksUnknown => pull.status_check_rollup.0.as_ref().is_none_or(|all| all.len() == GH_LIMIT),
        Missing::ReviewsUnknown => {
            pull.reviews.as_ref().map_or(needs_reviews, |all| all.len() == GH_LIMIT)
                || (rules.dismisses_stale()
                    && pull.head_ref_oid.is_none()
                    && (needs_reviews || decision.is_some()))
        }
        Missing::LabelsUnknown => {
            names_labels
                && pull.labels.as_ref().is_none_or(|labels| labels.iter().any(|label| label.name.is_none()))
        }
    };
    let missing: Vec<_> = Missing::ALL.iter().copied().filter(applies).collect();
    PullGate {
        number: pull.number,
        state: match missing.first() {
            None => GateState::Met,
            Some(code) if code.is_unknown() => GateState::Unknown,
            Some(_) => GateState::Unmet,
        },
        missing,
        decision,
        owner_review: decision.is_some(),
        owner_review_because: because,
        approvals: reviews.approvals,
        stale_approvals: reviews.stale,
        failed_checks: checks.failed,
        pending_checks: checks.pending,
        excused_checks: checks.excused,
        dropped_reviews: reviews.dropped,
        approved_by,
    }
}

/// Whether an approval of `sha` no longer counts, because the pull has moved on.
fn is_stale(sha: Option<&Token>, pull: &Pull, rules: &GateRules) -> bool {
    rules.dismisses_stale() && sha.zip(pull.head_ref_oid.as_ref()).is_some_and(|(sha, head)| sha != head)
}
