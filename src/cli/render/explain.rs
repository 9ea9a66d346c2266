//! An assessment in plain words: each answer, and why it is what it is.

use super::boundary;
use super::screen::{Cell, Screen, Tone};
use crate::model::text::count;
use crate::policy::answer::Answer;
use crate::{
    Assessment, Decider, Dropped, DroppedReview, Excuse, Gate, GateState, Liveness, LivenessState, Missing,
    PullGate, WakeSource, Worker, WorkerState,
};

/// For each answer, the sentences that say why it is what it is.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub(crate) struct Explanation {
    gate: Vec<String>,
    worker: Vec<String>,
    liveness: Vec<String>,
    boundary: Vec<String>,
}

impl Explanation {
    pub fn of(assessment: &Assessment) -> Self {
        Self {
            gate: gate_lines(&assessment.gate),
            worker: vec![worker_line(&assessment.worker)],
            liveness: liveness_lines(&assessment.liveness),
            boundary: boundary::lines(&assessment.boundary),
        }
    }
}

pub(crate) fn assessment(screen: Screen, assessment: &Assessment) -> String {
    let Assessment { gate, worker, liveness, boundary, .. } = assessment;
    let gate_tone = match gate.state {
        GateState::None => Tone::Plain,
        GateState::Met => Tone::Good,
        GateState::Unknown | GateState::Unmet => Tone::Caution,
    };
    let trouble = |troubled| if troubled { Tone::Caution } else { Tone::Plain };
    let worker_tone =
        trouble(matches!(worker.state, WorkerState::Hung | WorkerState::Unknown | WorkerState::Failed));
    let liveness_tone = trouble(matches!(
        liveness.state,
        LivenessState::Stalled | LivenessState::Idle | LivenessState::Unknown
    ));
    let why = Explanation::of(assessment);
    let parts = [
        ("gate", Cell::new(gate.state, gate_tone), why.gate),
        ("worker", Cell::new(worker.state, worker_tone), why.worker),
        ("liveness", Cell::new(liveness.state, liveness_tone), why.liveness),
        ("boundary", Cell::new(boundary.state, boundary::tone(boundary.state)), why.boundary),
    ];
    let rows = parts.into_iter().flat_map(|(name, state, lines)| {
        let mut first = Some((Cell::new(name, Tone::Strong), state));
        lines.into_iter().map(move |line| match first.take() {
            Some((name, state)) => cells![name, state, line],
            None => cells!["", "", line],
        })
    });
    screen.table(None, rows)
}

/// The sentences behind one answer.
pub(crate) fn answer(answer: Answer, assessment: &Assessment) -> Vec<String> {
    match answer {
        Answer::Gate | Answer::Decision | Answer::Ready => gate_lines(&assessment.gate),
        Answer::Worker => vec![worker_line(&assessment.worker)],
        Answer::Liveness | Answer::Stuck => liveness_lines(&assessment.liveness),
        Answer::Boundary => boundary::lines(&assessment.boundary),
    }
}

fn gate_lines(gate: &Gate) -> Vec<String> {
    let mut lines: Vec<_> = gate.pulls.iter().flat_map(pull_lines).collect();
    if lines.is_empty() {
        lines.push("it has no open pull of its own".to_owned());
    }
    let spec = |ready| {
        if ready {
            "ready: its spec is the approved one"
        } else {
            "not ready: its current spec is not approved"
        }
    };
    lines.extend(gate.ready.map(|ready| spec(ready).to_owned()));
    lines
}

fn pull_lines(pull: &PullGate) -> Vec<String> {
    let mut lines: Vec<_> = pull.missing.iter().map(|code| missing(*code, pull)).collect();
    if lines.is_empty() {
        lines.push(format!(
            "can merge: no check stands in its way, and it has {}",
            count(pull.approvals, "approval")
        ));
    }
    if let Some((decider, why)) = pull.decision.zip(pull.owner_review_because.as_ref()) {
        let who = match decider {
            Decider::Project => "the project or the user",
            Decider::User => "the user",
        };
        lines.push(format!("is for {who} to approve, as {why}"));
    }
    lines.extend(pull.approved_by.map(|decider| format!("has the {decider}'s approval")));
    lines.extend(pull.dropped_reviews.iter().map(dropped));
    lines.extend(Excuse::ALL.iter().filter_map(|excuse| excused(*excuse, pull)));
    let name = pull.number.map_or_else(|| "a pull".to_owned(), |number| format!("#{number}"));
    lines.into_iter().map(|line| format!("{name} {line}")).collect()
}

fn dropped(review: &DroppedReview) -> String {
    let what = if review.approves { "an approval" } else { "a request for changes" };
    let by = review.reviewer.as_ref().map_or_else(String::new, |login| format!(" by {login}"));
    let why = match review.because {
        Dropped::Stale => "it is of an older head",
        Dropped::NoWriteAccess => "the reviewer is not known to have write access",
        Dropped::OwnPull => "it is the reviewer's own pull",
        Dropped::Incomplete => "its commit, its author or their authorAssociation was not given",
    };
    format!("has {what}{by} that does not count: {why}")
}

fn excused(excuse: Excuse, pull: &PullGate) -> Option<String> {
    let checks = pull.excused_checks.iter().filter(|check| check.because == excuse);
    let checks: Vec<_> = checks.map(|check| check.name.clone()).collect();
    let why = match excuse {
        Excuse::Rerun => "passed these checks on a re-run",
        Excuse::Skipped => "skipped these checks",
        Excuse::Ignored => "need not pass these ignored checks",
        Excuse::Optional => "need not pass these checks, which are not required",
    };
    (!checks.is_empty()).then(|| format!("{why}: {}", names(&checks)))
}

