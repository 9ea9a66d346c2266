//! Reading one log, or several as one. Nothing here changes a log.

mod bindings;
mod cases;
mod divergences;
mod folded;
mod gathered;
mod history;
mod open;
mod related;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashMap;
use rusqlite::Connection;

pub(crate) use self::bindings::StoredBinding;
pub(crate) use self::divergences::{Details, Filter};
pub(crate) use self::related::Related;
use self::source::{Opener, Source};
use super::loss_notes::{self, Note};
use super::senders::{KnownSenders, NotedSender};
use super::{classes, each};
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::readiness::divergence::Classes;
use crate::readiness::history::Lost;

pub(crate) struct Logs {
    logs: Vec<Source>,
    /// Logs in a folder that could not be opened, with why.
    pub unreadable: Vec<(String, String)>,
    /// Losses that no writer has moved into its log yet.
    notes: Vec<Note>,
    /// What the notes of clients say.
    senders: Vec<NotedSender>,
}

pub(crate) struct LogFile {
    pub path: PathBuf,
    /// If it was only found in one. Such a log that cannot be read is noted, and is no error.
    pub folder: Option<PathBuf>,
}

/// The classes and rulings of all the logs, with the place there of each log's class ids.
pub(crate) struct Catalog {
    pub classes: Classes,
    places: Vec<HashMap<i64, usize>>,
}

impl Logs {
    pub fn open(files: Vec<LogFile>, policy: &Policy) -> Result<Self> {
        let opener = Opener::new(&files, policy)?;
        let mut logs =
            Self { logs: Vec::new(), unreadable: Vec::new(), notes: Vec::new(), senders: Vec::new() };
        let mut last_writes = Vec::new();
        let mut notes = BTreeMap::new();
        let mut senders_by_log = Vec::new();
        for (place, file) in files.iter().enumerate() {
            let LogFile { path, folder } = file;
            // Before the log, since a writer removes a note once it has stored it.
            let noted = loss_notes::all(path)
                .with_context(|| format!("cannot read {}", loss_notes::folder_of(path).display()))?;
            let is_only_notes = folder.is_some() && !noted.is_empty() && !path.exists();
            let (of_clients, noted): (Vec<_>, Vec<_>) = noted.into_iter().partition(Note::is_a_clients);
            let senders: Vec<_> = of_clients.iter().map(Note::sender).collect();
            if is_only_notes {
                logs.notes.extend(noted);
                logs.senders.extend(senders);
                continue;
            }
            match opener.open(file, place)?.and_then(|log| Ok((log.query(last_write)?, log))) {
                Ok((last_write, log)) => {
                    // Copies of a log may each have come with the same note.
                    for note in noted {
                        let name = note.path.file_name().map(ToOwned::to_owned);
                        notes.insert((last_write.identity.clone(), name), note);
                    }
                    senders_by_log.push(senders);
                    last_writes.push(last_write);
                    logs.logs.push(log);
                }
                Err(error) if folder.is_none() => return Err(error),
                Err(error) => logs.unreadable.push((path.display().to_string(), format!("{error:#}"))),
            }
        }
        logs.notes.extend(notes.into_values());
        logs.drop_copies(&last_writes, senders_by_log)?;
        Ok(logs)
    }

