//! Whether a table has room for one more row, or pruning is sure to take that again.
//!
//! A fleet that is past `max_rows` would otherwise write, move and delete most of its rows at every tick.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};

use crate::model::time::Time;

/// Of `max_rows`, each class is sure of one in so many.
const ROWS_PER_EXAMPLE: u64 = 1000;

/// Where a new binding or divergence goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tier {
    Live = 0,
    Pruned = 1,
}

/// What a series of writes has put into a table, and into that of its pruned rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    pub max_rows: u64,
    /// For each tier, the latest time of a row that was written, and how many have it.
    latest: [(Option<Time>, u64); 2],
    /// Otherwise they are history, in which a binding may come again.
    pub are_all_of_one_time: bool,
}

#[derive(Default)]
pub(super) struct BindingRoom {
    pub room: Room,
    /// The keys of those that went into neither table, and the one time at which they were all observed.
    pub forgotten: HashSet<i64>,
    pub forgotten_at: Option<Time>,
}

#[derive(Default)]
pub(super) struct DivergenceRoom {
    pub room: Room,
    live_by_class: HashMap<i64, u64>,
    /// The hashes of those that went into neither table.
    folded: HashSet<u64>,
}

#[derive(Default)]
pub(super) struct Rooms {
    pub bindings: BindingRoom,
    pub divergences: DivergenceRoom,
}

impl Rooms {
    pub fn each(&mut self) -> [&mut Room; 2] {
        [&mut self.bindings.room, &mut self.divergences.room]
    }
}

impl DivergenceRoom {
    pub fn fill(&mut self, tier: Tier, last_seen: Time, class: i64) {
        self.room.fill(tier, last_seen);
        if tier == Tier::Live {
            *self.live_by_class.entry(class).or_default() += 1;
        }
    }

    /// Notes that this binding, surface and pair of answers was folded.
    pub fn fold(&mut self, identity: [&str; 4]) {
        self.folded.insert(self.folded.hasher().hash_one(identity));
    }

    pub fn has_folded(&self, identity: [&str; 4]) -> bool {
        self.folded.contains(&self.folded.hasher().hash_one(identity))
    }

    /// However late in a fleet a class comes, some of its rows are live. Only those have the facts that explain it.
    pub fn tier_for(&self, last_seen: Time, class: i64) -> Option<Tier> {
        let tier = self.room.tier_for(last_seen);
        let lacks_examples = || {
            self.live_by_class.get(&class).is_none_or(|rows| *rows < self.room.max_rows / ROWS_PER_EXAMPLE)
        };
        if tier != Some(Tier::Live) && lacks_examples() { Some(Tier::Live) } else { tier }
    }
}

impl Room {
    /// For after another program has written, which may have removed rows.
    pub fn empty(&mut self) {
        self.latest = self.latest.map(|(at, _)| (at, 0));
    }

    /// For a row that is new, or whose time has moved.
    pub fn fill(&mut self, tier: Tier, last_seen: Time) {
        let (at, rows) = &mut self.latest[tier as usize];
        if Some(last_seen) > *at {
            (*at, *rows) = (Some(last_seen), 0);
        }
        *rows += u64::from(Some(last_seen) == *at);
    }

    /// `None` if the row would not stay among the pruned ones either.
    pub fn tier_for(&self, last_seen: Time) -> Option<Tier> {
        let has_room = |tier: Tier| {
            let (at, rows) = self.latest[tier as usize];
            rows < self.max_rows || Some(last_seen) > at
        };
        if has_room(Tier::Live) {
            Some(Tier::Live)
        } else {
            (has_room(Tier::Pruned) || !self.are_all_of_one_time).then_some(Tier::Pruned)
        }
    }

    /// Whether there may now be too many pruned rows.
    pub fn has_overflowed(&self) -> bool {
        self.latest[Tier::Pruned as usize].0.is_some()
    }
}
