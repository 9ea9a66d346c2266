//! The decide list: who must approve a pull, and which approvals and declines are recorded.

use std::collections::BTreeMap;

use super::{Paths, is_current, texts};
use crate::model::facts::{Approval, ApprovalVerdict, RecordedBy};
use crate::model::glob::segments;
use crate::model::pull::Pull;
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
        Some((Decider::User, format!("its list of files is incomplete: {}", gap.advice())))
    } else if let Some(found) = entry_for(Decider::Project) {
        Some((if mode == DecideMode::UserOnly { Decider::User } else { Decider::Project }, listed(found)))
    } else {
        pull.owner_review.then(|| (Decider::User, "it is marked owner_review".to_owned()))
    }
}

/// The latest record for each pull and decider, with its time and its place in the list.
pub(super) struct LatestApprovals<'a> {
    latest: BTreeMap<(Option<u64>, RecordedBy), (Order, &'a Approval)>,
    /// Any standing decline by the user. It applies to pulls with no number, as it might be about them.
    declined: Option<&'a Approval>,
}

type Order = (Option<Time>, usize);

impl<'a> LatestApprovals<'a> {
    pub fn new(approvals: &'a [Approval]) -> Self {
        let mut latest = BTreeMap::new();
        for (place, record) in approvals.iter().enumerate() {
            // An incomplete record counts only if it is a decline.
            if declines(record) || (record.verdict.is_some() && record.by.is_some() && record.pull.is_some())
            {
                let order = (record.at, place);
                let key = (record.pull, record.by.unwrap_or(RecordedBy::User));
                let standing = latest.entry(key).or_insert((order, record));
                if order > standing.0 {
                    *standing = (order, record);
                }
            }
        }
        let mut of_user =
            latest.iter().filter(|((_, by), _)| *by == RecordedBy::User).map(|(_, (_, record))| *record);
        Self { declined: of_user.find(|record| declines(record)), latest }
    }

    /// The user's standing record and the project's.
    pub fn standing(&self, pull: &Pull) -> (Option<&'a Approval>, Option<&'a Approval>) {
        if pull.number.is_none() {
            return (self.declined, None);
        }
        let latest = |by| {
            let records = [pull.number, None].into_iter().filter_map(|number| self.latest.get(&(number, by)));
            records.max_by_key(|(order, _)| order).map(|(_, record)| *record)
        };
        (latest(RecordedBy::User), latest(RecordedBy::Project))
    }
}

pub(super) fn approves(record: &Approval, pull: &Pull, rules: &GateRules) -> Option<bool> {
    if declines(record) { Some(false) } else { is_current(record.sha.as_ref(), pull, rules) }
}

/// A decline never goes stale.
pub(super) fn declines(record: &Approval) -> bool {
    record.verdict == Some(ApprovalVerdict::Declined)
}
