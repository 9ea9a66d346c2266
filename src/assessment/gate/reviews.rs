//! Decides whose reviews count, and finds each reviewer's latest verdict.

use std::cell::Cell;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::is_current;
use crate::de::words::words;
use crate::model::maybe::{all, any};
use crate::model::pull::{Association, Pull, Review, ReviewDecision, by_reviewer};
use crate::model::teams::{Approver, Person, Teams, is_among};
use crate::model::text::{Login, Token};
use crate::policy::gate::GateRules;

words! {
    /// Why a review does not count.
    #[non_exhaustive]
    pub enum Dropped {
        /// It approves an earlier head.
        Stale = "stale",
        /// Its author cannot write to the repository, and the policy does not name them.
        NoWriteAccess = "no_write_access",
        /// Its author opened the pull.
        OwnPull = "own_pull",
        /// It lacks its commit, its author, or any word on their write access.
        Incomplete = "incomplete",
    }
}

/// A reviewer's standing approval or request for changes that does not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct DroppedReview {
    /// The reviewer's login, if it was given.
    pub reviewer: Option<String>,
    /// True for an approval, and false for a request for changes.
    pub approves: bool,
    /// Why it does not count.
    pub because: Dropped,
}

/// Whether a reviewer's word counts, before any rule names them.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Yes,
    /// Nothing was given.
    Unknown,
    /// Only their association is known, and a member whose membership is private looks like an outsider.
    Unlikely,
    No,
}

/// An approval, a request for changes or a dismissal that may be its reviewer's last.
struct ReviewerVerdict<'a> {
    review: &'a Review,
    access: Access,
    /// `None` where a missing fact leaves open whether it counts.
    counts: Option<bool>,
    /// Why it does not count, whoever is asked for.
    flaw: Option<Dropped>,
    /// A rule or a line of CODEOWNERS that applies asks for this reviewer.
    is_asked_for: Cell<Option<bool>>,
}

