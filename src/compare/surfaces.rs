//! Comparing an assessment with the legacy answers that a binding has.

use super::{Comparison, Direction, Lack, Origin, Outcome, Reasons, stock};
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
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
            Answer::Decision => {
                (!gate.pulls.is_empty()).then(|| plain(gate.decision_word().unwrap_or("unknown")))
            }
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

/// The answers that have something to judge.
/// The log stores a bit for each, by its place among the answers.
#[derive(Clone, Copy)]
pub(crate) struct Judgeable(pub u8);

impl Judgeable {
    pub fn of(assessment: &Assessment) -> Self {
        let judged = Answer::ALL.iter().filter(|answer| NewAnswer::of(assessment, **answer).is_some());
        Self(judged.copied().map(Self::bit).sum())
    }

    fn bit(answer: Answer) -> u8 {
        1 << answer as u8
    }

    pub fn has(self, answer: Answer) -> bool {
        self.0 & Self::bit(answer) != 0
    }
}

/// Gives every old answer an outcome. `new` is `None` where there is nothing to judge.
pub(crate) fn compare(surface: &Surface, origin: Origin, old: &Legacy, new: Option<NewAnswer>) -> Comparison {
    let meaning = surface.meaning(&old.word);
    let agrees_with = meaning.map_or(&[][..], |meaning| &meaning.agrees_with);
    let is_unknown = *old == Legacy::unknown();
    let outcome = match new {
        _ if old.is_error() => Outcome::Diverged(Direction::Error),
        _ if old.is_not_asked() && meaning.is_none() => Outcome::NotCompared,
        None if is_unknown => Outcome::NotCompared,
        None => with_nothing_to_judge(surface.answer, agrees_with),
        Some(new) if is_unknown || new.word == "unknown" => Outcome::Undecided,
        Some(new) if agrees_with.contains(&new.word) => Outcome::Agreed,
        Some(new) => Outcome::Diverged(Direction::from_meaning(surface.answer, agrees_with, new.word)),
    };
    let old = old.logged_as(meaning.map_or(old.word.as_str(), |meaning| &meaning.word));
    let NewAnswer { word, reasons } = new.unwrap_or(NewAnswer { word: "none", reasons: Reasons::default() });
    let first_reason = reasons.codes(surface.answer).next();
    let new = first_reason.map_or_else(|| word.into(), |reason| with_reason(word, reason));
    let lacks = if is_unknown { Lack::OldAnswer } else { Lack::NewAnswer };
    Comparison { reasons, lacks, ..Comparison::new(surface, origin, outcome, old, new) }
}

/// With no pull nothing merges, and with no scope nothing is refused. An old check that says otherwise diverges.
fn with_nothing_to_judge(answer: Option<Answer>, agrees_with: &[&str]) -> Outcome {
    let (same_effect, otherwise) = match answer {
        Some(Answer::Gate) => ("unmet", Direction::Stricter),
        Some(Answer::Decision) => ("none", Direction::Looser),
        Some(Answer::Boundary) => ("pass", Direction::Looser),
        _ => return Outcome::Undecided,
    };
    if agrees_with.contains(&same_effect) { Outcome::NotCompared } else { Outcome::Diverged(otherwise) }
}

/// All that a binding's comparison on one surface depends on.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Answers {
    origin: Origin,
    old: Legacy,
    new: Option<NewAnswer>,
    /// The old check gave another answer when it was asked again.
    has_moved: bool,
}

impl Answers {
    pub fn compare(&self, surface: &Surface) -> Comparison {
        let comparison = compare(surface, self.origin, &self.old, self.new);
        if self.has_moved {
            return Comparison { outcome: Outcome::Undecided, lacks: Lack::Stillness, ..comparison };
        }
        comparison
    }
}

impl Assessed<'_> {
    /// `given` is the answer from the host, its command or GitHub. Without one, a stock predicate is computed.
    #[inline]
    pub fn answers(&self, surface: &Surface, given: Option<(Origin, &Legacy)>) -> Option<Answers> {
        let new = NewAnswer::of(self.assessment, surface.answer?);
        let Some((origin, old)) = given else {
            let old = stock::compute(new.and(surface.stock)?, self)?;
            return Some(Answers { origin: Origin::Stock, old, new, has_moved: false });
        };
        let word = |answer: &Legacy| {
            surface.meaning(&answer.word).map_or(answer.word.as_str().into(), |meaning| meaning.word.clone())
        };
        let has_moved =
            self.facts.legacy_again.get(&surface.name).is_some_and(|again| word(again) != word(old));
        Some(Answers { origin, old: old.clone(), new, has_moved })
    }
}

/// GitHub's own verdict on a pull.
pub(crate) fn github_verdict(pull: &Pull) -> Option<Legacy> {
    let met = match pull.merge_state_status? {
        MergeState::Blocked | MergeState::Behind | MergeState::Dirty | MergeState::Draft => false,
        // Real drafts report CLEAN.
        MergeState::Clean | MergeState::HasHooks | MergeState::Unstable => pull.is_draft != Some(true),
        MergeState::Unknown => return Some(Legacy::unknown()),
    };
    pull.is_own_and_open().then(|| Legacy::new(if met { "met" } else { "unmet" }))
}
