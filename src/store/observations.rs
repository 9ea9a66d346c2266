//! What is handed to the log: an observation, and a list of them that is cheap to hand to another thread.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;

use super::SampleFilter;
use super::facts::FactsJson;
use super::layout::{self, OfFacts};
use super::states::States;
use super::sums::Map;
use crate::assessment::Assessment;
use crate::assessment::boundary::Boundary;
use crate::compare::Comparison;
use crate::compare::difference::ValueClass;
use crate::compare::surfaces::Answers;
use crate::model::text::hash;
use crate::model::time::Time;
use crate::model::traits::SharedTraits;
use crate::policy::Policy;

/// One binding at one time, with at most one comparison. A tick's has more, and is built in its list.
pub(crate) struct Observation {
    pub binding: CompactString,
    pub at: Time,
    pub source: Source,
    pub comparison: Option<Comparison>,
    pub evidence: Option<Arc<Evidence>>,
}

pub(crate) enum Source {
    /// It counts only if it is newer than the binding's stored assessment.
    Tick(Summary),
    /// An audit, a push or a run, which knows nothing of the binding but its boundary.
    Repository(Box<Boundary>),
}

/// What is kept with a divergence or an agreement.
#[derive(Default)]
pub(crate) struct Evidence {
    pub traits: SharedTraits,
    /// A binding's facts, or a record's inputs.
    pub facts: Option<FactsJson>,
    /// JSON: a record's values.
    pub recorded: Option<Box<str>>,
    pub class: Option<ValueClass>,
}

/// Where an observation's time is from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dating {
    Given,
    /// This machine's clock, when the tick began.
    Tick,
    /// This machine's clock, when its line came through a pipe.
    Line,
}

impl Dating {
    /// Whether the log already has this observation or a later one, if it has the binding as of `stored`.
    /// A writer that read the clock later may have stored first, and two pipes may read it in the same microsecond.
    pub(super) fn is_outdated(self, at: Time, stored: Option<Time>) -> bool {
        match self {
            Self::Given => stored >= Some(at),
            Self::Tick => stored == Some(at),
            Self::Line => false,
        }
    }
}

/// What the writer needs to know of an assessment without unpacking it.
#[derive(Clone)]
pub(crate) struct Summary {
    pub(super) states: States,
    pub(super) dating: Dating,
    /// Legacy answers for surfaces that are unknown or retired.
    pub(super) skipped: u32,
    /// The hash of its packed form, and where that is in its buffer.
    pub(super) digest: i64,
    packed: Range<u32>,
}

impl Summary {
    /// Packs the assessment onto the end of `buffer`.
    pub(super) fn pack(
        assessment: &Assessment,
        of_facts: &OfFacts<'_>,
        buffer: &mut Vec<u8>,
    ) -> rusqlite::Result<Self> {
        let start = buffer.len();
        layout::pack(assessment, of_facts, buffer)?;
        Ok(Self {
            states: States::of(assessment),
            dating: Dating::Given,
            skipped: 0,
            digest: hash(&buffer[start..]).cast_signed(),
            packed: start as u32..buffer.len() as u32,
        })
    }

    pub(super) fn packed<'a>(&self, buffer: &'a [u8]) -> &'a [u8] {
        &buffer[widen(&self.packed)]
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
    /// The distinct ones, which are few. Each has the highest rank of a binding whose evidence is wanted for it.
    comparisons: Map<Comparison, i64>,
    /// The place among those that a surface's answers lead to, by the surface's place in the policy.
    places: HashMap<(usize, Answers), usize>,
    /// Places among those, for one entry after another.
    compared: Vec<u32>,
    /// The ticks' assessments.
    pub(super) packed: Vec<u8>,
    evidence_bytes: usize,
}

/// An observation, with places in the buffers for its lists and texts.
pub(super) struct Entry {
    pub binding: CompactString,
    pub at: Time,
    pub source: Source,
    compared: Range<u32>,
    /// A tick gives it only for a divergence, or for an agreement that the sample wants.
    pub evidence: Option<Arc<Evidence>>,
}

impl Observations {
    /// With room for `expected` like the first that is added.
    pub fn with_capacity(expected: usize) -> Self {
        Self { entries: Vec::with_capacity(expected), ..Self::default() }
    }

    pub fn push(&mut self, Observation { binding, at, source, comparison, evidence }: Observation) {
        if let Some(comparison) = comparison {
            self.compared.push(self.comparisons.insert_full(comparison, i64::MAX).0 as u32);
        }
        self.push_entry(binding, at, source, evidence);
    }

    /// Adds the comparison of these answers to the next entry, and returns its highest rank.
    pub(super) fn push_answers(
        &mut self,
        surface: usize,
        answers: Answers,
        policy: &Policy,
        sample: &SampleFilter,
    ) -> i64 {
        let place = *self.places.entry((surface, answers)).or_insert_with_key(|(_, answers)| {
            let comparison = answers.compare(&policy.surfaces[surface]);
            let highest_rank = sample.highest_rank(&comparison);
            self.comparisons.insert_full(comparison, highest_rank).0
        });
        self.compared.push(place as u32);
        self.comparisons[place]
    }

    pub(super) fn push_entry(
        &mut self,
        binding: CompactString,
        at: Time,
        source: Source,
        evidence: Option<Arc<Evidence>>,
    ) {
        let compared = self.entries.last().map_or(0, |entry| entry.compared.end)..self.compared.len() as u32;
        if self.entries.is_empty() {
            let others = self.entries.capacity().saturating_sub(1);
            self.compared.reserve(others * self.compared.len());
            self.packed.reserve((others + others / 8) * self.packed.len());
        }
        self.evidence_bytes += evidence.as_ref().map_or(0, |evidence| evidence.bytes());
        self.entries.push(Entry { binding, at, source, compared, evidence });
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The distinct ones, each with its highest rank.
    pub(super) fn comparisons(&self) -> impl Iterator<Item = (&Comparison, i64)> {
        self.comparisons.iter().map(|(comparison, highest_rank)| (comparison, *highest_rank))
    }

    /// Places among [`Self::comparisons`].
    pub(super) fn compared(&self, entry: &Entry) -> impl Iterator<Item = usize> + Clone {
        self.compared[widen(&entry.compared)].iter().map(|place| *place as usize)
    }

    /// Roughly the memory that they hold.
    pub(super) fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>()
            + self.comparisons.capacity() * size_of::<Comparison>()
            + self.compared.capacity() * size_of::<u32>()
            + self.packed.capacity()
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
