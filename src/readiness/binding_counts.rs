//! Counting the distinct bindings in each surface's clean run. A binding that is in two logs is one binding.

use compact_str::CompactString;
use foldhash::HashMap;

use super::clean_run::CleanRun;
use super::history::History;
use crate::compare::evidence::LastOutcomes;
use crate::model::time::Time;

pub(crate) struct BindingCounts {
    bindings: HashMap<i64, usize>,
    surfaces: Vec<Column>,
}

struct Column {
    name: CompactString,
    start: Option<Time>,
    /// By the binding's place.
    best: Vec<Best>,
}

/// The best that a binding did in the clean run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Best {
    Absent,
    Unseen,
    /// Any divergence in a clean run is a waived one.
    Waived,
    Agreed,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Bindings {
    pub agreed: u64,
    pub waived: u64,
    /// Had only undecided outcomes or waived errors.
    pub unseen: u64,
}

impl BindingCounts {
    pub fn new(history: &History, now: Time) -> Self {
        let column = |(name, surface): (&CompactString, _)| {
            let start = CleanRun::new(history, name, surface, now).start.map(|(at, _)| at);
            Column { name: name.clone(), start, best: Vec::new() }
        };
        Self { bindings: HashMap::default(), surfaces: history.surfaces.iter().map(column).collect() }
    }

    /// The surface's place, for [`Self::add`].
    pub fn surface(&self, name: &str) -> Option<usize> {
        self.surfaces.binary_search_by(|column| column.name.as_str().cmp(name)).ok()
    }

    /// The place of the binding with this hash, for [`Self::add`].
    pub fn binding(&mut self, hash: i64) -> usize {
        let next = self.bindings.len();
        *self.bindings.entry(hash).or_insert(next)
    }

    pub fn add(&mut self, binding: usize, surface: usize, mark: LastOutcomes) {
        let Column { start, best, .. } = &mut self.surfaces[surface];
        let outcomes =
            [(mark.agreed, Best::Agreed), (mark.diverged, Best::Waived), (mark.unseen, Best::Unseen)];
        if let Some((_, outcome)) = outcomes.into_iter().find(|(at, _)| at > start) {
            best.resize(best.len().max(binding + 1), Best::Absent);
            best[binding] = best[binding].max(outcome);
        }
    }

    pub(super) fn of(&self, name: &str) -> Bindings {
        let best = self.surface(name).map_or(&[][..], |place| &self.surfaces[place].best);
        let count = |wanted| best.iter().filter(|best| **best == wanted).count() as u64;
        Bindings { agreed: count(Best::Agreed), waived: count(Best::Waived), unseen: count(Best::Unseen) }
    }
}
