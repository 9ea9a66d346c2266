//! Noticing that `gh` was not asked for enough fields.

use std::collections::BTreeSet;

use super::messages;
use crate::assessment::Assessment;
use crate::assessment::gate::Missing;
use crate::input::bindings::GH_COMMAND;
use crate::model::facts::Facts;
use crate::policy::Policy;

/// The fields whose absence left an answer unknown or stricter than it might be.
#[derive(Default)]
pub(crate) struct Gaps(BTreeSet<&'static str>);

impl Gaps {
    pub fn note(&mut self, facts: &Facts, assessment: &Assessment, policy: &Policy) {
        for (pull, judged) in facts.own_open_pulls().zip(&assessment.gate.pulls) {
            let lacks = |code| judged.missing.contains(&code);
            let fields = [
                ("isDraft", lacks(Missing::DraftUnknown)),
                ("mergeable", pull.mergeable.is_none()),
                ("statusCheckRollup", pull.status_check_rollup.0.is_none()),
                ("reviews", lacks(Missing::ReviewsUnknown) && pull.reviews.is_none()),
                ("headRefOid", lacks(Missing::ReviewsUnknown) && pull.head_ref_oid.is_none()),
                ("labels", lacks(Missing::LabelsUnknown)),
                ("files", pull.files.is_none() && !policy.file.gate.decide.is_empty()),
            ];
            self.0.extend(fields.into_iter().filter_map(|(field, absent)| absent.then_some(field)));
        }
    }

    pub fn advise(&self) {
        if !self.0.is_empty() {
            let fields = self.0.iter().copied().collect::<Vec<_>>().join(", ");
            messages::note(format_args!(
                "some answers are unknown without {fields}; fetch them with: {GH_COMMAND}"
            ));
        }
    }
}