fn names(names: &[String]) -> compact_str::CompactString {
    crate::model::text::cut(&names.join(", "), 200)
}

fn missing(code: Missing, pull: &PullGate) -> String {
    match code {
        Missing::Draft => "is a draft",
        Missing::Conflict => "conflicts with its base",
        Missing::ChecksFailed => return format!("failed these checks: {}", names(&pull.failed_checks)),
        Missing::ChecksPending => return format!("waits for these checks: {}", names(&pull.pending_checks)),
        Missing::ChangesRequested => "has changes requested by a reviewer",
        // An assessment from a log of the first format has only the number.
        Missing::ReviewMissing if pull.stale_approvals > 0 && pull.dropped_reviews.is_empty() => {
            let (current, stale) = (count(pull.approvals, "approval"), pull.stale_approvals);
            return format!("needs more review: it has {current}, and {stale} of an older head");
        }
        Missing::ReviewMissing => {
            return format!("needs more review: it has {}", count(pull.approvals, "approval"));
        }
        Missing::Declined => "was declined by the user",
        Missing::LabelBlocked => "has one of the blocking_labels",
        Missing::LabelMissing => "lacks one of the required_labels",
        Missing::ProjectApprovalMissing => "has neither the project's approval nor the user's",
        Missing::OwnerApprovalMissing => "does not have the user's approval",
        Missing::Behind => "is behind its base, and must be brought up to date",
        Missing::ThreadsOpen => "has a review thread that is not resolved",
        Missing::CodeOwnerMissing => {
            return format!("lacks the approval of these code owners: {}", names(&pull.missing_code_owners));
        }
        Missing::RuleUnmet => return format!("does not meet these rules: {}", names(&pull.unmet_rules)),
        Missing::DraftUnknown => "may be a draft: isDraft was not given",
        Missing::MergeabilityUnknown => {
            "may conflict: mergeable was not given, or GitHub has not computed it"
        }
        Missing::ChecksUnknown => "may have failed checks: none that counts has reported, statusCheckRollup is absent or incomplete, or it does not say whether a failed run was replaced; for pulls without CI, set checks = \"required\"",
        Missing::ReviewsUnknown => {
            "may lack approvals or have changes requested: reviews is absent or incomplete, or a commit, author or write access is not known"
        }
        Missing::LabelsUnknown => "may have the wrong labels: labels is absent or incomplete",
        Missing::BehindUnknown => "may be behind its base: mergeStateStatus is absent, or does not say",
        Missing::ThreadsUnknown => "may have unresolved threads: reviewThreads is absent or incomplete",
        Missing::CodeOwnersUnknown => {
            "may lack a code owner's approval: its files or reviews are incomplete, or a team is not in [teams]"
        }
        Missing::FilesUnknown => {
            let why = pull.owner_review_because.as_deref().unwrap_or_default();
            return format!("may change the policy, which needs the user's approval, as {why}");
        }
        Missing::RulesUnknown => {
            return format!(
                "may not meet these rules, as a fact that they need or a team in `from` is not known: {}",
                names(&pull.unknown_rules)
            );
        }
    }
    .to_owned()
}

fn worker_line(worker: &Worker) -> String {
    let state = match worker.state {
        WorkerState::None => return "it has no workers".to_owned(),
        WorkerState::Running => "is in the middle of a turn",
        WorkerState::Hung => {
            "is said to be stuck, is not alive, or has been silent for longer than its timeout"
        }
        WorkerState::Unknown => {
            "has no known status, or is said to be running with no time, or one in the future, to show for it"
        }
        WorkerState::Parked => "has finished its turn, and is kept for another",
        WorkerState::Finished => "has finished",
        WorkerState::Failed => "has failed",
        WorkerState::Stopped => "was stopped",
    };
    format!("{} {state}", worker.id.as_deref().unwrap_or("a worker"))
}

fn liveness_lines(liveness: &Liveness) -> Vec<String> {
    let state = match liveness.state {
        LivenessState::Live => None,
        LivenessState::Ending => Some("it is being closed"),
        LivenessState::Held => Some("it is on hold, behind nothing whose end would lift that"),
        LivenessState::Unknown => {
            Some("nothing is known to wake it, but a worker's or a pull's state is unknown")
        }
        LivenessState::Stalled => {
            Some("nothing will wake it: its worker hangs, or it waits for something that nothing tracks")
        }
        LivenessState::Parked => Some("nothing will wake it, but its worker is kept for another turn"),
        LivenessState::Idle => Some("its phase is active, and nothing will wake it"),
        LivenessState::Quiet => Some("nothing will wake it, and its phase is not active"),
    };
    let sources = liveness.wake_sources.iter().map(|source| match source {
        WakeSource::Hold => "it will wake when the work that it is held behind ends",
        WakeSource::Deployment => "it will wake when its deployment ends",
        WakeSource::Worker => "it will wake when its running worker reports",
        WakeSource::Escalation => "it will wake when its open escalation is answered",
        WakeSource::Pull => "it will wake when others act on its pull",
        WakeSource::Date => "it will wake on the date that it waits for",
    });
    let stuck = liveness.stuck.then_some("stuck: it has been in its phase for stuck_after or longer");
    state.into_iter().chain(sources).chain(stuck).map(str::to_owned).collect()
}
