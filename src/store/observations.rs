//! What is handed to the log: an observation, and a list of them that is cheap to hand to another thread.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::facts::FactsJson;
use super::layout;
use crate::assessment::Assessment;
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::assessment::gate::GateState;
use crate::assessment::liveness::LivenessState;
use crate::assessment::worker::WorkerState;
use crate::compare::Comparison;
use crate::compare::difference::ValueClass;
use crate::compare::recorded::JudgedRecord;
use crate::compare::surfaces::Judgeable;
use crate::model::text::hash;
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

pub(crate) enum Source<Assessed = StoredAssessment> {
    /// The host computed both answers. Every one counts.
    Record { old_ms: Option<f64>, new_ms: Option<f64>, noisy: Box<[CompactString]> },
    /// It counts only if it is newer than the binding's stored assessment.
    Tick(Assessed),
    /// An audit, a push or a run, which knows nothing of the binding but its boundary.
    Repository(Box<Boundary>),
}

/// What is kept with a divergence or an agreement.
#[derive(Default)]
pub(crate) struct Evidence {
    pub traits: Traits,
    /// A binding's facts, or a record's inputs.
    pub facts: Option<FactsJson>,
    /// JSON: a record's values.
    pub recorded: Option<Box<str>>,
    pub class: Option<ValueClass>,
}

/// A binding's assessment, ready to store.
pub(crate) struct StoredAssessment {
    pub(super) summary: Summary,
    packed: Vec<u8>,
    /// Those of its facts.
    pub(super) traits: Traits,
    /// The bindings that it is held behind, a line each.
    pub(super) behind: String,
}

/// What the writer needs to know of an assessment without unpacking it.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub gate: GateState,
    pub worker: WorkerState,
    pub liveness: LivenessState,
    pub boundary: BoundaryState,
    pub judgeable: Judgeable,
    /// Its time was read from this machine's clock when the tick began.
    pub live: bool,
    /// Legacy answers for surfaces that are unknown or retired.
    pub skipped: u32,
}

/// A [`StoredAssessment`], wherever its bytes are.
#[derive(Clone, Copy)]
pub(super) struct AssessmentRef<'a> {
    pub summary: Summary,
    /// A hash of the rest.
    pub digest: i64,
    pub packed: &'a [u8],
    pub traits: &'a str,
    pub behind: &'a str,
}

impl StoredAssessment {
    pub fn new(assessment: &Assessment, traits: Traits) -> rusqlite::Result<Self> {
        let summary = Summary {
            gate: assessment.gate.state,
            worker: assessment.worker.state,
            liveness: assessment.liveness.state,
            boundary: assessment.boundary.state,
            judgeable: Judgeable::of(assessment),
            live: false,
            skipped: 0,
        };
        Ok(Self { summary, packed: layout::pack(assessment)?, traits, behind: String::new() })
    }

    pub(super) fn as_ref(&self) -> AssessmentRef<'_> {
        let Self { summary, packed, traits, behind } = self;
        let traits = traits.as_stored();
        let digest =
            hash(packed) ^ hash(traits.as_bytes()).rotate_left(1) ^ hash(behind.as_bytes()).rotate_left(2);
        AssessmentRef { summary: *summary, digest: digest.cast_signed(), packed, traits, behind }
    }
}

impl Observation {
    pub fn recorded(binding: CompactString, at: Time, judged: JudgedRecord) -> Self {
        let JudgedRecord { comparison, inputs, class, traits, values, noisy, old_ms, new_ms } = judged;
        let has_evidence = class.is_some() || values.is_some() || traits != Traits::default();
        let evidence = has_evidence
            .then(|| Arc::new(Evidence { traits, facts: inputs.map(Into::into), recorded: values, class }));
        Self {
            binding,
            at,
            source: Source::Record { old_ms, new_ms, noisy: noisy.into() },
            comparisons: [comparison].into(),
            evidence,
        }
    }
}

