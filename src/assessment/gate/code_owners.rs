//! Whether a code owner of each changed path approves.

use smallvec::SmallVec;

use super::reviews::{Asked, Reviews};
use super::{Paths, texts};
use crate::model::pull::Pull;
use crate::policy::gate::GateRules;

#[derive(Default)]
pub(super) struct CodeOwnerApprovals {
    /// Each set of owners of which none approves.
    pub missing: Vec<String>,
    pub are_unknown: bool,
}

pub(super) fn judge(
    pull: &Pull,
    paths: &Paths,
    rules: &GateRules,
    reviews: &Reviews<'_>,
) -> CodeOwnerApprovals {
    let mut approvals = CodeOwnerApprovals::default();
    let Some(file) = &rules.codeowners else { return approvals };
    approvals.are_unknown = file.content.is_none() || !pull.paths_are_complete();
    let Some(content) = &file.content else { return approvals };

    let mut lines: SmallVec<[usize; 16]> = texts(paths).filter_map(|path| content.line_of(&path)).collect();
    lines.sort_unstable();
    lines.dedup();
    for owners in lines.into_iter().map(|line| content.owners(line)).filter(|owners| !owners.is_empty()) {
        match reviews.has(1, Asked::CodeOwners(owners)) {
            Some(true) => {}
            Some(false) => {
                approvals
                    .missing
                    .push(owners.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "));
            }
            None => approvals.are_unknown = true,
        }
    }
    approvals.missing.sort_unstable();
    approvals.missing.dedup();
    approvals
}
