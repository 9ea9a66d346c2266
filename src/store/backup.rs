//! A copy of a log that is in use, as one file.
//!
//! Only beside the original can a running client be told from a dead one. So each note is settled there, and the copy
//! gets it in `copied_notes`. Nothing else is written to the copy, which would make it a log of its own.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::loss_notes::{self, Note, folder_of};
use super::open::connect;
use super::read::{LogFile, Logs};
use super::senders::settled_of;
use super::{LOCK_TIMEOUT, Log, explain};
use crate::model::time::Time;
use crate::policy::Policy;

/// Longer than a stream waits for a locked log. A writer that holds the notes for longer has stopped.
const WAIT_FOR_NOTES: Duration = Duration::from_secs(3);

impl Log {
    /// The file has no name.
    pub(crate) fn back_up(path: &Path, policy: &Policy) -> Result<File> {
        let _held = hold_notes(path);
        let notes = loss_notes::read(path)?;
        let notes: Vec<_> =
            notes.into_iter().map(|note| (note.is_a_clients().then(|| note.sender()), note)).collect();
        let log = Self::open_to_read(path, policy)?;

        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let copy_path = folder.path().join("copy.db");
        let name = copy_path.to_str().context("TMPDIR is not UTF-8")?;
        let copied = log.connection.execute("VACUUM INTO ?", [name]);
        copied.map_err(|error| explain(path, &error)).context("cannot copy the log to TMPDIR")?;

        let copy = connect(&copy_path, LOCK_TIMEOUT)?;
        copy.execute_batch("PRAGMA synchronous = OFF; BEGIN")?;
        for (noted, note) in notes {
            let name = match noted {
                None => note.file_name().to_owned(),
                Some(noted) => {
                    let settled = settled_of(&copy, &noted.sender.id)?;
                    let sender = noted.given(settled);
                    if sender.made <= settled.max(sender.settled) {
                        continue;
                    }
                    Note::closed_name(sender.kind, sender.made, &sender.id, sender.seen.utc().into())
                }
            };
            copy.execute(
                "INSERT OR IGNORE INTO copied_notes VALUES (?, ?)",
                (name, Time::from(note.written)),
            )?;
        }
        copy.execute_batch("COMMIT")?;
        Ok(File::open(&copy_path)?)
    }

    /// Whether `backup` holds nothing that `log` lacks, and no writer has ever opened it.
    pub(crate) fn is_backup_of(backup: &Path, log: &Path, policy: &Policy) -> bool {
        let has_no_wal = || {
            let mode = |row: &rusqlite::Row<'_>| row.get::<_, String>(0);
            Some(
                connect(backup, LOCK_TIMEOUT).ok()?.query_row("PRAGMA journal_mode", [], mode).ok()? != "wal",
            )
        };
        let both = [log, backup].map(|path| LogFile { path: path.to_owned(), folder: None });
        backup.is_file()
            && has_no_wal() == Some(true)
            && Logs::open(both.into(), policy).is_ok_and(|logs| logs.paths().eq([log]))
    }
}

/// Keeps writers from moving the notes into the log, where they would be found a second time.
fn hold_notes(log: &Path) -> Option<File> {
    let folder = File::open(folder_of(log)).ok()?;
    let deadline = Instant::now() + WAIT_FOR_NOTES;
    while folder.try_lock_shared().is_err() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    Some(folder)
}