impl Evidence {
    /// Roughly the memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        let facts = self.facts.as_ref().map_or(0, |facts| facts.json.len());
        let recorded = self.recorded.as_ref().map_or(0, |json| json.len());
        size_of::<Self>() + self.traits.as_stored().len() + facts + recorded
    }
}

/// Observations in a few long buffers. Many small ones that one thread allocates and another frees would miss the
/// cache at every step, on both.
#[derive(Default)]
pub(crate) struct Observations {
    entries: Vec<Entry>,
    comparisons: Vec<Comparison>,
    packed: Vec<u8>,
    text: String,
    evidence_bytes: usize,
}

/// An observation, with places in the buffers for its lists and texts.
pub(super) struct Entry {
    pub binding: CompactString,
    pub at: Time,
    pub source: Source<AssessmentPlaces>,
    comparisons: Range<u32>,
    pub evidence: Option<Arc<Evidence>>,
}

pub(super) struct AssessmentPlaces {
    summary: Summary,
    digest: i64,
    packed: Range<u32>,
    traits: Range<u32>,
    behind: Range<u32>,
}

impl Observations {
    /// With room for `expected` like the first that is added.
    pub fn with_capacity(expected: usize) -> Self {
        Self { entries: Vec::with_capacity(expected), ..Self::default() }
    }

    pub fn push(&mut self, Observation { binding, at, source, comparisons, evidence }: Observation) {
        let room = if self.entries.is_empty() { self.entries.capacity() } else { 0 };
        let source = match source {
            Source::Record { old_ms, new_ms, noisy } => Source::Record { old_ms, new_ms, noisy },
            Source::Repository(boundary) => Source::Repository(boundary),
            Source::Tick(assessed) => Source::Tick(self.push_assessment(assessed.as_ref(), room)),
        };
        let start = self.comparisons.len() as u32;
        self.comparisons.reserve(room * comparisons.len());
        self.comparisons.extend(comparisons);
        self.evidence_bytes += evidence.as_ref().map_or(0, |evidence| evidence.bytes());
        let comparisons = start..self.comparisons.len() as u32;
        self.entries.push(Entry { binding, at, source, comparisons, evidence });
    }

    fn push_assessment(&mut self, assessed: AssessmentRef<'_>, room: usize) -> AssessmentPlaces {
        self.packed.reserve(room * assessed.packed.len());
        self.text.reserve(room * assessed.traits.len());
        let start = self.packed.len() as u32;
        self.packed.extend_from_slice(assessed.packed);
        let [traits, behind] = [assessed.traits, assessed.behind].map(|text| {
            let start = self.text.len() as u32;
            self.text.push_str(text);
            start..self.text.len() as u32
        });
        AssessmentPlaces {
            summary: assessed.summary,
            digest: assessed.digest,
            packed: start..self.packed.len() as u32,
            traits,
            behind,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Each one's time, in order.
    pub fn times_mut(&mut self) -> impl Iterator<Item = &mut Time> {
        self.entries.iter_mut().map(|entry| &mut entry.at)
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Those of all of them.
    pub(super) fn comparisons(&self) -> &[Comparison] {
        &self.comparisons
    }

    pub(super) fn comparisons_of(&self, entry: &Entry) -> &[Comparison] {
        &self.comparisons[widen(&entry.comparisons)]
    }

    pub(super) fn assessment(&self, places: &AssessmentPlaces) -> AssessmentRef<'_> {
        AssessmentRef {
            summary: places.summary,
            digest: places.digest,
            packed: &self.packed[widen(&places.packed)],
            traits: &self.text[widen(&places.traits)],
            behind: &self.text[widen(&places.behind)],
        }
    }

    /// Roughly the memory that they hold.
    pub(super) fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>()
            + self.comparisons.capacity() * size_of::<Comparison>()
            + self.packed.capacity()
            + self.text.capacity()
            + self.evidence_bytes
    }
}

impl FromIterator<Observation> for Observations {
    fn from_iter<I: IntoIterator<Item = Observation>>(all: I) -> Self {
        let all = all.into_iter();
        let mut observations = Self::with_capacity(all.size_hint().0);
        all.for_each(|observation| observations.push(observation));
        observations
    }
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
