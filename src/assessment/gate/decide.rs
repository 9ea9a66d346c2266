//! The decide list: who must approve a pull, and which approvals and declines are recorded.

use std::collections::BTreeMap;

use super::is_stale;
use crate::model::facts::{Approval, ApprovalVerdict, RecordedBy};
use crate::model::glob::{normal, segments};
use crate::model::pull::Pull;
use crate::model::time::Time;
use crate::policy::FILE_NAME;
use crate::policy::file::{DecideEntry, Decider, GateRules};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DecideMode {
    AsListed,
    /// Every decision is the user's, as in gates that know no decide list.
    UserOnly,
}

/// Who must approve the pull and why, if it needs owner review.
pub(super) fn decider(pull: &Pull, rules: &GateRules, mode: DecideMode) -> Option<(Decider, String)> {
    let is_policy = |path: &str| {
        segments(path).next_back().is_some_and(|name| name.eq_ignore_ascii_case(FILE_NAME.as_bytes()))
    };
    let entry_for = |decider| {
        let mut entries = rules.decide.iter().filter(|entry| entry.decide == decider);
        entries.find_map(|entry| pull.paths().find(|path| guards(entry, path)).map(|path| (entry, path)))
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
    } else if !rules.decide.is_empty() && !pull.paths_are_complete() {
        Some((Decider::User, "its list of files is incomplete".to_owned()))
    } else if let Some(found) = entry_for(Decider::Project) {
        Some((if mode == DecideMode::UserOnly { Decider::User } else { Decider::Project }, listed(found)))
    } else {
        pull.owner_review.then(|| (Decider::User, "it is marked owner_review".to_owned()))
    }
}

fn guards(entry: &DecideEntry, path: &str) -> bool {
    entry.paths.iter().any(|pattern| pattern.guards(&normal(path)))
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

pub(super) fn approves(record: &Approval, pull: &Pull, rules: &GateRules) -> bool {
    record.verdict == Some(ApprovalVerdict::Approved) && !is_stale(record.sha.as_ref(), pull, rules)
}

/// A decline never goes stale.
pub(super) fn declines(record: &Approval) -> bool {
    record.verdict == Some(ApprovalVerdict::Declined)
}
