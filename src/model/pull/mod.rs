//! A pull request, as `gh pr view --json` prints it. GraphQL's and REST's shapes are read into the same.

mod check;
mod file;
mod listing;
mod review;

use compact_str::CompactString;
use serde::{Deserializer, Serialize};
use smallvec::SmallVec;

use self::check::PullCommit;
pub(crate) use self::check::{Check, CheckResult, RunUrl};
pub(crate) use self::file::FileGap;
use self::file::{ChangeType, File};
use self::listing::Listing;
pub(crate) use self::review::{Association, Review};
use self::review::{Author, ReviewState, Thread};
use super::maybe::{any, not, unanimous};
use super::text::{Key, Login, Token, is_github_name};
use crate::de::read::{Put, Read, Scalar, scalar, schema};
use crate::de::row::row;
use crate::de::words::words;

row! {
    /// The object that `gh pr view --json` prints, plus `own` and `owner_review`.
    pub(crate) struct Pull: Open, then Pull::settle {
        number: Option<u64>,
        /// Only the repository and the number are read from it.
        url: Option<PullUrl>,
        state: Option<PullState>,
        /// Whether it is this binding's own work. True unless given.
        own: Option<bool>,
        /// It needs owner review whatever its paths are.
        owner_review: bool,
        is_draft as "isDraft": Option<bool>,
        author: Option<Author>,
        head_ref_oid as "headRefOid": Option<Token>,
        base_ref_name as "baseRefName": Option<Key>,
        mergeable: Option<Mergeability>,
        /// GitHub's own verdict, which the gate is compared with. Only `up_to_date` reads it.
        merge_state_status as "mergeStateStatus": Option<MergeState>,
        review_decision as "reviewDecision": Option<ReviewDecision>,
        /// Needed for `met`. Send `[]` if it has none.
        reviews: Option<Listing<Review>>,
        review_threads as "reviewThreads": Option<Listing<Thread>>,
        status_check_rollup as "statusCheckRollup": Option<Listing<Check>>,
        labels: Option<Listing<Label>>,
        /// Every path that it changes. Needed for `met`, since a change to the policy needs the user.
        files: Option<Listing<File>>,
        /// How many files it changes, which tells whether `files` is whole.
        changed_files as "changedFiles": Option<u64>,
        #[serde(skip_serializing)]
        commits: Option<Box<LastCommit>>,
        #[serde(skip_serializing)]
        user: Option<Author>,
        #[serde(skip_serializing)]
        draft: Option<bool>,
        #[serde(skip_serializing)]
        head: Option<Box<Branch>>,
        #[serde(skip_serializing)]
        base: Option<Box<Branch>>,
        #[serde(skip_serializing)]
        mergeable_state: Option<MergeState>,
        /// A webhook's payload has this, and is refused.
        #[serde(skip_serializing)]
        pull_request: Option<Box<Wrapped>>,
    }
}

row! {
    /// A pull's `head` or `base` in REST.
    pub(crate) struct Branch: Short {
        name as "ref": Option<Key>,
        sha: Option<Token>,
    }
}

row! {
    pub(crate) struct Wrapped: Short {
        url: Option<PullUrl>,
    }
}

/// From `commits`, where that is a GraphQL connection. To `gh` it is a list of messages, and to REST a number.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LastCommit(PullCommit);

impl Read for LastCommit {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        let commits: Option<Listing<PullCommit>> = crate::de::read::if_object(input)?;
        Ok(place.put_given(commits.and_then(|mut commits| commits.items.pop()).map(Self)))
    }
}

schema!(LastCommit, { "type": ["object", "array", "integer"] });

/// GraphQL's word, or REST's flag.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Mergeability(pub Mergeable);

scalar!(Mergeability, "a word, true or false", |value| Ok(match value {
    Scalar::Bool(flag) => Some(if flag { Mergeable::Yes } else { Mergeable::Conflicting }),
    word => word.text()?.map(str::parse).transpose()?,
}
.map(Mergeability)));
schema!(Mergeability, { "type": ["string", "boolean"], "examples": Mergeable::WORDS });

