//! A review, as `gh`, GraphQL or REST gives it.

use crate::de::row::row;
use crate::de::words::words;
use crate::model::text::{Login, Token};
use crate::model::time::Time;

row! {
    pub(crate) struct Review: Open, then Review::settle {
        author: Option<Author>,
        /// Stands in for `authorCanPushToRepository`. An approval needs one of the two.
        author_association as "authorAssociation": Option<Association>,
        /// Whether the reviewer has write access.
        author_can_push_to_repository as "authorCanPushToRepository": Option<bool>,
        state: Option<ReviewState>,
        submitted_at as "submittedAt": Option<Time>,
        commit: Option<ReviewedCommit>,
        #[serde(skip_serializing)]
        user: Option<Author>,
        #[serde(skip_serializing)]
        commit_id: Option<ReviewedCommit>,
    }
}

impl Review {
    /// Moves what REST says to where `gh` says it.
    fn settle(&mut self) -> Result<(), String> {
        if let Some(user) = self.user.take() {
            self.author.get_or_insert(user);
        }
        if let Some(commit) = &self.commit_id {
            self.commit.get_or_insert_with(|| commit.clone());
        }
        Ok(())
    }

    pub fn is_from_rest(&self) -> bool {
        self.commit_id.is_some()
    }

    pub fn login(&self) -> Option<&Login> {
        self.author.as_ref()?.login.as_ref()
    }

    /// A review without an author shares it with no other.
    pub fn has_same_author(&self, other: &Self) -> bool {
        self.login().is_some() && self.login() == other.login()
    }

    pub fn sha(&self) -> Option<&Token> {
        self.commit.as_ref()?.oid.as_ref()
    }

    pub fn approves(&self) -> bool {
        self.state == Some(ReviewState::Approved)
    }

    pub fn requests_changes(&self) -> bool {
        self.state == Some(ReviewState::ChangesRequested)
    }
}

row! {
    pub(crate) struct Author: Short {
        login: Option<Login>,
    }
}

row! {
    #[schemars(rename = "Commit")]
    pub(crate) struct ReviewedCommit: Short {
        oid: Option<Token>,
    }
}

row! {
    pub(crate) struct Thread: Open {
        is_resolved as "isResolved": Option<bool>,
    }
}

words! {
    pub(crate) enum ReviewState {
        Approved = "APPROVED",
        ChangesRequested = "CHANGES_REQUESTED",
        Dismissed = "DISMISSED",
        Commented = "COMMENTED",
        Pending = "PENDING",
        Other = "OTHER",
    } else Other
}

words! {
    pub(crate) enum Association {
        Owner = "OWNER",
        Member = "MEMBER",
        Collaborator = "COLLABORATOR",
        Other = "OTHER",
    } else Other
}