/// Who may give an approval that is needed.
#[derive(Clone, Copy)]
pub(super) enum Asked<'a> {
    /// Whoever has access.
    Anyone,
    /// These, with or without it.
    Named(&'a [Approver]),
    /// These, unless they are known to lack it.
    CodeOwners(&'a [Approver]),
}

/// A pull's reviews.
pub(super) struct Reviews<'a> {
    verdicts: SmallVec<[ReviewerVerdict<'a>; 4]>,
    /// No review is left out or unreadable.
    is_whole: bool,
    pull: &'a Pull,
    /// The policy's teams come first, so that a binding cannot add to one of them.
    teams: [&'a Teams; 2],
}

impl<'a> Reviews<'a> {
    pub fn new(pull: &'a Pull, rules: &GateRules, teams: [&'a Teams; 2]) -> Self {
        let verdict = |review: &'a Review| {
            let (access, flaw) = (access(review, rules), flaw(review, pull, rules));
            let counts = match (access, flaw) {
                (Access::Yes, None) => Some(true),
                (Access::Unknown, None) if review.requests_changes() => Some(true),
                (Access::Unknown, None) | (Access::Yes | Access::Unknown, Some(Dropped::Incomplete)) => None,
                // Without GitHub's own decision, this may be a private member's request for changes.
                (Access::Unlikely, None) if review.requests_changes() && !pull.has_review_decision() => None,
                _ => Some(false),
            };
            ReviewerVerdict { review, access, counts, flaw, is_asked_for: Cell::new(Some(false)) }
        };
        let verdicts = pull.last_reviews().into_iter().map(verdict).collect();
        let mut reviews = Self { verdicts, is_whole: pull.reviews_are_whole(), pull, teams };
        if pull.review_decision == Some(ReviewDecision::Approved) && !rules.counts_anyone() {
            reviews.vouch();
        }
        reviews
    }

    /// If GitHub calls the pull approved, one approver has write access. Unless another approval may explain that, one
    /// current approval counts.
    fn vouch(&mut self) {
        let is_from_a_writer = |verdict: &ReviewerVerdict<'_>| is_writer(verdict.review) == Access::Yes;
        if self.approvals().any(|verdict| is_from_a_writer(verdict) && verdict.counts == Some(true)) {
            return;
        }
        let is_in_doubt =
            |verdict: &ReviewerVerdict<'_>| matches!(verdict.access, Access::Unlikely | Access::Unknown);
        // GitHub may mean an approval that this could not add: a stale one, or one that counts already.
        let is_explained = self.approvals().any(|verdict| {
            is_writer(verdict.review) != Access::No && !(is_in_doubt(verdict) && verdict.flaw.is_none())
        });
        let current = self.verdicts.iter_mut().filter(|verdict| {
            verdict.review.approves()
                && is_in_doubt(verdict)
                && matches!(verdict.flaw, None | Some(Dropped::Incomplete))
        });
        // One of unknown access comes last, as it may count besides.
        if let Some(verdict) = current.min_by_key(|verdict| (verdict.flaw, verdict.access == Access::Unknown))
        {
            verdict.counts = (verdict.flaw.is_none() && !is_explained).then_some(true);
        }
    }

    fn approvals(&self) -> impl Iterator<Item = &ReviewerVerdict<'a>> {
        self.verdicts.iter().filter(|verdict| verdict.review.approves())
    }

    /// For each reviewer, whether their last verdict passes the test.
    fn by_reviewer(
        &self,
        test: impl Fn(&ReviewerVerdict<'a>) -> Option<bool>,
    ) -> impl Iterator<Item = Option<bool>> {
        by_reviewer(&self.verdicts, |verdict| verdict.review, test).map(|(_, passes)| passes)
    }

    pub fn count(&self) -> u64 {
        let approvals = self.by_reviewer(|verdict| all([Some(verdict.review.approves()), verdict.counts]));
        approvals.filter(|counts| *counts == Some(true)).count() as u64
    }

    /// Whether it has this many approvals from those who are asked.
    pub fn has(&self, needed: u64, asked: Asked<'_>) -> Option<bool> {
        let approves = |verdict: &ReviewerVerdict<'_>| {
            let counts = match asked {
                Asked::Anyone => verdict.counts,
                Asked::CodeOwners(_) if verdict.access == Access::No => Some(false),
                Asked::Named(named) | Asked::CodeOwners(named) => {
                    let is_named = self.is_named(verdict.review.login(), named);
                    verdict.is_asked_for.update(|before| any([before, is_named]));
                    all([is_named, is_sound(verdict.flaw)])
                }
            };
            all([Some(verdict.review.approves()), counts])
        };
        let (mut sure, mut possible) = (0, 0);
        for counts in self.by_reviewer(approves) {
            sure += u64::from(counts == Some(true));
            possible += u64::from(counts != Some(false));
        }
        let has_undefined_team = match asked {
            Asked::Anyone => false,
            Asked::Named(named) | Asked::CodeOwners(named) => {
                named.iter().any(|one| matches!(one, Approver::Team(team, _) if !self.is_defined(team)))
            }
        };
        if sure >= needed {
            Some(true)
        } else {
            (self.is_whole && possible < needed && !has_undefined_team).then_some(false)
        }
    }

    /// Whether one of the policy's `owners` approves.
    pub fn has_approval_of(&self, owners: &[Person]) -> Option<bool> {
        if owners.is_empty() {
            return Some(false);
        }
        any(self.by_reviewer(|verdict| {
            let is_owner = verdict.review.login().map(|login| is_among(login, owners));
            all([Some(verdict.review.approves()), is_owner, is_sound(verdict.flaw)])
        }))
    }

    fn is_defined(&self, team: &Token) -> bool {
        self.teams.iter().any(|teams| teams.defines(team))
    }

    fn is_named(&self, login: Option<&Login>, named: &[Approver]) -> Option<bool> {
        let login = login?;
        any(named.iter().map(|approver| match approver {
            Approver::Person(person) => Some(person == login),
            Approver::Team(team, _) => self.teams.iter().find_map(|teams| teams.has_member(team, login)),
        }))
    }

    /// Call it after [`Self::has`], since someone whose approval is asked for may also refuse it.
    pub fn requests_changes(&self) -> Option<bool> {
        let by_reviewer = any(self.by_reviewer(|verdict| {
            let counts = any([verdict.counts, all([verdict.is_asked_for.get(), is_sound(verdict.flaw)])]);
            all([Some(verdict.review.requests_changes()), counts])
        }));
        any([by_reviewer, Some(self.pull.review_decision == Some(ReviewDecision::ChangesRequested))])
    }

    /// The reviews that do not count. If the gate `lacks_approvals`, an approval that counts only for a rule is listed
    /// too.
    pub fn dropped(&self, lacks_approvals: bool) -> Vec<DroppedReview> {
        let dropped = |verdict: &ReviewerVerdict<'_>| {
            let approves = verdict.review.approves();
            let has_access = verdict.access == Access::Yes
                || (verdict.is_asked_for.get() == Some(true) && !(approves && lacks_approvals));
            let because = match verdict.flaw {
                Some(Dropped::OwnPull) => Dropped::OwnPull,
                flaw if has_access => flaw?,
                flaw if verdict.access == Access::Unknown => flaw.unwrap_or(Dropped::Incomplete),
                _ => Dropped::NoWriteAccess,
            };
            let reviewer = verdict.review.login().map(|login| login.as_str().to_owned());
            Some(DroppedReview { reviewer, approves, because })
        };
        let is_left_out = |verdict: &&ReviewerVerdict<'_>| {
            verdict.counts != Some(true) && (verdict.review.approves() || verdict.review.requests_changes())
        };
        let mut dropped: Vec<_> = self.verdicts.iter().filter(is_left_out).filter_map(dropped).collect();
        dropped.dedup_by(|left, right| left.reviewer.is_some() && left == right);
        dropped
    }
}

fn is_writer(review: &Review) -> Access {
    match (review.author_can_push_to_repository, review.author_association) {
        (Some(false), _) => Access::No,
        (None, Some(Association::Other)) => Access::Unlikely,
        (None, None) => Access::Unknown,
        _ => Access::Yes,
    }
}

fn access(review: &Review, rules: &GateRules) -> Access {
    let is_listed = |login| is_among(login, &rules.owners) || is_among(login, &rules.trusted_reviewers);
    if rules.counts_anyone() || review.login().is_some_and(is_listed) {
        Access::Yes
    } else {
        is_writer(review)
    }
}

pub(super) fn flaw(review: &Review, pull: &Pull, rules: &GateRules) -> Option<Dropped> {
    if review.login().is_some_and(|reviewer| Some(reviewer) == pull.author_login()) {
        return Some(Dropped::OwnPull);
    }
    match is_current(review.sha(), pull, rules) {
        _ if !review.approves() => None,
        Some(false) => Some(Dropped::Stale),
        Some(true) if review.login().is_some() => None,
        _ => Some(Dropped::Incomplete),
    }
}

pub(super) fn is_sound(flaw: Option<Dropped>) -> Option<bool> {
    (flaw != Some(Dropped::Incomplete)).then_some(flaw.is_none())
}
