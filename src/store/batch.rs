//! What is handed to the log: observations, and batches of them.

use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

pub(crate) use super::columns::Packed;
use super::sums::Sums;
use crate::assessment::Assessment;
use crate::compare::Comparison;
use crate::compare::recorded::JudgedRecord;
use crate::model::time::Time;

/// One binding at one time. Every source builds this.
pub(crate) struct Observation {
    pub binding: CompactString,
    pub at: Time,
    pub subject: Subject,
    pub comparisons: SmallVec<[Comparison; 1]>,
    /// JSON that is kept with a divergence or a sample.
    pub inputs: Option<Arc<str>>,
}

impl Observation {
    pub fn recorded(binding: CompactString, at: Time, judged: JudgedRecord) -> Self {
        Self {
            binding,
            at,
            subject: Subject::Recorded,
            comparisons: [judged.comparison].into(),
            inputs: judged.inputs,
        }
    }
}

pub(crate) enum Subject {
    /// The host computed both answers. Every one counts.
    Recorded,
    /// It counts only if it is newer than the binding's stored assessment.
    Assessed {
        assessment: Packed,
        /// `at` was read from this machine's clock when the tick began.
        live: bool,
        skipped: u64,
        samples: Vec<Sample>,
    },
    /// Only the assessment's boundary is known, and it replaces only the stored boundary.
    Boundary(Box<Assessment>),
}

/// Keeps one of an observation's agreements for replay.
pub(crate) struct Sample {
    pub comparison: usize,
    /// The word or reason code that it stands for.
    pub covers: &'static str,
    pub slot: u8,
}

/// The records of a tick that could not be read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rejected {
    pub records: u64,
    /// `None` if there were none.
    pub at: Option<Time>,
    /// Tells a file that is only loaded again, whose bad lines must not count twice.
    pub digest: u64,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// Recorded comparisons and losses, which can be added up before the log is open.
    pub(super) sums: Sums,
    /// The others, which depend on what the log holds.
    pub(super) waiting: Vec<Observation>,
    pub(super) rejected: Rejected,
    observations: u64,
    waiting_bytes: usize,
}

impl Batch {
    pub fn add(&mut self, observation: Observation) {
        self.observations += 1;
        if let Subject::Recorded = observation.subject {
            let binding = self.sums.binding(&observation.binding);
            return self.sums.count(binding, &observation);
        }
        self.waiting_bytes += (2 + observation.comparisons.len()) * size_of::<Comparison>();
        self.waiting_bytes += observation.inputs.as_ref().map_or(0, |json| json.len());
        if let Subject::Assessed { assessment, .. } = &observation.subject {
            self.waiting_bytes += assessment.len();
        }
        self.waiting.push(observation);
    }

    pub fn observations(&self) -> u64 {
        self.observations
    }

    pub fn is_empty(&self) -> bool {
        self.observations == 0 && self.sums.losses.is_empty() && self.rejected.records == 0
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.sums.bytes() + self.waiting_bytes
    }
}
