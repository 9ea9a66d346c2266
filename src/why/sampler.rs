//! A bounded sample that keeps small strata whole, and the lowest ranks of the large ones.

use std::collections::BTreeMap;

/// No stratum is cut below this.
const FEWEST: usize = 8;

pub(super) struct Sampler<K, T> {
    strata: BTreeMap<K, Stratum<T>>,
    kept: usize,
    limit: usize,
}

struct Stratum<T> {
    offered: u64,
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
        Self { strata: BTreeMap::new(), kept: 0, limit }
    }

    pub fn offer(&mut self, key: K, rank: i64, make: impl FnOnce() -> T) {
        let empty = || Stratum { offered: 0, cutoff: i64::MAX, items: Vec::new() };
        let stratum = self.strata.entry(key).or_insert_with(empty);
        stratum.offered += 1;
        if rank < stratum.cutoff {
            stratum.items.push((rank, make()));
            self.kept += 1;
            if self.kept > 2 * self.limit {
                self.thin();
            }
        }
    }

    fn thin(&mut self) {
        let mut strata: Vec<_> = self.strata.values_mut().collect();
        strata.sort_by_key(|stratum| stratum.items.len());
        let count = strata.len();
        self.kept = 0;
        for (index, stratum) in strata.into_iter().enumerate() {
            let room = (self.limit.saturating_sub(self.kept) / (count - index)).max(FEWEST);
            if stratum.items.len() > room {
                stratum.cutoff = stratum.items.select_nth_unstable_by_key(room, |(rank, _)| *rank).1.0;
                stratum.items.truncate(room);
            }
            self.kept += stratum.items.len();
        }
        self.limit = self.limit.max(self.kept);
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
