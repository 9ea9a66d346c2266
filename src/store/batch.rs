//! What is handed to the log: observations, and batches of them.

use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::layout;
use super::sums::Sums;
use crate::assessment::Assessment;
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::assessment::gate::GateState;
use crate::assessment::liveness::LivenessState;
use crate::assessment::worker::WorkerState;
use crate::compare::Comparison;
use crate::compare::difference::ValueClass;
use crate::compare::recorded::JudgedRecord;
use crate::compare::surfaces::Judgeable;
use crate::model::time::Time;
use crate::model::traits::Traits;

/// One binding at one time. Every source builds this.
pub(crate) struct Observation {
    pub binding: CompactString,
    pub at: Time,
    pub source: Source,
    pub comparisons: SmallVec<[Comparison; 1]>,
    /// A tick gives it only for a divergence, or for an agreement that the sample wants.
    pub evidence: Option<Arc<Evidence>>,
}

pub(crate) enum Source {
    /// The host computed both answers. Every one counts.
    Record { old_ms: Option<f64>, new_ms: Option<f64>, noisy: Vec<CompactString> },
    /// It counts only if it is newer than the binding's stored assessment.
    Tick(Box<StoredAssessment>),
    /// An audit, a push or a run, which knows nothing of the binding but its boundary.
    Repository(Box<Boundary>),
}

/// What is kept with a divergence or an agreement.
#[derive(Default)]
pub(crate) struct Evidence {
    pub traits: Traits,
    /// JSON: a binding's facts, or a record's inputs.
    pub facts: Option<Arc<str>>,
    /// JSON: a record's values.
    pub recorded: Option<Arc<str>>,
    pub class: Option<ValueClass>,
}

/// A binding's assessment, ready to store.
pub(crate) struct StoredAssessment {
    pub(super) packed: Vec<u8>,
    pub(super) gate: GateState,
    pub(super) worker: WorkerState,
    pub(super) liveness: LivenessState,
    pub(super) boundary: BoundaryState,
    pub(super) judgeable: Judgeable,
    /// Those of its facts.
    pub traits: Traits,
    /// The bindings that it is held behind, a line each.
    pub behind: Option<String>,
    /// Its time was read from this machine's clock when the tick began.
    pub live: bool,
    /// Legacy answers for surfaces that are unknown or retired.
    pub skipped: u64,
}

impl StoredAssessment {
    pub fn new(assessment: &Assessment, traits: Traits) -> rusqlite::Result<Self> {
        Ok(Self {
            packed: layout::pack(assessment)?,
            gate: assessment.gate.state,
            worker: assessment.worker.state,
            liveness: assessment.liveness.state,
            boundary: assessment.boundary.state,
            judgeable: Judgeable::of(assessment),
            traits,
            behind: None,
            live: false,
            skipped: 0,
        })
    }
}

impl Observation {
    pub fn recorded(binding: CompactString, at: Time, judged: JudgedRecord) -> Self {
        let JudgedRecord { comparison, inputs, class, traits, values, noisy, old_ms, new_ms } = judged;
        let has_evidence = class.is_some() || values.is_some() || traits != Traits::default();
        let evidence =
            has_evidence.then(|| Arc::new(Evidence { traits, facts: inputs, recorded: values, class }));
        Self {
            binding,
            at,
            source: Source::Record { old_ms, new_ms, noisy },
            comparisons: [comparison].into(),
            evidence,
        }
    }
}

impl Evidence {
    /// Roughly the memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        let json = [&self.facts, &self.recorded].into_iter().flatten().map(|json| json.len());
        size_of::<Self>() + self.traits.as_stored().len() + json.sum::<usize>()
    }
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
        if let Source::Record { .. } = observation.source {
            return self.sums.add_record(&observation);
        }
        self.waiting_bytes += (2 + observation.comparisons.len()) * size_of::<Comparison>();
        self.waiting_bytes += observation.evidence.as_ref().map_or(0, |evidence| evidence.bytes());
        if let Source::Tick(assessed) = &observation.source {
            self.waiting_bytes += assessed.packed.len() + assessed.traits.as_stored().len();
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
