//! The noise in recorded values: what differs only in form, and what each run makes up.

use std::rc::Rc;

use serde_json::Value as Json;

use super::case::{Case, bindings, first, those};
use super::causes::Finding;
use super::edit::{Edit, Operation, Setting};
use super::group::{Group, Survey};
use super::places::{Place, are_made_up};
use super::trial::{Judged, Trial, Trials};
use crate::compare::difference::{Difference, ValueChange};
use crate::compare::sightings::Part;
use crate::policy::file::Unordered;
use crate::readiness::cause::{Basis, Obstacle, ValuePair};
use crate::readiness::selector::matches_pointer;

/// Fewer say nothing about what happens nearly always.
const FEWEST: u64 = 10;
const TRIED_ON: usize = 100;

pub(super) fn find<'a>(group: &Group<'a>, survey: &Survey<'a>, trials: &Trials<'a>) -> Option<Finding<'a>> {
    let Difference { pointer, change } = group.difference()?;
    let count = bindings(&group.diverging);
    let is_float_error = is_float_error(group);
    if count == 0 || !(is_common(group, survey) || is_float_error) {
        return None;
    }
    let sample = first(&group.diverging, TRIED_ON);
    let setting = |key| Setting::new(&["surfaces", group.surface], key);
    let if_it_works = |edit: Edit| {
        let trial = trials.of(&edit)?;
        let moved = sample.iter().filter(|case| trials.moves(&trial, case, &group.part)).count();
        (5 * moved >= 4 * sample.len()).then_some((edit, trial))
    };
    // What still differs there after the edit is no noise, however much noise it is among.
    let finding = |basis, fix: Option<(Edit, Rc<Trial>)>| {
        let stays = |case: &Case| {
            let after = fix.as_ref().map(|(_, trial)| trial.judge(case));
            matches!(after, Some(Judged::Diverged(parts)) if parts.contains(&group.part))
        };
        let members = those(&group.diverging, |case| !stays(case));
        Finding { tested: false, fix, ..Finding::new(basis, members) }
    };

    // Where items differ in some other way too, a shuffled list shows as differences in each of their fields.
    let rules = trials.base.draft.policy.recorded_surface(group.surface).rules;
    let lists = pointer.match_indices("/*").map(|(end, _)| &pointer[..end]);
    let unordered = |list: &str| match rules.unordered {
        Unordered::At(_) => Operation::Add(list.to_owned()),
        Unordered::Everywhere(_) => Operation::Set([list].into()),
    };
    let mut lists = (*change == ValueChange::Order).then_some(&**pointer).into_iter().chain(lists);
    if let Some(fix) = lists.find_map(|list| if_it_works(setting("unordered").loosen(unordered(list)))) {
        return Some(finding(Basis::Form, Some(fix)));
    }
    let is_form =
        !matches!(change, ValueChange::Added | ValueChange::Removed | ValueChange::Type | ValueChange::Value);
    if *change == ValueChange::Rounding || is_float_error {
        let edit =
            tolerance(group).map(|tolerance| setting("tolerance").loosen(Operation::Set(tolerance.into())));
        // It holds for every number of the surface, so it must hide no difference that may be real.
        let hides_nothing = |(_, trial): &(Edit, Rc<Trial>)| {
            let is_real = |it: &&Group<'_>| {
                let may_be_real = match it.difference().map(|it| it.change) {
                    Some(ValueChange::Value) => true,
                    Some(ValueChange::Rounding) => !is_common(it, survey),
                    _ => false,
                };
                may_be_real && !self::is_float_error(it)
            };
            let mut real = survey.groups.iter().filter(is_real);
            real.all(|it| !it.diverging.iter().any(|case| trials.moves(trial, case, &it.part)))
        };
        let mut finding = finding(Basis::Rounding, edit.and_then(if_it_works));
        finding.fix = finding.fix.filter(hides_nothing);
        return Some(finding);
    }
    if *change == ValueChange::Value && !pointer.is_empty() && differs_nearly_always(group, survey) {
        let ignored = [&rules.ignore[..], &[pointer.to_string()]].concat();
        // If nothing else is compared, it is the answer that is wrong.
        let leaves_more = sample
            .iter()
            .filter_map(|case| case.values())
            .all(|it| it.get("old").is_none_or(|old| has_more(old, "", &ignored)));
        if leaves_more
            && are_made_up(&places(group, TRIED_ON), sample.len(), pointer)
            && !is_steady(&group.diverging)
        {
            // An id that is sometimes missing or null is a fault, which `ignore` would hide too.
            let would_hide = |other: &Group<'_>| {
                other.difference().is_some_and(|it| {
                    matches!(it.change, ValueChange::Added | ValueChange::Removed | ValueChange::Type)
                        && matches_pointer(pointer, &it.pointer)
                })
            };
            let fix = if_it_works(setting("ignore").loosen(Operation::AddGuess(pointer.to_string())));
            return Some(finding(Basis::Always, fix.filter(|_| !survey.groups.iter().any(would_hide))));
        }
    }
    is_form.then(|| finding(Basis::Form, None))
}

