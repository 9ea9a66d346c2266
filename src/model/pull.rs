//! A pull request, as `gh pr view --json` prints it.

use compact_str::CompactString;
use serde::Serialize;
use smallvec::SmallVec;

use super::text::{Id, Key, Login, Token};
use super::time::Time;
use crate::de::read::{Read, scalar, schema};
use crate::de::row::{Field, row};
use crate::de::words::words;

/// `gh pr list` stops listing a pull's files, checks and reviews here, and does not say so.
pub(crate) const GH_LIMIT: usize = 100;

row! {
    /// The object that `gh pr view --json` prints, plus `own` and `owner_review`.
    #[serde(rename_all = "camelCase")]
    pub(crate) struct Pull: Open {
        number: Option<u64>,
        /// Only the repository and the number are read from it.
        url: Option<PullUrl>,
        state: Option<PullState>,
        /// Whether it is this binding's own work. True unless given.
        own: Option<bool>,
        /// It needs owner review whatever its paths are.
        #[serde(rename = "owner_review")]
        owner_review: bool,
        is_draft: Option<bool>,
        author: Option<Author>,
        head_ref_oid: Option<Token>,
        base_ref_name: Option<Key>,
        mergeable: Option<Mergeable>,
        /// GitHub's own verdict. It is compared with the gate, and never part of it.
        merge_state_status: Option<MergeState>,
        review_decision: Option<ReviewDecision>,
        reviews: Option<Vec<Review>>,
        status_check_rollup: Rollup,
        labels: Option<Vec<Label>>,
        files: Option<Vec<File>>,
        changed_files: Option<u64>,
    }
}

/// What a pull's URL says. Any other text in its place is dropped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PullUrl {
    /// `OWNER/REPO`.
    pub repository: CompactString,
    pub number: u64,
}

impl PullUrl {
    fn find(url: &str) -> Option<Self> {
        let parts: SmallVec<[&str; 8]> = url.split(['/', '?', '#']).collect();
        parts.windows(4).find_map(|window| match window {
            [owner, repo, "pull", number] => Some(Self {
                repository: [owner, "/", repo].into_iter().collect(),
                number: number.parse().ok()?,
            }),
            _ => None,
        })
    }
}

impl Serialize for PullUrl {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}/pull/{}", self.repository, self.number))
    }
}

scalar!(PullUrl, "a URL", |value| Ok(value.text()?.and_then(PullUrl::find)));
schema!(PullUrl, { "type": "string" });

/// A label as it is written. Text that is too long to be one is kept as its hash.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct LabelName(pub CompactString);

/// GitHub allows 50 characters, and GitLab more.
const MAX_LABEL: usize = 100;

scalar!(LabelName, "text", |value| Ok(value.id()?.map(|text| {
    LabelName(if text.chars().nth(MAX_LABEL).is_none() {
        text.trim().into()
    } else {
        Token::new(&text).as_str().into()
    })
})));
schema!(LabelName, { "type": ["string", "integer"] });

impl Pull {
    pub fn is_own_and_open(&self) -> bool {
        self.own != Some(false) && matches!(self.state, None | Some(PullState::Open))
    }

    /// Each reviewer's latest approval or request for changes, unless it was dismissed. A comment neither
    /// grants nor withdraws anything.
    pub fn standing_reviews(&self) -> SmallVec<[&Review; 8]> {
        use ReviewState::{Approved, ChangesRequested, Dismissed};
        let is_verdict =
            |review: &&Review| matches!(review.state, Some(Approved | ChangesRequested | Dismissed));
        let mut verdicts: SmallVec<[&Review; 8]> = self.reviews.iter().flatten().filter(is_verdict).collect();
        verdicts.sort_by_key(|review| (review.login(), review.submitted_at));
        let latest = verdicts.chunk_by(|left, right| left.login() == right.login()).filter_map(<[_]>::last);
        latest.copied().filter(|review| review.state != Some(Dismissed)).collect()
    }

