//! Comparing an assessment with the legacy answers that a binding has.

use super::{Comparison, Direction, Origin, Outcome, Reasons, stock};
use crate::assessment::Assessment;
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::model::facts::Facts;
use crate::model::legacy::{Legacy, with_reason};
use crate::model::pull::{MergeState, Pull};
use crate::model::time::Time;
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::policy::surface::Surface;

/// A binding, and what it was assessed by.
pub(crate) struct Assessed<'a> {
    pub facts: &'a Facts,
    pub policy: &'a Policy,
    pub at: Time,
    pub assessment: &'a Assessment,
}

/// One of an assessment's answers.
#[derive(Clone, Copy)]
pub(crate) struct NewAnswer {
    word: &'static str,
    reasons: Reasons,
}

impl NewAnswer {
    /// `None` where there is nothing to judge.
    pub fn of(assessment: &Assessment, answer: Answer) -> Option<Self> {
        let plain = |word| Self { word, reasons: Reasons::default() };
        let flag = |value| plain(if value { "true" } else { "false" });
        let gate = &assessment.gate;
        match answer {
            Answer::Gate => (!gate.pulls.is_empty()).then(|| Self {
                word: gate.state.as_str(),
                reasons: Reasons::from_places(
                    gate.pulls.iter().flat_map(|pull| &pull.missing).map(|code| *code as u32),
                ),
            }),
            Answer::Decision => gate.decision.map(|decider| plain(decider.as_str())),
            Answer::Ready => gate.ready.map(flag),
            Answer::Worker => Some(plain(assessment.worker.state.as_str())),
            Answer::Liveness => Some(plain(assessment.liveness.state.as_str())),
            Answer::Stuck => Some(flag(assessment.liveness.stuck)),
            Answer::Boundary => Self::of_boundary(&assessment.boundary),
        }
    }

    /// The first of the old check's words that this agrees with.
    pub fn agreeing_word(self, surface: &Surface) -> Option<&str> {
        let meaning = surface.means.iter().find(|meaning| meaning.agrees_with.contains(&self.word))?;
        Some(&meaning.word)
    }

    pub fn of_boundary(boundary: &Boundary) -> Option<Self> {
        (boundary.state != BoundaryState::None).then(|| Self {
            word: boundary.state.as_str(),
            reasons: Reasons::from_places(boundary.breaches.iter().map(|breach| breach.cause as u32)),
        })
    }
}

pub(crate) fn compare(surface: &Surface, origin: Origin, old: &Legacy, new: NewAnswer) -> Comparison {
    let meaning = surface.meaning(&old.word);
    let outcome = if old.is_error() {
        Outcome::Diverged(Direction::Error)
    } else if new.word == "unknown" {
        Outcome::Undecided
    } else if meaning.is_some_and(|meaning| meaning.agrees_with.contains(&new.word)) {
        Outcome::Agreed
    } else {
        Outcome::Diverged(Direction::of(surface.answer, new.word))
    };
    let old = old.logged_as(meaning.map_or(old.word.as_str(), |meaning| &meaning.word));
    let first_reason = new.reasons.codes(surface.answer).next();
    let spelled = first_reason.map_or_else(|| new.word.into(), |reason| with_reason(new.word, reason));
    Comparison { reasons: new.reasons, ..Comparison::new(surface, origin, outcome, old, spelled) }
}

impl Assessed<'_> {
    /// `given` is the answer from the host, its command or GitHub. Without one, a stock predicate is computed.
    pub fn compare(&self, surface: &Surface, given: Option<(Origin, &Legacy)>) -> Option<Comparison> {
        if given.is_none() && surface.stock.is_none() {
            return None;
        }
        let new = NewAnswer::of(self.assessment, surface.answer?)?;
        Some(match given {
            Some((origin, old)) => compare(surface, origin, old, new),
            None => compare(surface, Origin::Stock, &stock::compute(surface.stock?, self)?, new),
        })
    }
}

/// GitHub's own verdict on a pull.
pub(crate) fn github_verdict(pull: &Pull) -> Option<Legacy> {
    let met = match pull.merge_state_status? {
        MergeState::Blocked | MergeState::Behind | MergeState::Dirty | MergeState::Draft => false,
        // Real drafts report CLEAN.
        MergeState::Clean | MergeState::HasHooks | MergeState::Unstable => pull.is_draft != Some(true),
        MergeState::Unknown => return None,
    };
    Some(Legacy::new(if met { "met" } else { "unmet" }))
}
