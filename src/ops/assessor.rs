//! From a binding as it was read to its assessment, for `reconcile` and `eval` alike. Several threads share this.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::assessment::gate::Missing;
use crate::assessment::{Assessment, assess, worker};
use crate::diagnostics::{Diagnostics, RateLimited};
use crate::input::bindings::{Format, GH_COMMAND};
use crate::input::json::Records;
use crate::model::facts::Facts;
use crate::model::pull::FileGap;
use crate::model::text::{count, quoted};
use crate::model::time::Time;
use crate::panic_guard::lock;
use crate::policy::Policy;

/// How many unknown status words a warning names.
const NAMED: usize = 10;
/// The one field that `gh pr list` cannot give.
const THREADS: &str = "reviewThreads";

pub(crate) struct Assessor {
    pub policy: Policy,
    pub format: Format,
    /// It is no change, if it is in a binding's worktree.
    log: Option<PathBuf>,
    /// For what fails without rejecting its binding.
    pub failures: RateLimited,
    /// The fields of `gh` whose absence left an answer unknown, or stricter than it might be.
    gaps: Mutex<BTreeSet<&'static str>>,
    /// What to do about the lists of files that were given, but not whole.
    file_advice: Mutex<BTreeSet<&'static str>>,
    /// The first few status words that the policy does not know.
    unknown_words: Mutex<BTreeSet<String>>,
    /// The bindings that had nothing but an id.
    only_ids: AtomicU64,
    saw_bare: AtomicBool,
    saw_facts: AtomicBool,
}

impl Assessor {
    pub fn new(policy: Policy, format: Format, log: Option<PathBuf>, failures: RateLimited) -> Self {
        Self {
            policy,
            format,
            log,
            failures,
            gaps: Mutex::default(),
            file_advice: Mutex::default(),
            unknown_words: Mutex::default(),
            only_ids: AtomicU64::default(),
            saw_bare: AtomicBool::default(),
            saw_facts: AtomicBool::default(),
        }
    }

    /// Completes the facts of the record that `records` read last, and assesses them. An error rejects it.
    pub fn assess(&self, facts: &mut Facts, at: Time, records: &Records) -> Result<Assessment, String> {
        self.policy.complete_scope(facts)?;
        if let Err(error) = super::audit::fill(facts, self.log.as_deref()) {
            self.failures.failed(records.reject(format!("worktree: {error:#}")));
        }
        let assessment = assess(facts, &self.policy, at);
        if self.format == Format::Gh {
            self.note_gaps(facts, &assessment);
        }
        self.note_unread(facts);
        Ok(assessment)
    }

    /// Notes what a host sent and was not understood.
    fn note_unread(&self, facts: &Facts) {
        for row in facts.workers.iter().filter(|row| worker::claimed(row, &self.policy.file.worker).is_none())
        {
            let mut words = lock(&self.unknown_words);
            if let Some(word) = row.status.as_ref().filter(|_| words.len() <= NAMED) {
                words.insert(word.shown().to_owned());
            }
        }
        if facts.is_bare() {
            self.saw_bare.store(true, Relaxed);
            self.only_ids.fetch_add(u64::from(facts.legacy.0.is_empty()), Relaxed);
        } else if !self.saw_facts.load(Relaxed) {
            self.saw_facts.store(true, Relaxed);
        }
    }

    /// Says, once a tick, what was not understood.
    pub fn warn(&self, diagnostics: &Diagnostics) {
        let words = lock(&self.unknown_words);
        if !words.is_empty() {
            let mut names: Vec<_> = words.iter().take(NAMED).map(|word| quoted(word)).collect();
            names.extend((words.len() > NAMED).then(|| "and more".to_owned()));
            diagnostics.warn(format_args!(
                "workers are unknown for these status words: {}; say what each means under [worker.words]",
                names.join(", ")
            ));
        }
        let which = match self.only_ids.load(Relaxed) {
            0 if self.saw_facts.load(Relaxed) || !self.saw_bare.load(Relaxed) => return,
            0 => "every binding".to_owned(),
            only_ids => count(only_ids, "binding"),
        };
        diagnostics.warn(format_args!(
            "{which} had nothing to assess but an `id`; compare your keys with `assess schema binding`"
        ));
    }

    fn note_gaps(&self, facts: &Facts, assessment: &Assessment) {
        for (pull, judged) in facts.own_open_pulls().zip(&assessment.gate.pulls) {
            let lacks = |code| judged.missing.contains(&code);
            if let Some(gap) = pull.file_gap().filter(|gap| *gap != FileGap::Absent) {
                lock(&self.file_advice).insert(gap.advice());
            }
            let fields = [
                ("isDraft", lacks(Missing::DraftUnknown)),
                ("mergeable", pull.mergeable.is_none()),
                ("statusCheckRollup", pull.status_check_rollup.is_none() && lacks(Missing::ChecksUnknown)),
                ("reviews", lacks(Missing::ReviewsUnknown) && pull.reviews.is_none()),
                ("headRefOid", lacks(Missing::ReviewsUnknown) && pull.head_ref_oid.is_none()),
                ("labels", lacks(Missing::LabelsUnknown)),
                ("files", pull.files.is_none()),
                ("baseRefName", lacks(Missing::RulesUnknown) && pull.base_ref_name.is_none()),
                ("mergeStateStatus", lacks(Missing::BehindUnknown) && pull.merge_state_status.is_none()),
                (THREADS, lacks(Missing::ThreadsUnknown) && pull.review_threads.is_none()),
            ];
            for (field, _) in fields.into_iter().filter(|(_, absent)| *absent) {
                lock(&self.gaps).insert(field);
            }
        }
    }

    /// Says so if `gh` was not asked for enough fields.
    pub fn advise(&self, diagnostics: &Diagnostics) {
        let gaps = lock(&self.gaps);
        if !gaps.is_empty() {
            let fields = gaps.iter().copied().collect::<Vec<_>>().join(", ");
            let other =
                if gaps.contains(THREADS) { String::new() } else { format!(", or with: {GH_COMMAND}") };
            diagnostics.note(format_args!(
                "some answers are unknown without {fields}; fetch them with --github OWNER/REPO{other}"
            ));
        }
        for advice in lock(&self.file_advice).iter() {
            diagnostics.note(format_args!("some lists of files are incomplete: {advice}"));
        }
    }
}
