//! The host's own comparisons, on their way to the log.

use std::sync::Arc;

use compact_str::CompactString;

use super::observations::Evidence;
use crate::compare::Comparison;
use crate::compare::recorded::JudgedRecord;
use crate::compare::timing::bucket;
use crate::model::record::Call;
use crate::model::time::Time;
use crate::model::traits::Traits;

/// Calls in their order. Those that had the same values can share a judgement.
pub(crate) struct JudgedCalls {
    pub(super) calls: Vec<JudgedCall>,
    pub(super) judgements: Vec<Arc<Judgement>>,
}

pub(super) struct JudgedCall {
    pub binding: CompactString,
    pub at: Option<Time>,
    /// Its place among the judgements.
    pub judgement: u32,
    /// The buckets of the old and the new side.
    pub timings: [Option<i32>; 2],
}

pub(crate) struct Judgement {
    pub comparison: Comparison,
    pub(super) evidence: Option<Arc<Evidence>>,
    pub(super) noisy: Vec<CompactString>,
}

impl Judgement {
    pub fn new(judged: JudgedRecord) -> Arc<Self> {
        let JudgedRecord { comparison, inputs, class, traits, values, noisy } = judged;
        let has_evidence = class.is_some() || values.is_some() || traits != Traits::default();
        let evidence = has_evidence.then(|| {
            Arc::new(Evidence {
                traits: traits.into(),
                facts: inputs.map(Into::into),
                recorded: values,
                class,
            })
        });
        Arc::new(Self { comparison, evidence, noisy })
    }
}

impl JudgedCalls {
    pub fn with_capacity(calls: usize) -> Self {
        Self { calls: Vec::with_capacity(calls), judgements: Vec::new() }
    }

    /// Returns its place.
    pub fn add_judgement(&mut self, judgement: Arc<Judgement>) -> u32 {
        self.judgements.push(judgement);
        self.judgements.len() as u32 - 1
    }

    #[inline]
    pub fn push(&mut self, Call { binding, at, old_ms, new_ms }: Call, judgement: u32) {
        let timings = [old_ms.map(bucket), new_ms.map(bucket)];
        self.calls.push(JudgedCall { binding, at, judgement, timings });
    }

    pub fn push_first(&mut self, call: Call, judgement: u32) {
        self.push(call, judgement);
        self.calls.rotate_right(1);
    }
}
