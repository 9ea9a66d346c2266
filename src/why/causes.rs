//! Taking one cause after another out of each group of a surface.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::case::{Case, bindings, distinct, first, those, word};
use super::chance::Split;
use super::edit::Edit;
use super::group::{Group, Survey};
use super::noise;
use super::propose::{self, Suspects};
use super::search::{KINDS, Table};
use super::trial::{Trial, Trials};
use crate::compare::Direction;
use crate::compare::evidence::OVERFLOW;
use crate::model::traits::{Conditions, TraitPattern, name_of};
use crate::policy::answer::Answer;
use crate::readiness::cause::{Basis, Obstacle};

/// The chance that is allowed, on each surface, of finding a cause where there is none.
const FALSE_CAUSE: f64 = 0.005;
const MAX_CAUSES: usize = 12;
/// On how many cases of each side an edit is tried before it is chosen.
const TRIED_ON: usize = 200;

pub(super) struct Finding<'a> {
    pub basis: Basis,
    pub conditions: Conditions,
    /// All in the group that have it, even if they have another cause too.
    pub members: Vec<&'a Case>,
    pub tested: bool,
    pub fix: Option<(Edit, Rc<Trial>)>,
}

impl<'a> Finding<'a> {
    pub fn new(basis: Basis, members: Vec<&'a Case>) -> Self {
        Self { basis, conditions: Conditions::default(), members, tested: true, fix: None }
    }

    fn of_traits(conditions: Conditions, group: &Group<'a>) -> Self {
        let members = those(&group.diverging, |case| case.meets(&conditions));
        Self { conditions, ..Self::new(Basis::Traits, members) }
    }

    fn has(&self, case: &Case) -> bool {
        self.members.binary_search_by_key(&case.id, |member| member.id).is_ok()
    }
}

/// A group, and how far it is explained.
pub(super) struct Inquiry<'a, 'survey> {
    pub group: &'survey Group<'a>,
    pub findings: Vec<Finding<'a>>,
    /// What has no cause yet, and why.
    pub left: Vec<&'a Case>,
    pub obstacle: Obstacle,
    /// The agreeing bindings that say something about it.
    agreeing: Vec<&'a Case>,
    survey: &'survey Survey<'a>,
    trials: &'survey Trials<'a>,
    allowed: f64,
}

pub(super) fn find<'a, 'survey>(
    survey: &'survey Survey<'a>,
    trials: &'survey Trials<'a>,
) -> Vec<Inquiry<'a, 'survey>> {
    let mut inquiries: Vec<Inquiry<'_, '_>> = Vec::new();
    for group in &survey.groups {
        // An agreement that the old check refused for another known cause says nothing about this reason.
        let looser = inquiries
            .iter()
            .filter(|it| it.group.direction == Direction::Looser && it.group.new != group.new);
        let refusals = looser.flat_map(|it| &it.findings).filter(|it| it.basis == Basis::Traits && it.tested);
        let refusals: Vec<_> = refusals.map(|finding| finding.conditions.clone()).collect();
        let says_something =
            |case: &Case| group.reason().is_none() || !refusals.iter().any(|it| case.meets(it));
        let mut inquiry = Inquiry {
            group,
            findings: Vec::new(),
            left: group.diverging.clone(),
            obstacle: Obstacle::NoTrait,
            agreeing: those(&group.agreeing, says_something),
            survey,
            trials,
            allowed: FALSE_CAUSE / survey.groups.len() as f64,
        };
        if group.old == OVERFLOW {
            inquiry.obstacle = Obstacle::Overflow;
        } else if group.is_unknown_word {
            inquiry.explain_word();
        } else {
            if let Some(finding) = noise::find(group, survey, trials) {
                inquiry.accept(finding);
            }
            inquiry.search(&says_something);
            while let Some(finding) = inquiry.unopposed().into_iter().find(|finding| finding.tested) {
                inquiry.accept(finding);
            }
        }
        inquiries.push(inquiry);
    }
    add_untested(&mut inquiries);
    for inquiry in &mut inquiries {
        inquiry.finish();
    }
    inquiries
}

/// Offers the assessment's own reasons where the cases are too few to test. Among many divergences without a
/// cause, a few have such a reason by luck, so they are offered only if they explain most of what is left.
fn add_untested(inquiries: &mut [Inquiry<'_, '_>]) {
    let left = |inquiries: &[Inquiry<'_, '_>]| inquiries.iter().map(|it| bindings(&it.left)).sum::<u64>();
    let before = left(inquiries);
    let saved: Vec<_> = inquiries.iter().map(|it| (it.findings.len(), it.left.clone())).collect();
    for inquiry in inquiries.iter_mut().filter(|it| it.group.old != OVERFLOW && !it.group.is_unknown_word) {
        while let Some(finding) = inquiry.unopposed().into_iter().next() {
            inquiry.accept(finding);
        }
    }
    if 2 * left(inquiries) >= before {
        for (inquiry, (findings, left)) in inquiries.iter_mut().zip(saved) {
            inquiry.findings.truncate(findings);
            inquiry.left = left;
        }
    }
}