/// What the values say about cases that have no cause, with the first old and new value.
pub(super) fn pattern(
    left: &[&Case],
    group: &Group<'_>,
    survey: &Survey<'_>,
) -> Option<(Obstacle, ValuePair)> {
    let difference = group.difference()?;
    let example = Place::all_in(left.first()?, difference).into_iter().next()?;
    let is_alike = |case: &&Case| {
        let places = Place::all_in(case, difference);
        !places.is_empty() && places.iter().all(|place| *place == example)
    };
    if bindings(left) > 1 && left.iter().all(is_alike) {
        return Some((Obstacle::SamePair, example.shown()));
    }
    let is_most = 2 * left.len() > group.diverging.len();
    (is_most && differs_nearly_always(group, survey))
        .then(|| (if is_steady(left) { Obstacle::Steady } else { Obstacle::Always }, example.shown()))
}

/// A second run of the old code is better evidence than how the values look.
fn is_steady(cases: &[&Case]) -> bool {
    cases.iter().any(|case| case.old_ran_again())
}

/// A rare one may be real, as when one total in a thousand is a cent off.
fn is_common(group: &Group<'_>, survey: &Survey<'_>) -> bool {
    let count = bindings(&group.diverging);
    let is_rounding = group.difference().is_some_and(|it| it.change == ValueChange::Rounding);
    20 * count >= bindings(&survey.cases) || (count >= FEWEST && !is_rounding)
}

/// In nine of ten bindings and comparisons. An agreement does not say how often it was seen, so both must hold.
fn differs_nearly_always(group: &Group<'_>, survey: &Survey<'_>) -> bool {
    let Some(Difference { pointer, .. }) = group.difference() else { return false };
    let differs = |case: &Case| {
        case.parts.iter().any(|part| matches!(part, Part::Difference(it) if it.pointer == pointer))
    };
    let (with, without) = (those(&survey.cases, differs), those(&survey.cases, |case| !differs(case)));
    let sightings = |cases: &[&Case]| -> f64 {
        cases.iter().map(|case| case.weight * case.sightings().map_or(1, |it| it.seen.count) as f64).sum()
    };
    let agreed = those(&without, |case| case.diverged.is_none());
    bindings(&group.diverging) >= FEWEST
        && bindings(&with) >= 9 * bindings(&agreed)
        && sightings(&with) >= 9.0 * sightings(&without)
}

/// Those of up to `limit` cases.
fn places(group: &Group<'_>, limit: usize) -> Vec<Place> {
    let Some(difference) = group.difference() else { return Vec::new() };
    first(&group.diverging, limit).iter().flat_map(|case| Place::all_in(case, difference)).collect()
}

fn numbers(group: &Group<'_>, limit: usize) -> Vec<(f64, f64)> {
    places(group, limit).iter().filter_map(Place::numbers).collect()
}

/// Whether the numbers differ as little as a sum does that is taken in another order.
fn is_float_error(group: &Group<'_>) -> bool {
    let numbers = numbers(group, TRIED_ON);
    let is_tiny =
        |(old, new): &&(f64, f64)| (old - new).abs() <= (1e-9 * old.abs().max(1.0)).min(1e-6) && old != new;
    !numbers.is_empty() && 10 * numbers.iter().filter(is_tiny).count() >= 9 * numbers.len()
}

/// The least of 1, 2 or 5 times a power of ten that spans the usual gaps. A few far wider ones are left out.
fn tolerance(group: &Group<'_>) -> Option<f64> {
    let mut gaps: Vec<_> = numbers(group, 2000).iter().map(|(old, new)| (old - new).abs()).collect();
    gaps.sort_by(f64::total_cmp);
    let usual = *gaps.get(gaps.len() * 9 / 10)?;
    let widest = gaps.iter().copied().filter(|gap| *gap <= 1000.0 * usual).fold(usual, f64::max);
    let mut steps = (-9..=0).flat_map(|power| [1, 2, 5].map(|digit| format!("{digit}e{power}")));
    steps.find_map(|step| step.parse().ok().filter(|step: &f64| widest <= step * 1.000_001))
}

/// Whether the value, which is at this pointer, holds anything that is not ignored.
fn has_more(value: &Json, at: &str, ignored: &[String]) -> bool {
    !ignored.iter().any(|pointer| matches_pointer(pointer, at))
        && match value {
            Json::Array(items) => items.iter().any(|item| has_more(item, &format!("{at}/0"), ignored)),
            Json::Object(fields) => fields
                .iter()
                .any(|(key, field)| has_more(field, &format!("{at}/{}", key.replace('/', "~1")), ignored)),
            other => !other.is_null(),
        }
}
