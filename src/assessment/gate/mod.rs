//! May the binding's pull requests merge?

mod checks;
mod code_owners;
mod decide;
mod reviews;
mod rules;

use std::borrow::Cow;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use self::checks::Rollup;
pub use self::checks::{Excuse, ExcusedCheck};
pub(crate) use self::decide::DecideMode;
use self::reviews::{Asked, Reviews};
pub use self::reviews::{Dropped, DroppedReview};
use crate::de::read::Literal;
use crate::de::words::words;
use crate::model::facts::Facts;
use crate::model::glob::{normal, readings};
use crate::model::maybe::{all, any};
use crate::model::pull::{MergeState, Mergeable, Pull, ReviewDecision};
use crate::model::text::Token;
use crate::policy::Policy;
use crate::policy::gate::{Decider, GateRules};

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
        /// It is behind its base, under `up_to_date`.
        Behind = "behind",
        /// A review thread is unresolved, under `resolve_threads`.
        ThreadsOpen = "threads_open",
        /// No code owner of a changed path has approved it.
        CodeOwnerMissing = "code_owner_missing",
        /// It does not meet a rule that applies to it.
        RuleUnmet = "rule_unmet",
        /// `isDraft` was not given.
        DraftUnknown = "draft_unknown",
        /// `mergeable` was not given, or GitHub has not computed it.
        MergeabilityUnknown = "mergeability_unknown",
        /// No check has reported, or `statusCheckRollup` was not given or may be cut short.
        ChecksUnknown = "checks_unknown",
        /// A review that may count lacks a fact, or `reviews` was not given or may be cut short.
        ReviewsUnknown = "reviews_unknown",
        /// `labels` was not given.
        LabelsUnknown = "labels_unknown",
        /// `mergeStateStatus` does not say whether it is behind its base.
        BehindUnknown = "behind_unknown",
        /// `reviewThreads` was not given, or may be cut short.
        ThreadsUnknown = "threads_unknown",
        /// Its files, its reviews, a team or the CODEOWNERS file is not fully known.
        CodeOwnersUnknown = "code_owners_unknown",
        /// A rule may apply and be unmet, but a fact or a team that it needs is not known.
        RulesUnknown = "rules_unknown",
        /// Its list of files is absent or incomplete, so it may change the policy, and the user has not approved it.
        FilesUnknown = "files_unknown",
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
    /// The highest decider that any pull is known to need.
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
    /// Whether it is known to need owner review.
    pub owner_review: bool,
    /// Why it does, or under `decision_unknown` why it may.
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
    /// The names of the rules that apply to it and that it does not meet.
    #[serde(default)]
    pub unmet_rules: Vec<String>,
    /// The names of the first few rules of which that is not known.
    #[serde(default)]
    pub unknown_rules: Vec<String>,
    /// Each set of code owners that has yet to approve, as `login or @team`.
    #[serde(default)]
    pub missing_code_owners: Vec<String>,
    /// It has no `decision`, but its list of files may hide a change to the policy, which needs the user.
    #[serde(default)]
    pub decision_unknown: bool,
}

impl Gate {
    /// The word for `decision`. It is not known while a list of files may hide a change that needs the user.
    pub(crate) fn decision_word(&self) -> Option<&'static str> {
        match self.decision {
            Some(decider) => Some(decider.as_str()),
            None => (!self.pulls.iter().any(|pull| pull.decision_unknown)).then_some("none"),
        }
    }
}

pub(crate) fn assess(facts: &Facts, policy: &Policy, mode: DecideMode) -> Gate {
    let records = decide::LatestApprovals::new(&facts.approvals);
    let pulls: Vec<_> =
        facts.own_open_pulls().map(|pull| judge(facts, pull, &records, policy, mode)).collect();
    Gate {
        state: pulls.iter().map(|pull| pull.state).max().unwrap_or(GateState::None),
        decision: pulls.iter().filter_map(|pull| pull.decision).max(),
        ready: facts.spec_hash.as_ref().map(|hash| facts.approved_spec_hash.as_ref() == Some(hash)),
        pulls,
    }
}

/// A pull's paths in their [`normal`] form.
type Paths = SmallVec<[CompactString; 8]>;

/// Every reading of each path.
fn texts(paths: &Paths) -> impl Iterator<Item = Cow<'_, str>> {
    paths.iter().flat_map(|path| readings(path))
}

