//! Whether a table has room for one more row, or pruning is sure to take that again.
//!
//! A fleet that is past `max_rows` would otherwise write, move and delete most of its rows at every tick.

use crate::model::time::Time;

/// Where a new binding or divergence goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tier {
    Live = 0,
    Pruned = 1,
}

/// What a series of writes has put into a table, and into that of its pruned rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    max_rows: u64,
    /// For each tier, the latest time of a row that was written, and how many have it.
    latest: [(Option<Time>, u64); 2],
    /// Otherwise they are history, in which a binding may come again.
    pub are_all_of_one_time: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Rooms {
    pub bindings: Room,
    pub divergences: Room,
}

impl Rooms {
    /// For after another program has written, which may have removed rows.
    pub fn emptied(mut self) -> Self {
        for (_, rows) in self.bindings.latest.iter_mut().chain(&mut self.divergences.latest) {
            *rows = 0;
        }
        self
    }
}

impl Room {
    pub fn within(self, max_rows: u64) -> Self {
        Self { max_rows, ..self }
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
