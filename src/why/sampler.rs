//! A bounded sample that keeps small strata whole, and the lowest ranks of the large ones.
//! What is kept does not depend on the order in which it was offered.

use std::collections::BTreeMap;

/// No stratum is cut below this.
const FEWEST: usize = 8;

pub(super) struct Sampler<K, T> {
    strata: BTreeMap<K, Stratum<T>>,
    kept: usize,
    limit: usize,
    /// How many were kept after the last thinning.
    left: usize,
}

struct Stratum<T> {
    offered: usize,
    cutoff: i64,
    items: Vec<(i64, T)>,
}

pub(super) struct Sampled<T> {
    pub item: T,
    /// How many of those that were offered it stands for.
    pub weight: f64,
    /// The part of the ranks' range that its stratum keeps.
    pub share: f64,
}

impl<K: Ord, T> Sampler<K, T> {
    pub fn new(limit: usize) -> Self {
        Self { strata: BTreeMap::new(), kept: 0, limit, left: 0 }
    }

    pub fn offer(&mut self, key: K, rank: i64, make: impl FnOnce() -> T) {
        let empty = || Stratum { offered: 0, cutoff: i64::MAX, items: Vec::new() };
        let stratum = self.strata.entry(key).or_insert_with(empty);
        stratum.offered += 1;
        if rank < stratum.cutoff {
            stratum.items.push((rank, make()));
            self.kept += 1;
            if self.kept > 2 * self.limit.max(self.left) {
                self.thin();
            }
        }
    }

    /// How many each large stratum may keep. It only falls as more are offered.
    fn room(&self) -> usize {
        let mut sizes: Vec<_> = self.strata.values().map(|stratum| stratum.offered).collect();
        sizes.sort_unstable();
        let mut free = self.limit;
        for (index, size) in sizes.iter().enumerate() {
            let room = free / (sizes.len() - index);
            if *size > room {
                return room.max(FEWEST);
            }
            free -= size;
        }
        usize::MAX
    }

    fn thin(&mut self) {
        let room = self.room();
        for Stratum { cutoff, items, .. } in self.strata.values_mut().filter(|it| it.items.len() > room) {
            let (lower, (next, _), _) = items.select_nth_unstable_by_key(room, |(rank, _)| *rank);
            // The items of one rank stay or go together, and those of the lowest stay.
            let lowest = lower.iter().map(|(rank, _)| *rank).fold(*next, i64::min);
            *cutoff = (*next).max(lowest + 1);
            items.retain(|(rank, _)| rank < cutoff);
        }
        self.kept = self.strata.values().map(|stratum| stratum.items.len()).sum();
        self.left = self.kept;
    }

    pub fn finish(mut self) -> impl Iterator<Item = Sampled<T>> {
        self.thin();
        self.strata.into_values().flat_map(|Stratum { offered, cutoff, items }| {
            let weight = offered as f64 / items.len() as f64;
            let share = cutoff as f64 / i64::MAX as f64;
            items.into_iter().map(move |(_, item)| Sampled { item, weight, share })
        })
    }
}