impl<'a> Inquiry<'a, '_> {
    fn accept(&mut self, finding: Finding<'a>) {
        self.left.retain(|case| !finding.has(case));
        self.findings.push(finding);
    }

    fn moves(&self, trial: &Trial, case: &Case) -> bool {
        self.trials.moves(trial, case, &self.group.part)
    }

    fn proposals(&self, diverging: &[&'a Case], conditions: &Conditions) -> Vec<(Edit, Rc<Trial>)> {
        let suspects = Suspects { group: self.group, diverging, agreeing: &self.agreeing, conditions };
        let edits = propose::edits(&suspects, &self.trials.base.draft);
        edits
            .into_iter()
            .filter_map(|edit| Some((self.trials.of(&edit)?, edit)))
            .map(|(trial, edit)| (edit, trial))
            .collect()
    }

    fn of_edit(&self, fix: (Edit, Rc<Trial>)) -> Finding<'a> {
        let members = those(&self.group.diverging, |case| self.moves(&fix.1, case));
        Finding { fix: Some(fix), ..Finding::new(Basis::Fix, members) }
    }

    /// Takes out the traits and edits that tell the diverging bindings from the agreeing ones.
    fn search(&mut self, says_something: &dyn Fn(&Case) -> bool) {
        let mut agreeing = self.agreeing.clone();
        while !self.left.is_empty() && self.findings.len() < MAX_CAUSES {
            let table = Table::new(self.group, &those(&self.left, says_something), &agreeing, self.allowed);
            if !table.can_test() {
                self.obstacle =
                    if self.group.agreeing.is_empty() { Obstacle::NoneAgreed } else { Obstacle::TooFew };
                return;
            }
            let proposals = self.proposals(table.diverging(), &Conditions::default());
            let tried = proposals.len();
            let pick = |fix: (_, Rc<Trial>)| {
                Some((table.pick_by_edit(tried, |case| self.moves(&fix.1, case))?, fix))
            };
            let by_edit = proposals.into_iter().filter_map(pick).rev().max_by_key(|(pick, _)| pick.merit());
            let finding = match (table.best(None), by_edit) {
                (Some((pick, conditions)), edit)
                    if edit.as_ref().is_none_or(|edit| edit.0.merit() <= pick.merit()) =>
                {
                    Finding::of_traits(conditions, self.group)
                }
                (_, Some((pick, fix))) => match table.best(Some(&pick)) {
                    Some((_, conditions)) => Finding::of_traits(conditions, self.group),
                    None => self.of_edit(fix),
                },
                (_, None) => {
                    // A few bindings differ from the rest in so many traits that no one trait is significant.
                    self.obstacle =
                        if table.diverging().len() < 4 { Obstacle::TooFew } else { Obstacle::NoTrait };
                    return;
                }
            };
            if !self.left.iter().any(|case| finding.has(case)) {
                return;
            }
            if finding.basis == Basis::Traits {
                agreeing.retain(|case| !case.meets(&finding.conditions));
            }
            self.accept(finding);
        }
    }

    /// The assessment's own reasons, and the edits, that almost no agreement contradicts. These need no agreeing
    /// bindings with the same answer: they are tested against the whole surface. The best comes first.
    fn unopposed(&self) -> Vec<Finding<'a>> {
        let group = self.group;
        if self.left.is_empty() || group.direction == Direction::Error || self.findings.len() >= MAX_CAUSES {
            return Vec::new();
        }
        let mut counts = BTreeMap::<&str, usize>::new();
        for text in self.left.iter().flat_map(|case| case.traits.iter()) {
            if group.own_reasons().contains(&name_of(text)) {
                *counts.entry(text).or_default() += 1;
            }
        }
        let mut reasons: Vec<_> = counts.into_iter().collect();
        reasons.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let tried = reasons.len().max(20);
        let when = |text: &str| {
            Some(Conditions { when: vec![TraitPattern::exactly(text).ok()?], unless: Vec::new() })
        };

        // Each with the agreements that speak against it, and whether it may be offered without a test.
        let mut candidates = Vec::new();
        for conditions in reasons.iter().take(MAX_CAUSES).filter_map(|(text, _)| when(text)) {
            let is_alone = |case: &Case| case.traits.values(conditions.when[0].name()).count() == 1;
            let against = those(&self.agreeing, |case| case.meets(&conditions) && is_alone(case));
            candidates.push((Finding::of_traits(conditions, group), against, true));
        }
        match (group.reason(), group.answer) {
            (Some(code), _) => {
                let name = if word(&group.new) == "breach" { "breach" } else { "missing" };
                let finding =
                    when(&format!("{name}={code}")).map(|conditions| Finding::of_traits(conditions, group));
                candidates
                    .extend(finding.map(|finding| (finding, self.agreeing.clone(), reasons.is_empty())));
            }
            (None, Some(Answer::Worker | Answer::Liveness)) => {
                let surface = self.trials.base.draft.policy.surface(group.surface);
                let mut meanings = surface.iter().flat_map(|surface| &surface.means);
                let has_no_word = !meanings.any(|meaning| meaning.agrees_with.contains(&&*group.new));
                let is_rival =
                    |case: &Case| case.new == group.new && (case.diverged.is_none() || case.old != group.old);
                let against = if has_no_word { Vec::new() } else { those(&self.survey.cases, is_rival) };
                candidates.push((Finding::new(Basis::Answer, group.diverging.clone()), against, has_no_word));
            }
            _ => {}
        }
        // With many agreements like them, an edit has had its test.
        if self.obstacle != Obstacle::NoTrait || self.agreeing.len() < 20 {
            for fix in self.proposals(&self.left, &Conditions::default()) {
                if first(&self.left, TRIED_ON).iter().any(|case| self.moves(&fix.1, case)) {
                    let against = those(first(&self.agreeing, TRIED_ON), |case| self.moves(&fix.1, case));
                    candidates.push((self.of_edit(fix), against, false));
                }
            }
        }

        let of_diverging = distinct(&those(&self.survey.cases, |case| case.diverged.is_some())).count();
        let of_agreeing = distinct(&those(&self.survey.cases, |case| case.diverged.is_none())).count();
        let mut findings = Vec::new();
        for (mut finding, against, needs_no_test) in candidates {
            let new = those(&self.left, |case| finding.has(case));
            let alone = those(&new, Case::has_one_reason);
            let agreeing = distinct(&against).count().min(of_agreeing);
            let split = Split { diverging: distinct(&alone).count(), of_diverging, agreeing, of_agreeing };
            finding.tested = 10 * bindings(&against) <= bindings(&alone)
                && split.ln_chance() <= (self.allowed / KINDS / tried as f64).ln();
            if !new.is_empty() && (finding.tested || (needs_no_test && against.is_empty())) {
                findings.push((std::cmp::Reverse((finding.tested, new.len())), finding));
            }
        }
        findings.sort_by_key(|(order, _)| *order);
        findings.into_iter().map(|(_, finding)| finding).collect()
    }

    /// An old word that the policy lacks most likely means the new answer that it mostly comes with.
    fn explain_word(&mut self) {
        let group = self.group;
        let with_word = self.survey.groups.iter().filter(|other| other.old == group.old);
        let all: u64 = with_word.map(|other| bindings(&other.diverging)).sum();
        let has_many_words = matches!(group.answer, Some(Answer::Worker | Answer::Liveness));
        let is_usual = bindings(&self.left) * if has_many_words { 10 } else { 2 } > all;
        if !self.left.is_empty() {
            let edit = propose::meaning(group, &self.trials.base.draft).filter(|_| is_usual);
            let fix = edit.and_then(|edit| self.trials.of(&edit).map(|trial| (edit, trial)));
            self.accept(Finding { tested: false, fix, ..Finding::new(Basis::Word, self.left.clone()) });
        }
    }

    /// Drops the causes that later ones account for, and finds a fix for the others.
    fn finish(&mut self) {
        let mut place = 0;
        while let Some(finding) = self.findings.get(place) {
            let others = || self.findings.iter().enumerate().filter(|(other, _)| *other != place);
            if finding.members.iter().all(|case| others().any(|(_, other)| other.has(case))) {
                self.findings.remove(place);
            } else {
                place += 1;
            }
        }
        for place in 0..self.findings.len() {
            if matches!(self.findings[place].basis, Basis::Traits | Basis::Answer) {
                self.findings[place].fix = self.best_fix(&self.findings[place]);
            }
        }
        self.findings.sort_by_key(|finding| std::cmp::Reverse(finding.members.len()));
    }

    /// Of the edits that fix most of it, the first that does best in the whole group.
    fn best_fix(&self, finding: &Finding<'a>) -> Option<(Edit, Rc<Trial>)> {
        let mut proposals = self.proposals(&finding.members, &finding.conditions);
        let moved = |trial: &Trial, cases: &[&Case]| {
            let tried = first(cases, TRIED_ON);
            tried.iter().filter(|case| self.moves(trial, case)).count() as f64 / tried.len().max(1) as f64
        };
        proposals.retain(|(_, trial)| moved(trial, &finding.members) >= 0.5);
        let gain = |(_, trial): &(Edit, Rc<Trial>)| {
            let all = |cases: &[&Case]| moved(trial, cases) * bindings(cases) as f64;
            (all(&self.group.diverging) - 3.0 * all(&self.agreeing)).round() as i64
        };
        let best = proposals.into_iter().rev().max_by_key(gain);
        if finding.basis != Basis::Answer
            || best.as_ref().is_some_and(|(_, trial)| moved(trial, &finding.members) == 1.0)
        {
            return best;
        }
        let edit = propose::meaning(self.group, &self.trials.base.draft)?;
        self.trials.of(&edit).map(|trial| (edit, trial))
    }
}