/// What a pull's URL says. Any other text in its place is dropped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PullUrl {
    /// `OWNER/REPO`.
    pub repository: CompactString,
    pub number: u64,
}

impl PullUrl {
    fn find(url: &str) -> Option<Self> {
        let is_name = |name| is_github_name(name) && !super::secret::looks_secret(name);
        let parts: SmallVec<[&str; 8]> = url.split(['/', '?', '#']).collect();
        parts.windows(4).find_map(|window| match window {
            [owner, repo, "pull" | "pulls", number] if is_name(owner) && is_name(repo) => Some(Self {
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
    LabelName(if text.len() <= MAX_LABEL || text.chars().nth(MAX_LABEL).is_none() {
        text.trim().into()
    } else {
        Token::new(&text).as_str().into()
    })
})));
schema!(LabelName, { "type": ["string", "integer"] });

row! {
    pub(crate) struct Label: Short {
        name: Option<LabelName>,
    }
}

/// Whether a list was given, and nothing is left out of it.
pub(crate) fn is_whole<T>(list: &Option<Listing<T>>) -> bool {
    list.as_ref().is_some_and(Listing::is_whole)
}

/// Those that were given.
pub(crate) fn items<T>(list: &Option<Listing<T>>) -> &[T] {
    list.as_ref().map_or(&[], |list| &list.items)
}

/// Whether one of a list's items passes the test.
fn has<T>(list: &Option<Listing<T>>, test: impl Fn(&T) -> Option<bool>) -> Option<bool> {
    any(items(list).iter().map(test).chain([is_whole(list).then_some(false)]))
}

/// Takes an item for each of [`Pull::last_reviews`]. Gives one item for each reviewer, with whether their last review
/// passes the test. That is unknown if several may be the last, and they differ.
pub(crate) fn by_reviewer<T>(
    last: &[T],
    review: impl Fn(&T) -> &Review,
    test: impl Fn(&T) -> Option<bool>,
) -> impl Iterator<Item = (&T, Option<bool>)> {
    let reviewers = last.chunk_by(move |left, right| review(left).has_same_author(review(right)));
    reviewers.map(move |own| (&own[0], unanimous(own.iter().map(&test))))
}

impl Pull {
    /// Moves what GraphQL and REST say to where `gh` says it.
    fn settle(&mut self) -> Result<(), String> {
        if self.pull_request.take().is_some() && self.state.is_none() {
            return Err("is a webhook's payload; send its `pull_request` instead".to_owned());
        }
        if let Some(user) = self.user.take() {
            self.author.get_or_insert(user);
        }
        if let Some(sha) = self.head.take().and_then(|head| head.sha) {
            self.head_ref_oid.get_or_insert(sha);
        }
        if let Some(name) = self.base.take().and_then(|base| base.name) {
            self.base_ref_name.get_or_insert(name);
        }
        if let Some(reviews) = &mut self.reviews {
            reviews.doubt_a_first_page(Review::is_from_rest);
        }
        if let Some(files) = self.files.as_mut().filter(|_| self.changed_files.is_none()) {
            files.doubt_a_first_page(File::is_from_rest);
        }
        self.is_draft = self.is_draft.or(self.draft.take());
        self.merge_state_status = self.merge_state_status.or(self.mergeable_state.take());
        if let Some(commit) = self.commits.take().and_then(|last| last.0.commit)
            && self.is_head(commit.oid.as_ref()) != Some(false)
            && self.status_check_rollup.is_none()
        {
            // A commit that is there and has no rollup has no checks.
            let none = commit.oid.map(|_| Listing { items: Vec::new(), is_all: None });
            self.status_check_rollup = commit.status_check_rollup.or(none);
        }
        Ok(())
    }

    pub fn is_own_and_open(&self) -> bool {
        self.own != Some(false) && matches!(self.state, None | Some(PullState::Open))
    }

    pub fn author_login(&self) -> Option<&Login> {
        self.author.as_ref()?.login.as_ref()
    }

    pub fn is_head(&self, sha: Option<&Token>) -> Option<bool> {
        Some(sha? == self.head_ref_oid.as_ref()?)
    }

    pub fn mergeability(&self) -> Mergeable {
        self.mergeable.map_or(Mergeable::Unknown, |given| given.0)
    }

    pub fn is_behind(&self) -> Option<bool> {
        match self.merge_state_status? {
            MergeState::Behind => Some(true),
            MergeState::Clean | MergeState::HasHooks | MergeState::Unstable => Some(false),
            _ => None,
        }
    }

    pub fn has_label(&self, name: &Token) -> Option<bool> {
        has(&self.labels, |label| Some(Token::new(&label.name.as_ref()?.0) == *name))
    }

    pub fn has_open_thread(&self) -> Option<bool> {
        has(&self.review_threads, |thread| not(thread.is_resolved))
    }

    pub fn has_review_decision(&self) -> bool {
        self.review_decision.is_some_and(|decision| decision != ReviewDecision::Other)
    }

    /// Whether every reviewer's verdict can be told.
    pub fn reviews_are_whole(&self) -> bool {
        let is_clear = |review: &Review| match review.state {
            Some(ReviewState::Dismissed) => review.login().is_some(),
            Some(ReviewState::Other) | None => false,
            Some(_) => true,
        };
        is_whole(&self.reviews) && items(&self.reviews).iter().all(is_clear)
    }

    /// For each reviewer, the approvals, requests for changes and dismissals that may be their last: one, unless times
    /// are missing or equal. Split it with [`by_reviewer`]. A comment neither grants nor withdraws anything.
    pub fn last_reviews(&self) -> SmallVec<[&Review; 4]> {
        use ReviewState::{Approved, ChangesRequested, Dismissed};
        let is_verdict =
            |review: &&Review| matches!(review.state, Some(Approved | ChangesRequested | Dismissed));
        let mut verdicts: SmallVec<[&Review; 4]> = items(&self.reviews).iter().filter(is_verdict).collect();
        if verdicts.len() < 2 {
            return verdicts;
        }
        verdicts.sort_by_key(|review| (review.login(), review.submitted_at));
        let mut last = SmallVec::new();
        for own in verdicts.chunk_by(|left, right| left.has_same_author(right)) {
            let latest = own.last().and_then(|review| review.submitted_at);
            last.extend(own.iter().copied().filter(|review| [None, latest].contains(&review.submitted_at)));
        }
        last
    }

    /// Visits each reviewer's login, with whether their last review passes the test.
    pub fn each_reviewer<'a>(
        &'a self,
        test: impl Fn(&Review) -> Option<bool>,
        mut visit: impl FnMut(Option<&'a Login>, Option<bool>),
    ) {
        for (review, passes) in by_reviewer(&self.last_reviews(), |review| *review, |review| test(review)) {
            visit(review.login(), passes);
        }
    }

    /// Every path that it is known to change, both ends of a rename included.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        items(&self.files)
            .iter()
            .flat_map(|file| file.path.as_deref().into_iter().chain(file.previous_path.as_deref()))
    }

    pub fn paths_are_complete(&self) -> bool {
        self.file_gap().is_none()
    }

    pub fn file_gap(&self) -> Option<FileGap> {
        let Some(files) = &self.files else { return Some(FileGap::Absent) };
        let are_all = self.changed_files.map_or(files.is_whole(), |all| files.items.len() as u64 >= all);
        if !are_all || files.is_all == Some(false) {
            return Some(FileGap::Short);
        }
        files.items.iter().find_map(|file| match file.change_type {
            _ if file.path.is_none() => Some(FileGap::Short),
            _ if file.previous_path.is_some() => None,
            Some(ChangeType::Renamed) => Some(FileGap::RenamedFromNowhere),
            Some(ChangeType::Hidden | ChangeType::Other) => Some(FileGap::RenamesHidden),
            _ => None,
        })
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

impl MergeState {
    pub fn refuses(self) -> bool {
        matches!(self, Self::Blocked | Self::Behind | Self::Dirty | Self::Draft)
    }
}
