//! The losses that are noted for the logs that are read, and that no writer has moved into them yet.

use std::collections::BTreeMap;

use crate::readiness::history::Lost;
use crate::store::loss_notes::Note;
use crate::store::senders::{KnownSenders, NotedSender};

#[derive(Default)]
pub(super) struct Pending {
    /// By their log's identity and their own, since copies of a log may each have come with the same note.
    notes: BTreeMap<(String, String), Note>,
    senders: Vec<NotedSender>,
}

/// One log's notes, and what those of its clients said when they were found.
#[derive(Default)]
pub(super) struct Noted {
    notes: Vec<Note>,
    senders: Vec<NotedSender>,
}

impl Extend<Note> for Noted {
    fn extend<Notes: IntoIterator<Item = Note>>(&mut self, notes: Notes) {
        for note in notes {
            if note.is_a_clients() { self.senders.push(note.sender()) } else { self.notes.push(note) }
        }
    }
}

impl Noted {
    pub fn is_empty(&self) -> bool {
        self.notes.is_empty() && self.senders.is_empty()
    }
}

impl Pending {
    pub fn add(&mut self, log: &str, noted: Noted) {
        for note in noted.notes {
            let key = (log.to_owned(), note.identity());
            if self.notes.get(&key).is_none_or(|known| known.count < note.count) {
                self.notes.insert(key, note);
            }
        }
        self.senders.extend(noted.senders);
    }

    /// `senders` has what the logs themselves know of the clients.
    pub fn losses(&self, mut senders: KnownSenders) -> Vec<Lost> {
        let mut allowances = BTreeMap::<&str, u64>::new();
        for noted in &self.senders {
            senders.add_noted(noted);
            let allowance = allowances.entry(&noted.sender.id).or_default();
            *allowance = noted.unnoted.max(*allowance);
        }
        let of_clients = senders.0.iter().map(|(id, sender)| Lost {
            kind: sender.kind,
            count: sender.lost(),
            estimated: allowances.get(id.as_str()).map_or(0, |allowance| sender.lost().min(*allowance)),
            last_seen: sender.seen,
        });
        let noted = self.notes.values().map(|note| Lost {
            kind: note.kind,
            count: note.count,
            estimated: 0,
            last_seen: note.written.into(),
        });
        noted.chain(of_clients).filter(|lost| lost.count > 0).collect()
    }
}
