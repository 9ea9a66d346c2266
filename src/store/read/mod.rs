//! Reading one log, or several as one. Nothing here changes a log.

mod bindings;
mod cases;
mod divergences;
mod folded;
mod gathered;
mod history;
mod open;
mod pending;
mod related;
mod source;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashMap;
use rusqlite::Connection;

pub(crate) use self::bindings::StoredBinding;
pub(crate) use self::divergences::{Details, Filter};
use self::pending::Pending;
pub(crate) use self::related::Related;
use self::source::{Opener, Source};
use super::loss_notes::Noted;
use super::{classes, each};
use crate::model::time::Time;
use crate::policy::Policy;
use crate::policy::answer::Answer;
use crate::readiness::divergence::Classes;
use crate::readiness::history::Lost;

pub(crate) struct Logs {
    logs: Vec<Source>,
    /// Logs in a folder that could not be opened, with why.
    pub unreadable: Vec<(String, String)>,
    /// From the notes, and from the copies that are not read.
    pending: Pending,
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
        let mut logs = Self { logs: Vec::new(), unreadable: Vec::new(), pending: Pending::default() };
        let mut last_writes = Vec::new();
        let mut noted_by_log = Vec::new();
        for (place, file) in files.iter().enumerate() {
            let LogFile { path, folder } = file;
            let noted = Noted::read(path)?;
            if folder.is_some() && !noted.is_empty() && !path.exists() {
                logs.pending.extend(noted.all(&path.to_string_lossy()));
                continue;
            }
            match opener.open(file, place)?.and_then(|log| Ok((log.query(last_write)?, log))) {
                Ok((last_write, log)) => {
                    noted_by_log.push(noted);
                    last_writes.push(last_write);
                    logs.logs.push(log);
                }
                Err(error) if folder.is_none() => return Err(error),
                Err(error) => logs.unreadable.push((path.display().to_string(), format!("{error:#}"))),
            }
        }
        logs.drop_copies(&last_writes, noted_by_log)?;
        Ok(logs)
    }

    /// Of those that are no copies of the others.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.logs.iter().map(|log| log.path.as_path())
    }

    /// A log whose last write is in the past of another is an earlier copy of it. Of two equal ones, the first stays.
    fn drop_copies(&mut self, last_writes: &[LastWrite], noted: Vec<Noted>) -> Result<()> {
        let mut is_copy = vec![false; self.logs.len()];
        // By identity, the place of the first log with each last write.
        let mut families = HashMap::<&str, BTreeMap<(i64, u64), usize>>::default();
        let mut senders_left = HashMap::<&str, Option<Time>>::default();
        for (place, last) in last_writes.iter().enumerate() {
            let left = senders_left.entry(&last.identity).or_default();
            *left = last.senders_left_until.max(*left);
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
        for (place, (noted, last)) in noted.into_iter().zip(last_writes).enumerate() {
            let (mut senders, losses) = noted.senders(&last.identity);
            if is_copy[place] {
                senders.extend(self.logs[place].query(pending::senders)?);
                // A later copy has counted those that have left it. Nothing says that it ever saw the other notes.
                senders.retain(|sender| Some(sender.seen) > senders_left[last.identity.as_str()]);
            }
            self.pending.extend(senders.into_iter().chain(losses));
        }
        let mut is_copy = is_copy.into_iter();
        self.logs.retain(|_| is_copy.next() == Some(false));
        Ok(())
    }

    /// The losses that are not in any log's `losses` yet.
    fn pending_losses(&self) -> Result<Vec<Lost>> {
        let mut pending = self.pending.clone();
        for log in &self.logs {
            pending.extend(log.query(pending::senders)?);
        }
        Ok(pending.losses())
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
    senders_left_until: Option<Time>,
}

fn last_write(log: &Connection) -> rusqlite::Result<LastWrite> {
    let sql = "SELECT number, token, (SELECT senders_left_until FROM log_state) FROM writes ORDER BY number DESC LIMIT 1";
    let (number, token, senders_left_until) = log.query_row(sql, [], |row| row.try_into())?;
    Ok(LastWrite { identity: super::open::identity(log)?, number, token, senders_left_until })
}
