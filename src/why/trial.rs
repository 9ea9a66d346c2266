//! Judging cases again under an edited policy. Each is judged once at most under each.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::case::{Case, Diverged};
use super::edit::{Edit, PolicyDraft};
use crate::assessment::{Assessment, assess, traits};
use crate::compare::evidence::ClassKey;
use crate::compare::recorded::Recorder;
use crate::compare::sightings::{Part, Parts};
use crate::compare::surfaces::Assessed;
use crate::compare::{Comparison, Outcome, group_of};
use crate::readiness::cause::Effect;
use crate::readiness::replay::compare_again;

#[derive(Clone, PartialEq)]
pub(super) enum Judged {
    Agreed,
    Diverged(Rc<[Part]>),
    Undecided,
}

pub(super) struct Trial {
    pub draft: PolicyDraft,
    recorder: OnceCell<Recorder>,
    judged: RefCell<HashMap<usize, Judged>>,
    effect: OnceCell<Effect>,
}

impl Trial {
    pub fn new(draft: PolicyDraft) -> Self {
        Self { draft, recorder: OnceCell::new(), judged: RefCell::default(), effect: OnceCell::new() }
    }

    pub fn judge(&self, case: &Case) -> Judged {
        let judge = || {
            let found = match self.compare(case) {
                Some((comparison, _)) => Some((comparison.outcome, Part::all_of(&comparison, None))),
                None => self.record(case).map(|(outcome, _, parts)| (outcome, parts)),
            };
            match found {
                Some((Outcome::Agreed, _)) => Judged::Agreed,
                Some((Outcome::Diverged(_), parts)) => Judged::Diverged(parts[..].into()),
                _ => Judged::Undecided,
            }
        };
        self.judged.borrow_mut().entry(case.id).or_insert_with(judge).clone()
    }

    fn compare(&self, case: &Case) -> Option<(Comparison, Assessment)> {
        let (facts, policy) = (case.facts()?, &self.draft.policy);
        let assessment = assess(facts, policy, case.at);
        let seen = Assessed { facts, policy, at: case.at, assessment: &assessment };
        Some((compare_again(&seen, &case.surface, case.origin, &case.old).ok()?, assessment))
    }

    fn record(&self, case: &Case) -> Option<(Outcome, ClassKey, Parts)> {
        let Some(values) = case.stored.as_ref().filter(|_| case.is_record()) else {
            // Values that were equal are not stored.
            return (case.is_record() && case.diverged.is_none())
                .then(|| (Outcome::Agreed, ClassKey::default(), Parts::new()));
        };
        let recorder = self.recorder.get_or_init(|| Recorder::new(self.draft.policy.clone()));
        let (outcome, class) = recorder.judge_again(&case.surface, &values.json)?;
        let parts = class.as_ref().map(Part::of_values).unwrap_or_default();
        let class = class.unwrap_or_default();
        let key = ClassKey {
            surface: case.surface.clone(),
            old: class.old,
            new: class.new,
            differs: class.differences,
        };
        Some((outcome, key, parts))
    }

    /// Whether this policy can judge the case otherwise than that one.
    fn differs_on(&self, other: &Self, case: &Case) -> bool {
        let fingerprint =
            |trial: &Self| trial.draft.policy.surface(&case.surface).map(|surface| surface.fingerprint);
        fingerprint(self) != fingerprint(other)
    }

    /// What it does to the cases, against `base`.
    pub fn effect_on(&self, cases: &[Case], base: &Self) -> Effect {
        let mut effect = Effect::default();
        let mut differs = HashMap::default();
        for case in cases {
            if !*differs.entry(&case.surface).or_insert_with(|| self.differs_on(base, case)) {
                continue;
            }
            effect.sampled |= case.weight > 1.0;
            let after = self.judge(case);
            if case.diverged.is_none() && matches!(after, Judged::Agreed) {
                continue;
            }
            count(&mut effect, case, &base.judge(case), &after);
        }
        effect
    }

    /// What each policy adds to the one before it. A case counts for the last that changes it, so the counts add up
    /// to those of the whole. Each earlier one that changes a case which ends up better has partly fixed it.
    pub fn shares(steps: &[Self], cases: &[Case]) -> Vec<Effect> {
        let mut shares = vec![Effect::default(); steps.len() - 1];
        let mut concerned = HashMap::<_, Vec<_>>::default();
        for case in cases {
            let places = concerned.entry(&case.surface).or_insert_with(|| {
                (0..shares.len()).filter(|place| steps[place + 1].differs_on(&steps[*place], case)).collect()
            });
            let Some(start) = places.first().map(|place| steps[*place].judge(case)) else { continue };
            let (mut end, mut changes) = (start.clone(), Vec::new());
            for &place in &*places {
                shares[place].sampled |= case.weight > 1.0;
                let after = steps[place + 1].judge(case);
                changes.extend((after != end).then_some(place));
                end = after;
            }
            let Some((&last, earlier)) = changes.split_last() else { continue };
            let gain = |effect: &Effect| effect.fixed + effect.partly_fixed;
            let before = gain(&shares[last]);
            count(&mut shares[last], case, &start, &end);
            let gained = gain(&shares[last]) - before;
            earlier.iter().for_each(|place| shares[*place].partly_fixed += gained);
        }
        shares
    }

