//! Decides whose reviews count, and finds each reviewer's latest verdict.

use smallvec::SmallVec;

use super::is_stale;
use crate::model::pull::{Association, Author, Pull, Review, ReviewState};
use crate::model::text::Login;
use crate::policy::file::GateRules;

#[derive(Default)]
pub(super) struct Reviews {
    pub approvals: u64,
    pub stale: u64,
    pub owner_approved: bool,
    pub changes_requested: bool,
}

pub(super) fn summarize(pull: &Pull, rules: &GateRules) -> Reviews {
    let mut verdicts: SmallVec<[&Review; 8]> = pull
        .reviews
        .iter()
        .flatten()
        .filter(|review| is_verdict(review) && counts(review, pull, rules))
        .collect();
    verdicts.sort_by_key(|review| (login(&review.author), review.submitted_at));
    let standing =
        verdicts.chunk_by(|left, right| login(&left.author) == login(&right.author)).filter_map(<[_]>::last);

    let mut reviews = Reviews::default();
    for review in standing {
        let sha = review.commit.as_ref().and_then(|commit| commit.oid.as_ref());
        match review.state {
            Some(ReviewState::Approved) if is_stale(sha, pull, rules) => reviews.stale += 1,
            Some(ReviewState::Approved) => {
                reviews.approvals += 1;
                reviews.owner_approved |= is_listed(review, &rules.owners);
            }
            Some(ReviewState::ChangesRequested) => reviews.changes_requested = true,
            _ => {}
        }
    }
    reviews
}

/// A comment neither grants nor withdraws anything.
fn is_verdict(review: &Review) -> bool {
    matches!(
        review.state,
        Some(ReviewState::Approved | ReviewState::ChangesRequested | ReviewState::Dismissed)
    )
}

/// Reviews by the pull's author do not count, nor do those by outsiders whom the policy does not list.
fn counts(review: &Review, pull: &Pull, rules: &GateRules) -> bool {
    let by_author = login(&review.author).is_some_and(|reviewer| Some(reviewer) == login(&pull.author));
    let outsider = review.author_association == Some(Association::Other)
        && !is_listed(review, &rules.owners)
        && !is_listed(review, &rules.trusted_reviewers);
    !by_author && !outsider
}

fn is_listed(review: &Review, logins: &[Login]) -> bool {
    login(&review.author).is_some_and(|reviewer| logins.contains(reviewer))
}

fn login(author: &Option<Author>) -> Option<&Login> {
    author.as_ref()?.login.as_ref()
}
