//! What gathers while the writer is busy.

use super::observations::Observations;
use super::records::JudgedCalls;
use super::senders::Senders;
use super::sums::Sums;
use crate::model::time::Time;

/// The records of a tick that could not be read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rejected {
    pub records: u64,
    /// `None` if there were none.
    pub at: Option<Time>,
    /// Tells a file that is only loaded again, whose bad lines must not count twice.
    pub digest: u64,
}

/// What is added to a batch at once.
pub(crate) enum Addition {
    /// With the time of those that gave none.
    Calls(JudgedCalls, Time),
    Observations(Observations),
}

impl Addition {
    pub fn count(&self) -> u64 {
        match self {
            Self::Calls(judged, _) => judged.calls.len() as u64,
            Self::Observations(observations) => observations.len() as u64,
        }
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    /// Recorded comparisons and losses, which can be added up before the log is open.
    pub(super) sums: Sums,
    /// The others, which depend on what the log holds.
    pub(super) waiting: Vec<Observations>,
    pub(super) rejected: Rejected,
    pub(super) senders: Senders,
    observations: u64,
    waiting_bytes: usize,
}

impl Batch {
    pub fn add(&mut self, addition: Addition) {
        self.observations += addition.count();
        match addition {
            _ if addition.count() == 0 => {}
            Addition::Calls(judged, now) => self.sums.add_calls(&judged, now),
            Addition::Observations(observations) => {
                self.waiting_bytes += observations.bytes();
                self.waiting.push(observations);
            }
        }
    }

    pub fn observations(&self) -> u64 {
        self.observations
    }

    pub fn is_empty(&self) -> bool {
        self.observations == 0
            && self.sums.losses.is_empty()
            && self.rejected.records == 0
            && self.senders.changed.is_empty()
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.sums.bytes() + self.waiting_bytes
    }
}
