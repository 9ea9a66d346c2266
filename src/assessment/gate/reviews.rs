//! Decides whose reviews count, and finds each reviewer's latest verdict.

use serde::{Deserialize, Serialize};

use super::is_stale;
use crate::de::words::words;
use crate::model::pull::{Association, Author, Pull, Review, ReviewState};
use crate::model::text::Login;
use crate::policy::file::GateRules;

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
        /// It lacks its commit or its author.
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

#[derive(Default)]
pub(super) struct Reviews {
    pub approvals: u64,
    pub stale: u64,
    pub owner_approved: bool,
    pub changes_requested: bool,
    pub dropped: Vec<DroppedReview>,
}

pub(super) fn summarize(pull: &Pull, rules: &GateRules) -> Reviews {
    let mut reviews = Reviews::default();
    for review in pull.standing_reviews() {
        let approves = review.state == Some(ReviewState::Approved);
        if let Some(because) = dropped(review, pull, rules) {
            let reviewer = login(&review.author).map(|login| login.as_str().to_owned());
            reviews.stale += u64::from(because == Dropped::Stale);
            reviews.dropped.push(DroppedReview { reviewer, approves, because });
        } else if approves {
            reviews.approvals += 1;
            reviews.owner_approved |= is_listed(review, &rules.owners);
        } else {
            reviews.changes_requested = true;
        }
    }
    reviews
}

fn dropped(review: &Review, pull: &Pull, rules: &GateRules) -> Option<Dropped> {
    let sha = review.commit.as_ref().and_then(|commit| commit.oid.as_ref());
    if login(&review.author).is_some_and(|reviewer| Some(reviewer) == login(&pull.author)) {
        Some(Dropped::OwnPull)
    } else if review.author_association == Some(Association::Other)
        && !is_listed(review, &rules.owners)
        && !is_listed(review, &rules.trusted_reviewers)
    {
        Some(Dropped::NoWriteAccess)
    } else {
        (review.state == Some(ReviewState::Approved) && is_stale(sha, pull, rules)).then_some(Dropped::Stale)
    }
}

fn is_listed(review: &Review, logins: &[Login]) -> bool {
    login(&review.author).is_some_and(|reviewer| logins.contains(reviewer))
}

fn login(author: &Option<Author>) -> Option<&Login> {
    author.as_ref()?.login.as_ref()
}
