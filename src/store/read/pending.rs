//! The losses that are in no log's `losses` yet: all that the logs, their copies and their notes say of each sender.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result};

use crate::readiness::history::Lost;
use crate::store::each;
use crate::store::senders::Sender;

#[derive(Clone, Default)]
pub(super) struct Pending(BTreeMap<String, Sender>);

impl Extend<Sender> for Pending {
    fn extend<Senders: IntoIterator<Item = Sender>>(&mut self, senders: Senders) {
        for sender in senders {
            self.0.entry(sender.id.clone()).and_modify(|known| known.merge(&sender)).or_insert(sender);
        }
    }
}

impl Pending {
    pub fn losses(&self) -> Vec<Lost> {
        let lost = |sender: &Sender| Lost {
            kind: sender.kind,
            count: sender.lost(),
            estimated: sender.unnoted,
            last_seen: sender.seen,
        };
        self.0.values().map(lost).filter(|lost| lost.count > 0).collect()
    }
}

pub(super) fn senders(log: &Connection) -> Result<Vec<Sender>> {
    let mut senders = Vec::new();
    each(log, "SELECT * FROM senders", [], |row| Sender::from_row(row).map(|sender| senders.push(sender)))?;
    Ok(senders)
}
