//! The decide list: who must approve a pull, and which approvals and declines are recorded.

use std::collections::BTreeMap;

use super::{Paths, is_current, texts};
use crate::model::facts::{Approval, ApprovalVerdict, RecordedBy};
use crate::model::glob::segments;
use crate::model::maybe::{any, unanimous};
use crate::model::pull::{FileGap, Pull};
use crate::model::time::Time;
use crate::policy::gate::{DecideEntry, Decider, GateRules};
use crate::policy::{FILE_NAME, Policy};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DecideMode {
    AsListed,
    /// Every decision is the user's, as in gates that know no decide list.
    UserOnly,
}

/// Who must approve the pull and why, if it needs owner review.
pub(super) fn decider(
    pull: &Pull,
    paths: &Paths,
    policy: &Policy,
    mode: DecideMode,
) -> Option<(Decider, String)> {
    let (rules, index) = (&policy.file.gate, &policy.gate_index);
    let is_policy = |path: &str| {
        segments(path).next_back().is_some_and(|name| {
            name.eq_ignore_ascii_case(FILE_NAME.as_bytes())
                || rules.codeowners.as_ref().is_some_and(|file| file.has_name(name))
        })
    };
    let candidates = index.decide.candidates(texts(paths));
    let entry_for = |decider| {
        candidates.iter().find_map(|candidate| {
            let (entry, place) = index.patterns[*candidate];
            let entry = Some(&rules.decide[entry]).filter(|entry| entry.decide == decider)?;
            paths.iter().find(|path| entry.paths[place].guards(path)).map(|path| (entry, path.as_str()))
        })
    };
    let listed = |(entry, path): (&DecideEntry, &str)| match &entry.name {
        Some(name) => format!("{path} is on the decide list under {name}"),
        None => format!("{path} is on the decide list"),
    };

    // A change to the policy needs the user, or a pull could give itself the right to merge.
    if let Some(path) = pull.paths().find(|path| is_policy(path)) {
        Some((Decider::User, format!("it changes {path}")))
    } else if let Some(found) = entry_for(Decider::User) {
        Some((Decider::User, listed(found)))
    } else if let Some(gap) = pull.file_gap().filter(|_| !rules.decide.is_empty()) {
        Some((Decider::User, for_gap(gap)))
    } else if let Some(found) = entry_for(Decider::Project) {
        Some((if mode == DecideMode::UserOnly { Decider::User } else { Decider::Project }, listed(found)))
    } else {
        pull.owner_review.then(|| (Decider::User, "it is marked owner_review".to_owned()))
    }
}

pub(super) fn for_gap(gap: FileGap) -> String {
    format!("its list of files is incomplete: {}", gap.advice())
}

/// The records that may be a decider's last on a pull. Those without a time are in the order of their list, but
/// nothing says whether they came before or after one that has a time.
#[derive(Clone, Copy, Default)]
struct Last<'a> {
    timed: Option<Placed<'a>>,
    untimed: Option<Placed<'a>>,
}

/// A record, with its time and its place in the list.
type Placed<'a> = ((Option<Time>, usize), &'a Approval);

impl<'a> Last<'a> {
    fn add(&mut self, (order, record): Placed<'a>) {
        let last = if record.at.is_some() { &mut self.timed } else { &mut self.untimed };
        if last.is_none_or(|(before, _)| before < order) {
            *last = Some((order, record));
        }
    }

    fn records(self) -> impl Iterator<Item = Placed<'a>> {
        self.timed.into_iter().chain(self.untimed)
    }

    fn passes(self, test: impl Fn(&Approval) -> Option<bool>) -> Option<bool> {
        unanimous(self.records().map(|(_, record)| test(record)))
    }

    fn declines(self) -> Option<bool> {
        self.passes(|record| Some(declines(record)))
    }
}

/// What a binding's `approvals` say of one pull.
pub(super) struct RecordedApprovals {
    pub is_declined: Option<bool>,
    pub user_approves: Option<bool>,
    pub project_approves: Option<bool>,
}

/// The last records for each pull and decider.
pub(super) struct LatestApprovals<'a> {
    latest: BTreeMap<(Option<u64>, RecordedBy), Last<'a>>,
    /// Whether any decline by the user stands. It applies to pulls with no number, as it might be about them.
    has_decline: Option<bool>,
}

impl<'a> LatestApprovals<'a> {
    pub fn new(approvals: &'a [Approval]) -> Self {
        let mut latest: BTreeMap<_, Last<'a>> = BTreeMap::new();
        for (place, record) in approvals.iter().enumerate() {
            // An incomplete record counts only if it is a decline.
            if declines(record) || (record.verdict.is_some() && record.by.is_some() && record.pull.is_some())
            {
                let key = (record.pull, record.by.unwrap_or(RecordedBy::User));
                latest.entry(key).or_default().add(((record.at, place), record));
            }
        }
        let of_user = latest.iter().filter(|((_, by), _)| *by == RecordedBy::User);
        Self { has_decline: any(of_user.map(|(_, last)| last.declines())), latest }
    }

    pub fn of(&self, pull: &Pull, rules: &GateRules) -> RecordedApprovals {
        if pull.number.is_none() {
            let no = Some(false);
            return RecordedApprovals {
                is_declined: self.has_decline,
                user_approves: no,
                project_approves: no,
            };
        }
        let last = |by| {
            let mut last = self.latest.get(&(pull.number, by)).copied().unwrap_or_default();
            for record in self.latest.get(&(None, by)).iter().flat_map(|of_any_pull| of_any_pull.records()) {
                last.add(record);
            }
            last
        };
        let approves = |record: &Approval| {
            if declines(record) { Some(false) } else { is_current(record.sha.as_ref(), pull, rules) }
        };
        let of_user = last(RecordedBy::User);
        RecordedApprovals {
            is_declined: of_user.declines(),
            user_approves: of_user.passes(approves),
            project_approves: last(RecordedBy::Project).passes(approves),
        }
    }
}

/// A decline never goes stale.
fn declines(record: &Approval) -> bool {
    record.verdict == Some(ApprovalVerdict::Declined)
}
