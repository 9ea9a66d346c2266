//! From findings to causes, each with its waiver and what its fix does.

use std::collections::BTreeMap;

use super::case::{Case, bindings, distinct, those};
use super::causes::{self, Finding, Inquiry};
use super::collect::CaseSample;
use super::edit::PolicyDraft;
use super::group::{Group, Survey, surveys};
use super::noise;
use super::trial::Trials;
use crate::compare::Direction;
use crate::compare::evidence::ClassKey;
use crate::compare::sightings::Sequel;
use crate::model::glob::Wildcard;
use crate::policy::Policy;
use crate::policy::surface::is_selected;
use crate::readiness::cause::{
    Basis, CauseReport, Fix, GroupCause, Obstacle, Portion, Unexplained, WaiverCommand,
};
use crate::readiness::selector::{Narrowing, Selector, exactly, option};
use crate::readiness::verdict::Share;

const EXAMPLES: usize = 3;

pub(crate) fn explain(evidence: &CaseSample, draft: &PolicyDraft, only: Option<&Wildcard>) -> CauseReport {
    let trials = Trials::new(draft, &evidence.cases);
    let mut surveys = surveys(evidence, &trials.base, |surface| is_selected(surface, only));
    surveys.sort_by_key(|survey| survey.groups.first().map(|group| group.direction));
    let mut explanation = CauseReport::default();
    let mut place = 0;
    for survey in &surveys {
        for Inquiry { group, findings, left, obstacle, .. } in causes::find(survey, &trials) {
            place += 1;
            for finding in &findings {
                explanation.has_edits |= finding.fix.is_some();
                explanation.causes.push(cause(
                    finding,
                    portion(group, &finding.members, place),
                    group,
                    survey,
                    &trials,
                ));
            }
            let (pattern, pair) = noise::pattern(&left, group, survey).unzip();
            for (cases, because, pair) in
                [(&left, pattern.unwrap_or(obstacle), pair), (&group.fixed, Obstacle::AlreadyFixed, None)]
            {
                let brief =
                    those(cases, |case| case.sightings().is_some_and(|it| it.sequel == Sequel::Agreed));
                let rest = || Unexplained {
                    portion: portion(group, cases, place),
                    because,
                    brief: bindings(&brief),
                    pair,
                };
                explanation.unexplained.extend((!cases.is_empty()).then(rest));
            }
        }
    }
    for (class, (direction, count)) in
        evidence.pruned.iter().filter(|(class, _)| is_selected(&class.surface, only))
    {
        place += 1;
        let portion = Portion {
            surface: class.surface.clone(),
            old: class.old.clone(),
            new: class.new.clone(),
            differs: class.differs.iter().map(|it| it.pointer.clone()).collect(),
            change: None,
            direction: *direction,
            bindings: *count,
            of: *count,
            estimated: false,
            examples: Vec::new(),
            class: class.clone(),
            group: place,
        };
        explanation.unexplained.push(Unexplained {
            portion,
            because: Obstacle::Pruned,
            brief: 0,
            pair: None,
        });
    }
    explanation
}

fn portion(group: &Group<'_>, members: &[&Case], place: usize) -> Portion {
    let mut classes = BTreeMap::<&ClassKey, usize>::new();
    for diverged in members.iter().filter_map(|case| case.diverged.as_ref()) {
        *classes.entry(&diverged.class).or_default() += 1;
    }
    let class = classes.into_iter().max_by_key(|(class, count)| (class.new == group.new, *count));
    // The plainest examples differ in nothing else.
    let mut examples: Vec<_> = distinct(members).map(|case| (case.parts.len(), &case.binding)).collect();
    examples.sort_unstable();
    let all = group.diverging.len() + group.fixed.len();
    Portion {
        surface: group.surface.into(),
        old: group.old.clone(),
        new: group.new.clone(),
        differs: group.difference().map(|it| it.pointer.clone()).into_iter().collect(),
        change: group.difference().map(|it| it.change),
        direction: group.direction,
        bindings: bindings(members),
        of: bindings(&group.diverging) + bindings(&group.fixed),
        estimated: members.len() < all && members.iter().any(|case| case.weight > 1.0),
        examples: examples.into_iter().take(EXAMPLES).map(|(_, binding)| binding.clone()).collect(),
        class: class.map(|(class, _)| class.clone()).unwrap_or_default(),
        group: place,
    }
}

fn cause(
    finding: &Finding<'_>,
    portion: Portion,
    group: &Group<'_>,
    survey: &Survey<'_>,
    trials: &Trials<'_>,
) -> GroupCause {
    let has_it = |case: &&&Case| match (finding.basis, &finding.fix) {
        (Basis::Traits | Basis::Answer, _) => case.meets(&finding.conditions),
        (Basis::Fix, Some((_, trial))) => trials.moves(trial, case, &group.part),
        _ => false,
    };
    let agreeing =
        Share { count: group.agreeing.iter().filter(has_it).count() as u64, of: group.agreeing.len() as u64 };
    let fix = finding.fix.as_ref().map(|(edit, trial)| Fix {
        toml: edit.as_toml(&trial.draft),
        effect: trials.effect(trial),
        looser: edit.looser,
    });
    // One that does more harm than good is no fix.
    let helps = |Fix { effect, .. }: &Fix| effect.broken <= effect.fixed + effect.partly_fixed;
    GroupCause {
        portion,
        basis: finding.basis,
        conditions: finding.conditions.clone(),
        agreeing,
        tested: finding.tested,
        waiver: waiver(finding, group, survey, &trials.base.draft.policy),
        fix: fix.filter(|fix| finding.basis == Basis::Fix || helps(fix)),
    }
}

fn waiver(
    finding: &Finding<'_>,
    group: &Group<'_>,
    survey: &Survey<'_>,
    policy: &Policy,
) -> Option<WaiverCommand> {
    if matches!(finding.basis, Basis::Fix | Basis::Word) {
        return None;
    }
    let differences = Vec::from_iter(group.difference().cloned());
    let narrowing = Narrowing { conditions: finding.conditions.clone(), ..Narrowing::to(&differences) };
    let glob = |answer: &str| Wildcard::escape(answer).parse().ok();
    let selector =
        Selector { surface: group.surface.into(), old: glob(&group.old)?, new: glob(&group.new)?, narrowing };
    let narrowing = &selector.narrowing;
    // `*` in a pointer also matches a named key, and a waiver for a cut class covers all that its rows list.
    let covers = |other: &Group<'_>| {
        (&other.old, &other.new) == (&group.old, &group.new)
            && other.part != group.part
            && narrowing.covers(&other.part)
            && other.diverging.iter().any(|case| case.meets(&narrowing.conditions))
    };
    let is_refused = narrowing.goes_by_answers_alone()
        && (group.direction == Direction::Looser
            || selector.could_cover_looser(&policy.recorded_surface(group.surface)));
    let covered = group.diverging.iter().filter(|case| case.meets(&narrowing.conditions));
    let is_too_wide = finding.basis != Basis::Answer && covered.count() > finding.members.len();
    if is_refused || is_too_wide || survey.groups.iter().any(covers) {
        return None;
    }
    let mut options =
        vec![option("surface", group.surface), exactly("old", &group.old), exactly("new", &group.new)];
    options.extend(narrowing.options());
    Some(WaiverCommand { options: options.join(" ") })
}
