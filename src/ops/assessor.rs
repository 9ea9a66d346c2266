//! From a binding as it was read to its assessment, for `reconcile` and `eval` alike. Several threads share this.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::assessment::gate::Missing;
use crate::assessment::{Assessment, assess};
use crate::diagnostics::{Diagnostics, RateLimited};
use crate::input::bindings::{Format, GH_COMMAND};
use crate::input::json::Records;
use crate::model::facts::Facts;
use crate::model::time::Time;
use crate::panic_guard::lock;
use crate::policy::Policy;

pub(crate) struct Assessor {
    pub policy: Policy,
    pub format: Format,
    /// It is no change, if it is in a binding's worktree.
    log: Option<PathBuf>,
    /// For what fails without rejecting its binding.
    pub failures: RateLimited,
    /// The fields of `gh` whose absence left an answer unknown, or stricter than it might be.
    gaps: Mutex<BTreeSet<&'static str>>,
}

impl Assessor {
    pub fn new(policy: Policy, format: Format, log: Option<PathBuf>, failures: RateLimited) -> Self {
        Self { policy, format, log, failures, gaps: Mutex::default() }
    }

    /// Completes the facts of the record that `records` read last, and assesses them. An error rejects it.
    pub fn assess(&self, facts: &mut Facts, at: Time, records: &Records) -> Result<Assessment, String> {
        // The title is not stored, so the layer that it names must be.
        if let Some(Cow::Owned(scope)) = self.policy.scope_of(facts) {
            facts.scope = Some(scope);
        }
        if let Some(scope) = &facts.scope {
            self.policy.resolve(scope).map_err(|why| format!("scope: {why}"))?;
        }
        if let Err(error) = super::audit::fill(facts, self.log.as_deref()) {
            self.failures.failed(records.reject(format!("worktree: {error:#}")));
        }
        let assessment = assess(facts, &self.policy, at);
        if self.format == Format::Gh {
            self.note_gaps(facts, &assessment);
        }
        Ok(assessment)
    }

    fn note_gaps(&self, facts: &Facts, assessment: &Assessment) {
        for (pull, judged) in facts.own_open_pulls().zip(&assessment.gate.pulls) {
            let lacks = |code| judged.missing.contains(&code);
            let fields = [
                ("isDraft", lacks(Missing::DraftUnknown)),
                ("mergeable", pull.mergeable.is_none()),
                ("statusCheckRollup", pull.status_check_rollup.0.is_none()),
                ("reviews", lacks(Missing::ReviewsUnknown) && pull.reviews.is_none()),
                ("headRefOid", lacks(Missing::ReviewsUnknown) && pull.head_ref_oid.is_none()),
                ("labels", lacks(Missing::LabelsUnknown)),
                ("files", pull.files.is_none() && !self.policy.file.gate.decide.is_empty()),
            ];
            for (field, _) in fields.into_iter().filter(|(_, absent)| *absent) {
                lock(&self.gaps).insert(field);
            }
        }
    }

    /// Says so if `gh` was not asked for enough fields.
    pub fn advise(&self, diagnostics: &Diagnostics) {
        let fields = lock(&self.gaps).iter().copied().collect::<Vec<_>>().join(", ");
        if !fields.is_empty() {
            diagnostics.note(format_args!(
                "some answers are unknown without {fields}; fetch them with: {GH_COMMAND}"
            ));
        }
    }
}
