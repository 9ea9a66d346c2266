//! Which agreements are kept for replay: all of them up to a limit, and then a fair share of each answer.
//!
//! A binding's rank is a hash of its id, and a stratum keeps the ranks below its cutoff. So the sample does not
//! depend on the order of the input, and the surfaces of one binding share its facts.

use std::collections::BTreeMap;

use super::{Comparison, group_of};
use crate::model::text::hash;

/// Per surface.
pub(crate) const MAX_AGREEMENTS: usize = 10_000;
/// A stratum with no more than this many is never thinned.
const FEWEST: usize = 16;

pub(crate) fn rank(binding: &str) -> i64 {
    rank_of_hash(hash(binding.as_bytes()))
}

pub(crate) fn rank_of_hash(hash: u64) -> i64 {
    (hash >> 1).cast_signed()
}

/// Agreements with the same answer and reasons share one. A few others share it by chance, which bounds their number.
pub(crate) fn stratum(comparison: &Comparison) -> u8 {
    let word = if comparison.answer.is_some() {
        hash(comparison.new.as_bytes())
    } else {
        hash(group_of(None, &comparison.new).as_bytes())
    };
    (word ^ u64::from(comparison.reasons.0).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

/// The strata of one surface that are sampled.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cutoffs(BTreeMap<u8, i64>);

impl Cutoffs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The highest rank that is kept.
    pub fn highest(&self, stratum: u8) -> i64 {
        self.0.get(&stratum).map_or(i64::MAX, |cutoff| cutoff - 1)
    }

    pub fn keeps(&self, stratum: u8, rank: i64) -> bool {
        rank <= self.highest(stratum)
    }

    /// The share of a stratum's agreements that is kept.
    pub fn share(&self, stratum: u8) -> f64 {
        self.0.get(&stratum).map_or(1.0, |cutoff| *cutoff as f64 / i64::MAX as f64)
    }

    /// Lowers the cutoffs of the largest strata until about a quarter of `limit` is left of these agreements.
    pub fn thin(&mut self, agreements: impl Iterator<Item = (u8, i64)>, limit: usize) {
        let mut strata = BTreeMap::<u8, Vec<i64>>::new();
        for (stratum, rank) in agreements.filter(|(stratum, rank)| self.keeps(*stratum, *rank)) {
            strata.entry(stratum).or_default().push(rank);
        }
        let mut strata: Vec<_> = strata.into_iter().collect();
        strata.sort_by_key(|(_, ranks)| ranks.len());
        let (mut room, count) = (limit / 4, strata.len());
        for (index, (stratum, mut ranks)) in strata.into_iter().enumerate() {
            let share = (room / (count - index)).max(FEWEST);
            if ranks.len() > share {
                self.0.insert(stratum, *ranks.select_nth_unstable(share).1);
            }
            room = room.saturating_sub(ranks.len().min(share));
        }
    }
}