fn judge(
    facts: &Facts,
    pull: &Pull,
    records: &decide::LatestApprovals<'_>,
    policy: &Policy,
    mode: DecideMode,
) -> PullGate {
    let settings = &policy.file.gate;
    let reads_paths =
        !(settings.decide.is_empty() && settings.rules.is_empty() && settings.codeowners.is_none());
    let paths: Paths = if reads_paths { pull.paths().map(normal).collect() } else { Paths::new() };
    let rollup = Rollup::new(pull, settings);
    let reviews = Reviews::new(pull, settings, [&policy.file.teams, &facts.teams]);
    let rules = rules::judge(facts, pull, &paths, policy, &rollup, &reviews);
    let code_owners = code_owners::judge(pull, &paths, settings, &reviews);
    let checks = rollup.summarize(&rules.checks);
    let (decision, because) = decide::decider(pull, &paths, policy, mode).unzip();

    let recorded = records.of(pull, settings);
    let by_user = || any([reviews.has_approval_of(&settings.owners), recorded.user_approves]);
    let is_decided = match decision {
        None => Some(true),
        Some(Decider::User) => by_user(),
        Some(Decider::Project) => any([by_user(), recorded.project_approves]),
    };
    // A change to the policy needs the user, and may be among the files that are not listed.
    let file_gap = pull.file_gap().filter(|_| decision.is_none());
    let approved_by = match decision {
        None if file_gap.is_none() => None,
        _ if by_user() == Some(true) => Some(Decider::User),
        Some(Decider::Project) if is_decided == Some(true) => decision,
        _ => None,
    };

    let is_approved = reviews.has(settings.min_approvals(), Asked::Anyone);
    let requests_changes = reviews.requests_changes();
    let has_label = |name: &Literal<Token>| pull.has_label(&name.0);
    let is_blocked = any(settings.blocking_labels.iter().map(has_label));
    let is_labelled = all(settings.required_labels.iter().map(has_label));
    let has_open_thread = if settings.resolve_threads { pull.has_open_thread() } else { Some(false) };
    let lacks_head = settings.dismisses_stale()
        && pull.head_ref_oid.is_none()
        && (settings.min_approvals() > 0 || decision.is_some());

    // In the order of the codes.
    let conditions: [_; Missing::ALL.len()] = [
        (Missing::Draft, pull.is_draft == Some(true)),
        (Missing::Conflict, pull.mergeability() == Mergeable::Conflicting),
        (Missing::ChecksFailed, !checks.failed.is_empty()),
        (Missing::ChecksPending, !checks.pending.is_empty()),
        (Missing::ChangesRequested, requests_changes == Some(true)),
        (
            Missing::ReviewMissing,
            is_approved == Some(false) || pull.review_decision == Some(ReviewDecision::ReviewRequired),
        ),
        (Missing::Declined, recorded.is_declined == Some(true)),
        (Missing::LabelBlocked, is_blocked == Some(true)),
        (Missing::LabelMissing, is_labelled == Some(false)),
        (Missing::ProjectApprovalMissing, decision == Some(Decider::Project) && is_decided == Some(false)),
        (Missing::OwnerApprovalMissing, decision == Some(Decider::User) && is_decided == Some(false)),
        (Missing::Behind, settings.up_to_date && pull.is_behind() == Some(true)),
        (Missing::ThreadsOpen, has_open_thread == Some(true)),
        (Missing::CodeOwnerMissing, !code_owners.missing.is_empty()),
        (Missing::RuleUnmet, !rules.unmet.is_empty()),
        (Missing::DraftUnknown, pull.is_draft.is_none()),
        (Missing::MergeabilityUnknown, pull.mergeability() == Mergeable::Unknown),
        (Missing::ChecksUnknown, checks.are_unknown),
        (
            Missing::ReviewsUnknown,
            [is_approved, requests_changes, is_decided, recorded.is_declined].contains(&None)
                || !pull.reviews_are_whole()
                || lacks_head,
        ),
        (Missing::LabelsUnknown, is_blocked.is_none() || is_labelled.is_none()),
        (Missing::BehindUnknown, settings.up_to_date && pull.is_behind().is_none()),
        (Missing::ThreadsUnknown, has_open_thread.is_none()),
        (Missing::CodeOwnersUnknown, code_owners.are_unknown),
        (Missing::RulesUnknown, !rules.unknown.is_empty()),
        (Missing::FilesUnknown, file_gap.is_some() && approved_by.is_none()),
    ];
    let mut missing: Vec<_> =
        conditions.iter().filter(|(_, applies)| *applies).map(|(code, _)| *code).collect();
    debug_assert!(conditions.iter().map(|(code, _)| code).eq(Missing::ALL));
    // GitHub gives one status, so a refusal can hide `BEHIND`. That matters only if nothing else explains it.
    if pull.merge_state_status.is_some_and(MergeState::refuses)
        && missing.first().is_some_and(|code| !code.is_unknown())
    {
        missing.retain(|code| *code != Missing::BehindUnknown);
    }
    let dropped_reviews = reviews.dropped(is_approved != Some(true));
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
        owner_review_because: because.or_else(|| file_gap.map(decide::for_gap)),
        approvals: reviews.count(),
        stale_approvals: dropped_reviews.iter().filter(|review| review.because == Dropped::Stale).count()
            as u64,
        failed_checks: checks.failed,
        pending_checks: checks.pending,
        excused_checks: checks.excused,
        dropped_reviews,
        approved_by,
        unmet_rules: rules.unmet,
        unknown_rules: rules.unknown,
        missing_code_owners: code_owners.missing,
        decision_unknown: file_gap.is_some(),
    }
}

/// Whether an approval of `sha` still counts, or the pull has moved on.
fn is_current(sha: Option<&Token>, pull: &Pull, rules: &GateRules) -> Option<bool> {
    if rules.dismisses_stale() { pull.is_head(sha) } else { Some(true) }
}