    /// Every path that it is known to change, both ends of a rename included.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files
            .iter()
            .flatten()
            .flat_map(|file| [&file.path, &file.previous_path])
            .flatten()
            .map(|path| &**path)
    }

    pub fn paths_are_complete(&self) -> bool {
        let Some(files) = &self.files else { return false };
        let all_listed = self.changed_files.map_or(files.len() != GH_LIMIT, |all| files.len() as u64 >= all);
        let whole = |file: &File| {
            file.path.is_some()
                && (file.change_type != Some(ChangeType::Renamed) || file.previous_path.is_some())
        };
        all_listed && files.iter().all(whole)
    }
}

/// `None` when the key is absent. Null is how GitHub says that there are no checks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, schemars::JsonSchema)]
#[schemars(inline)]
pub(crate) struct Rollup(pub Option<Vec<Check>>);

impl Field for Rollup {
    fn read<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(Some(<Vec<Check> as Read>::read(input)?.unwrap_or_default())))
    }
}

row! {
    /// A `CheckRun` (`name`, `conclusion`) or a `StatusContext` (`context`, `state`).
    #[serde(rename_all = "camelCase")]
    pub(crate) struct Check: Open {
        #[serde(rename = "__typename")]
        kind: Option<CheckKind>,
        name: Option<Id>,
        workflow_name: Option<Id>,
        conclusion: Option<CheckResult>,
        context: Option<Id>,
        state: Option<CheckResult>,
        started_at: Option<Time>,
    }
}

row! {
    #[serde(rename_all = "camelCase")]
    pub(crate) struct Review: Open {
        author: Option<Author>,
        author_association: Option<Association>,
        state: Option<ReviewState>,
        submitted_at: Option<Time>,
        commit: Option<ReviewedCommit>,
    }
}

impl Review {
    pub fn login(&self) -> Option<&Login> {
        self.author.as_ref()?.login.as_ref()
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
    pub(crate) struct Label: Short {
        name: Option<LabelName>,
    }
}

row! {
    #[serde(rename_all = "camelCase")]
    pub(crate) struct File: Short {
        #[schemars(with = "Option<String>")]
        path: Option<CompactString>,
        change_type: Option<ChangeType>,
        /// Where a renamed file was. `gh` does not give it.
        #[schemars(with = "Option<String>")]
        previous_path: Option<CompactString>,
    }
}

words! {
    pub(crate) enum PullState { Open = "OPEN", Closed = "CLOSED", Merged = "MERGED", Other = "OTHER", } else Other
}

words! {
    pub(crate) enum Mergeable { Yes = "MERGEABLE", Conflicting = "CONFLICTING", Unknown = "UNKNOWN", } else Unknown
}

words! {
    pub(crate) enum MergeState {
        Blocked = "BLOCKED",
        Behind = "BEHIND",
        Dirty = "DIRTY",
        Draft = "DRAFT",
        Clean = "CLEAN",
        HasHooks = "HAS_HOOKS",
        Unstable = "UNSTABLE",
        Unknown = "UNKNOWN",
    } else Unknown
}

words! {
    pub(crate) enum ReviewDecision {
        Approved = "APPROVED",
        ChangesRequested = "CHANGES_REQUESTED",
        ReviewRequired = "REVIEW_REQUIRED",
        Other = "OTHER",
    } else Other
}

words! {
    pub(crate) enum CheckKind { Run = "CheckRun", Context = "StatusContext", Other = "Other", } else Other
}

words! {
    pub(crate) enum CheckResult {
        Success = "SUCCESS",
        Neutral = "NEUTRAL",
        Skipped = "SKIPPED",
        Pending = "PENDING",
        Expected = "EXPECTED",
        Failure = "FAILURE",
        Cancelled = "CANCELLED",
        TimedOut = "TIMED_OUT",
        Other = "OTHER",
    } else Other
}

words! {
    pub(crate) enum ReviewState {
        Approved = "APPROVED",
        ChangesRequested = "CHANGES_REQUESTED",
        Dismissed = "DISMISSED",
        Commented = "COMMENTED",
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

words! {
    pub(crate) enum ChangeType {
        Added = "ADDED",
        Modified = "MODIFIED",
        Deleted = "DELETED",
        Renamed = "RENAMED",
        Other = "OTHER",
    } else Other
}
