use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::Exit;
use crate::disk::draft::Draft;
use crate::disk::path::folder_of;
use crate::input::log_files::refuse_a_side_file;
use crate::ops::context::Context;
use crate::store::Log;

/// Copy the log into one file, even while it is in use
///
/// The copy includes the losses that are noted beside the log, and reads the same wherever and
/// whenever it is opened. Read together with the log or its other backups, it counts once.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess backup /srv/logs/host-a.db
  ssh host-b assess backup - > logs/host-b.db"
)]
pub(super) struct Args {
    /// A new file, an earlier backup of this log, or - for standard output
    file: PathBuf,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (log, policy) = (context.log_path()?, context.policy_or_default());
        let mut copy = Log::back_up(&log, &policy)?;
        if self.file == Path::new("-") {
            let mut out = io::stdout();
            ensure!(!out.is_terminal(), "a log is not text; name a file, or redirect the output");
            io::copy(&mut copy, &mut out)
                .and_then(|_| out.flush())
                .context("cannot write to standard output")?;
            return Ok(Exit::Yes);
        }
        let name = self.file.display();
        refuse_a_side_file(&self.file)?;
        ensure!(
            self.file.symlink_metadata().is_err() || Log::is_backup_of(&self.file, &log, &policy),
            "{name} is no earlier backup of this log, and was left untouched; name a new file"
        );
        let mut save = || {
            std::fs::create_dir_all(folder_of(&self.file))?;
            let draft = Draft::new(folder_of(&self.file), 0o600, &[])?;
            io::copy(&mut copy, &mut draft.file())?;
            draft.file().sync_all()?;
            draft.replace(&self.file)
        };
        save().with_context(|| format!("cannot write {name}"))?;
        Ok(Exit::Yes)
    }
}
