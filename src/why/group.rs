//! What has to be explained, and what it is fairly set against.
//!
//! An old check that lets a pull through has excused each of its reasons, so each reason is a group of its own,
//! and so is each differing pointer. It is set against the agreements that have that reason and no other: if the
//! old check errs at random, nothing tells those two apart.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::case::{Case, those, word};
use super::collect::CaseSample;
use super::trial::{Judged, Trial};
use crate::compare::difference::Difference;
use crate::compare::sightings::Part;
use crate::compare::{Direction, group_of};
use crate::model::legacy::{Legacy, with_reason};
use crate::model::text::same_name;
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::readiness::selector::Selector;

/// The cases of one surface, and its groups: the looser ones first, and then the larger.
pub(super) struct Survey<'a> {
    pub cases: Vec<&'a Case>,
    pub groups: Vec<Group<'a>>,
}

pub(super) struct Group<'a> {
    pub surface: &'a str,
    /// `None` for recorded values.
    pub answer: Option<Answer>,
    pub old: CompactString,
    pub new: CompactString,
    pub part: Part,
    pub direction: Direction,
    /// The policy does not say what `old` means.
    pub is_unknown_word: bool,
    pub diverging: Vec<&'a Case>,
    /// Those that the policy, as it is now, already fixes.
    pub fixed: Vec<&'a Case>,
    /// One for each binding, and all sampled at one rate. Recorded values may differ at other pointers.
    pub agreeing: Vec<&'a Case>,
    /// Of recorded words, those that agreed on the old one, since either side may be the one that is wrong.
    pub agreeing_on_old: Vec<&'a Case>,
}

impl Group<'_> {
    pub fn reason(&self) -> Option<&str> {
        if let Part::Reason(code) = &self.part { Some(code) } else { None }
    }

    /// Where recorded values differ, unless two short words say it all.
    pub fn difference(&self) -> Option<&Difference> {
        let Part::Difference(difference) = &self.part else { return None };
        (self.old.starts_with('(') || self.new.starts_with('(')).then_some(difference)
    }

    /// The names of the traits in which the assessment itself says how it came to this answer.
    pub fn own_reasons(&self) -> &'static [&'static str] {
        match (self.answer, self.reason().unwrap_or(&self.new)) {
            _ if self.direction == Direction::Error => &[],
            (Some(Answer::Gate), "checks_failed") => &["check.failed"],
            (Some(Answer::Gate), "checks_pending") => &["check.pending"],
            (Some(Answer::Gate), "review_missing") => &["review.dropped"],
            (Some(Answer::Gate), "rule_unmet") => &["rule.unmet"],
            (Some(Answer::Gate), "code_owner_missing") => &["code_owner.missing"],
            (Some(Answer::Gate), "met") => &[
                "approved_by",
                "check.ignored",
                "check.optional",
                "check.rerun",
                "check.skipped",
                "review.stale",
                "behind",
                "threads",
            ],
            (Some(Answer::Liveness), "live") => &["wake"],
            _ => &[],
        }
    }

    /// Whether the waiver would cover this agreeing case, had it diverged. It is then left out, as waived ones are.
    fn is_waived_for(&self, waiver: &Selector, case: &Case) -> bool {
        let narrowing = &waiver.narrowing;
        same_name(&waiver.surface, self.surface)
            && (!narrowing.conditions.is_empty() || narrowing.binding.is_some())
            && waiver.old.matches(&self.old)
            && waiver.new.matches(&self.new)
            && narrowing.covers(&self.part)
            && narrowing.binding.as_ref().is_none_or(|glob| glob.matches(&case.binding))
            && case.meets(&narrowing.conditions)
    }
}

/// By the surfaces' names.
pub(super) fn surveys<'a>(
    evidence: &'a CaseSample,
    base: &Trial,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<Survey<'a>> {
    let mut surfaces = BTreeMap::<&str, Vec<&Case>>::new();
    for case in &evidence.cases {
        surfaces.entry(&case.surface).or_default().push(case);
    }
    let survey = |(_, cases): (_, Vec<&'a Case>)| {
        let mut groups = groups(&cases, base);
        let mut by_answer = HashMap::<&str, Vec<&Case>>::default();
        for case in cases.iter().filter(|case| case.diverged.is_none() && case.has_one_reason()) {
            by_answer.entry(&case.new).or_default().push(case);
        }
        for group in &mut groups {
            let agreed_on = |answer: &str| by_answer.get(answer).cloned().unwrap_or_default();
            let mut agreeing = match group.answer {
                Some(_) => agreed_on(&group.new),
                None if group.difference().is_some() || group.direction == Direction::Error => {
                    let is_whole = |case: &Case| case.diverged.is_none() || !case.parts.contains(&Part::Rest);
                    those(&cases, |case| is_whole(case) && !case.parts.contains(&group.part))
                }
                None => {
                    group.agreeing_on_old = agreed_on(&group_of(None, &group.old));
                    let on_new = agreed_on(&group_of(None, &group.new));
                    if on_new.is_empty() { group.agreeing_on_old.clone() } else { on_new }
                }
            };
            let share = agreeing.iter().map(|case| case.share).fold(1.0, f64::min);
            agreeing.retain(|case| {
                case.rank as f64 <= share * i64::MAX as f64
                    && !evidence.waivers.iter().any(|waiver| group.is_waived_for(waiver, case))
            });
            agreeing.dedup_by_key(|case| case.rank);
            group.agreeing = agreeing;
        }
        Survey { cases, groups }
    };
    surfaces.into_iter().filter(|(name, _)| is_wanted(name)).map(survey).collect()
}

fn groups<'a>(cases: &[&'a Case], base: &Trial) -> Vec<Group<'a>> {
    let policy: &Policy = &base.draft.policy;
    let mut groups = BTreeMap::new();
    for (case, diverged) in cases.iter().filter_map(|case| Some((*case, case.diverged.as_ref()?))) {
        if diverged.open.is_empty() {
            continue;
        }
        let surface = policy.surface(&case.surface).filter(|_| !case.is_record());
        let is_unknown_word = diverged.direction != Direction::Error
            && !diverged.class.is_overflow()
            && surface
                .is_some_and(|it| it.answer.is_some() && it.meaning(&Legacy::new(&case.old).word).is_none());
        let is_fixed = matches!(base.judge(case), Judged::Agreed);
        let class = &diverged.class;
        let key = |part: &Part| match part {
            _ if class.is_overflow() => (class.old.clone(), class.new.clone(), Part::Rest),
            _ if is_unknown_word => (word(&case.old).into(), word(&case.new).into(), Part::Rest),
            Part::Reason(code) => (case.old.clone(), with_reason(word(&case.new), code), part.clone()),
            _ => (class.old.clone(), class.new.clone(), part.clone()),
        };
        for key in diverged.open.iter().map(key).collect::<HashSet<_>>() {
            let group = groups.entry(key).or_insert_with_key(|(old, new, part)| Group {
                surface: &case.surface,
                answer: surface.and_then(|surface| surface.answer),
                old: old.clone(),
                new: new.clone(),
                part: part.clone(),
                direction: diverged.direction,
                is_unknown_word,
                diverging: Vec::new(),
                fixed: Vec::new(),
                agreeing: Vec::new(),
                agreeing_on_old: Vec::new(),
            });
            if is_fixed { &mut group.fixed } else { &mut group.diverging }.push(case);
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_cached_key(|group| {
        (group.direction != Direction::Looser, std::cmp::Reverse(super::case::bindings(&group.diverging)))
    });
    groups
}
