//! A copy of a log that is in use, as one file.
//!
//! Only beside the original can a running client be told from a dead one. So the notes are read there, and the copy
//! gets what they say in `senders`. That counts as no write, which would make it a log of its own.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use super::loss_notes::Noted;
use super::open::{connect, identity};
use super::read::{LogFile, Logs};
use super::{LOCK_TIMEOUT, Log, explain};
use crate::disk::sqlite::has_wal;
use crate::policy::Policy;

impl Log {
    /// The file has no name.
    pub(crate) fn back_up(path: &Path, policy: &Policy) -> Result<File> {
        let noted = Noted::read(path)?;
        let log = Self::open_to_read(path, policy)?;

        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let copy_path = folder.path().join("copy.db");
        let name = copy_path.to_str().context("TMPDIR is not UTF-8")?;
        let copied = log.connection.execute("VACUUM INTO ?", [name]);
        copied.map_err(|error| explain(path, &error)).context("cannot copy the log to TMPDIR")?;
        Self::add_notes(&copy_path, noted)?;
        Ok(File::open(&copy_path)?)
    }

    pub(super) fn add_notes(copy: &Path, noted: Noted) -> Result<()> {
        let mut copy = connect(copy, LOCK_TIMEOUT)?;
        copy.execute_batch("PRAGMA synchronous = OFF")?;
        let copy = copy.transaction()?;
        noted.all(&identity(&copy)?).try_for_each(|sender| sender.save(&copy))?;
        Ok(copy.commit()?)
    }

    /// Whether `backup` holds nothing that `log` lacks, and no writer has ever opened it.
    pub(crate) fn is_backup_of(backup: &Path, log: &Path, policy: &Policy) -> bool {
        // Of two with the same last write, the first is read. If both are backups, either may have the later notes.
        let both = if has_wal(log) == Some(true) { [log, backup] } else { [backup, log] };
        backup != log
            && backup.is_file()
            && has_wal(backup) == Some(false)
            && is_read_alone(log, both, policy)
    }

    /// Whether `log` has every write that `copy` has.
    pub(crate) fn has_all_of(log: &Path, copy: &Path) -> bool {
        is_read_alone(log, [log, copy], &Policy::default())
    }
}

fn is_read_alone(log: &Path, both: [&Path; 2], policy: &Policy) -> bool {
    let both = both.map(|path| LogFile { path: path.to_owned(), folder: None });
    Logs::open(both.into(), policy).is_ok_and(|logs| logs.paths().eq([log]))
}