    /// The case as it would have been logged under this policy, if it was logged under `base`.
    pub fn rewrite(&self, case: &Case, base: &Self) -> Case {
        let mut again = case.clone();
        if !self.differs_on(base, case) {
            return again;
        }
        let (outcome, class);
        if let Some(((comparison, assessment), facts)) = self.compare(case).zip(case.facts()) {
            again.traits = traits::of_facts(facts);
            traits::add_answers(&mut again.traits, &assessment);
            again.parts = Part::all_of(&comparison, None);
            again.old.clone_from(&comparison.old);
            again.new.clone_from(&comparison.new);
            outcome = comparison.outcome;
            class = ClassKey {
                surface: comparison.surface,
                old: comparison.old,
                new: comparison.new,
                differs: Vec::new(),
            };
        } else if let Some(found) = self.record(case) {
            (outcome, class, again.parts) = found;
            again.new = group_of(None, &case.new);
        } else {
            return again;
        }
        let was_ruled_on = |part: &Part| {
            case.diverged.as_ref().is_some_and(|it| {
                it.open.is_empty() || (case.parts.contains(part) && !it.open.contains(part))
            })
        };
        again.diverged = match outcome {
            Outcome::Agreed => None,
            // It agreed only under an earlier policy.
            _ if case.diverged.is_none() && !matches!(base.judge(case), Judged::Agreed) => {
                return case.clone();
            }
            Outcome::Diverged(direction) => {
                let open = again.parts.iter().filter(|part| !part.is_missing_fact() && !was_ruled_on(part));
                Some(Diverged {
                    class: Rc::new(class),
                    direction,
                    open: open.cloned().collect(),
                    sightings: None,
                })
            }
            Outcome::Undecided | Outcome::NotCompared => Some(Diverged {
                class: Rc::new(class),
                direction: crate::compare::Direction::Changed,
                open: Vec::new(),
                sightings: None,
            }),
        };
        again
    }
}

fn count(effect: &mut Effect, case: &Case, before: &Judged, after: &Judged) {
    match (before, after) {
        (Judged::Agreed, Judged::Diverged(_)) if case.diverged.is_none() => effect.broken += 1,
        (Judged::Diverged(_), Judged::Agreed) => effect.fixed += 1,
        (Judged::Diverged(before), Judged::Diverged(after)) if case.diverged.is_some() => {
            effect.partly_fixed += u64::from(before.iter().any(|part| is_gone(part, before, after)));
        }
        (Judged::Agreed | Judged::Diverged(_), Judged::Undecided) => effect.undecided += 1,
        _ => {}
    }
}

/// A reason that only gives way to another is not gone.
fn is_gone(part: &Part, before: &[Part], after: &[Part]) -> bool {
    let is_new =
        |it: &Part| !matches!(it, Part::Difference(_)) && !it.is_missing_fact() && !before.contains(it);
    let is_left = after.contains(part) || after.contains(&Part::Rest) || after.iter().any(is_new);
    before.contains(part) && !part.is_missing_fact() && !is_left
}

/// The policy as it is, and the edits that were tried on it.
pub(super) struct Trials<'a> {
    pub base: Trial,
    cases: &'a [Case],
    edited: RefCell<HashMap<Edit, Option<Rc<Trial>>>>,
}

impl<'a> Trials<'a> {
    pub fn new(draft: &PolicyDraft, cases: &'a [Case]) -> Self {
        Self { base: Trial::new(draft.clone()), cases, edited: RefCell::default() }
    }

    pub fn of(&self, edit: &Edit) -> Option<Rc<Trial>> {
        let make = || self.base.draft.with(edit).map(|draft| Rc::new(Trial::new(draft)));
        self.edited.borrow_mut().entry(edit.clone()).or_insert_with(make).clone()
    }

    pub fn effect(&self, trial: &Trial) -> Effect {
        *trial.effect.get_or_init(|| trial.effect_on(self.cases, &self.base))
    }

    /// Whether it takes this part from a case that has it, or breaks a case that agrees.
    pub fn moves(&self, trial: &Trial, case: &Case, part: &Part) -> bool {
        let after = trial.judge(case);
        if case.diverged.is_none() {
            return matches!(after, Judged::Diverged(_)) && matches!(self.base.judge(case), Judged::Agreed);
        }
        match (self.base.judge(case), after) {
            (Judged::Diverged(_), Judged::Agreed) => true,
            (Judged::Diverged(before), Judged::Diverged(after)) => is_gone(part, &before, &after),
            _ => false,
        }
    }
}