    /// A log whose last write is in the past of another is an earlier copy of it. Of two equal ones, the first stays.
    fn drop_copies(&mut self, last_writes: &[LastWrite], senders: Vec<Vec<NotedSender>>) -> Result<()> {
        let mut is_copy = vec![false; self.logs.len()];
        // By identity, the place of the first log with each last write.
        let mut families = HashMap::<&str, BTreeMap<(i64, u64), usize>>::default();
        for (place, last) in last_writes.iter().enumerate() {
            let family = families.entry(&last.identity).or_default();
            is_copy[place] = *family.entry((last.token, last.number)).or_insert(place) != place;
        }
        for family in families.values().filter(|family| family.len() > 1) {
            for place in family.values() {
                self.logs[*place].query(|log| {
                    each(log, "SELECT token, number FROM writes", [], |row| {
                        let (token, number) = row.try_into()?;
                        for (_, earlier) in family.range((token, 0)..=(token, number)) {
                            is_copy[*earlier] |= earlier != place;
                        }
                        Ok(())
                    })
                })?;
            }
        }
        for ((senders, last), is_copy) in senders.into_iter().zip(last_writes).zip(&is_copy) {
            // A later copy knows what became of the clients that were running then.
            let is_later = |(_, number): &(i64, u64)| *number > last.number;
            if !(*is_copy && families[last.identity.as_str()].keys().any(is_later)) {
                self.senders.extend(senders);
            }
        }
        let mut is_copy = is_copy.into_iter();
        self.logs.retain(|_| is_copy.next() == Some(false));
        Ok(())
    }

    /// The losses that are not in any log's `losses` yet.
    fn pending_losses(&self) -> Result<Vec<Lost>> {
        let mut senders = KnownSenders::default();
        for log in &self.logs {
            log.query(|log| senders.read(log))?;
        }
        for noted in &self.senders {
            senders.add_noted(noted);
        }
        let of_clients = senders.0.values().map(|sender| (sender.kind, sender.lost(), sender.seen));
        let noted = self.notes.iter().map(|note| (note.kind, note.count, note.written.into()));
        let losses = noted.chain(of_clients).map(|(kind, count, last_seen)| Lost { kind, count, last_seen });
        Ok(losses.filter(|lost| lost.count > 0).collect())
    }

    /// Runs `work` while every log stays as it is at one moment, so that no divergence slips in between two queries.
    pub fn frozen<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let begun: Vec<_> = self.logs.iter().filter(|log| log.may_change()).collect();
        let run = |log: &Source, sql| log.query(|log| log.execute_batch(sql));
        let result = begun.iter().try_for_each(|log| run(log, "BEGIN")).and_then(|()| work());
        for log in begun {
            let _ = run(log, "ROLLBACK");
        }
        result
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let mut classes = Classes::default();
        let read = |log: &Source| {
            log.query(|connection| classes::read(connection, &log.path.display().to_string(), &mut classes))
        };
        let places = self.logs.iter().map(read).collect::<Result<_>>()?;
        Ok(Catalog { classes, places })
    }

    /// The part of the assessment that the logs compare on this surface.
    pub fn answer_of(&self, surface: &str) -> Result<Option<Answer>> {
        let sql = "SELECT max(answer) FROM surfaces WHERE name = ? COLLATE NOCASE";
        let mut answers =
            self.logs.iter().map(|log| log.query(|log| log.query_row(sql, [surface], |row| row.get(0))));
        answers.find_map(Result::transpose).transpose()
    }

    /// By each log's identity. Two that went apart after a copy share one, and have the earlier of their writes.
    pub fn last_writes(&self) -> Result<BTreeMap<String, u64>> {
        let mut writes = BTreeMap::new();
        for log in &self.logs {
            let LastWrite { identity, number, .. } = log.query(last_write)?;
            writes
                .entry(identity)
                .and_modify(|known: &mut u64| *known = number.min(*known))
                .or_insert(number);
        }
        Ok(writes)
    }
}

impl Catalog {
    /// The ids that a log has for these classes.
    pub fn ids_of(&self, log: usize, wanted: impl Fn(usize) -> bool) -> Vec<i64> {
        self.places
            .get(log)
            .into_iter()
            .flatten()
            .filter(|(_, place)| wanted(**place))
            .map(|(id, _)| *id)
            .collect()
    }
}

struct LastWrite {
    identity: String,
    number: u64,
    token: i64,
}

fn last_write(log: &Connection) -> rusqlite::Result<LastWrite> {
    let (number, token) =
        log.query_row("SELECT number, token FROM writes ORDER BY number DESC LIMIT 1", [], |row| {
            row.try_into()
        })?;
    Ok(LastWrite { identity: super::open::identity(log)?, number, token })
}
