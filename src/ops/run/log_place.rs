//! Where a run is logged, even if its command deletes the log.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use tempfile::Builder;

use crate::diagnostics::Diagnostics;
use crate::disk::open::is_there;
use crate::disk::path::folder_of;
use crate::disk::side_files::has_side_files;
use crate::ops::context::Context;
use crate::policy::Policy;
use crate::store::held::HeldLog;

pub(super) struct LogPlace {
    pub path: PathBuf,
    /// The parent of the log's folder. If the command removes it, logging must not bring it back.
    home: Option<PathBuf>,
    held: Option<HeldLog>,
}

impl LogPlace {
    pub fn find(context: &Context) -> Result<Self> {
        let path = context.first_log_path()?;
        ensure!(context.has_place_for_log(), "there is no repository to keep the log in; name one with --db");
        let home = path.parent().and_then(Path::parent).filter(|home| home.is_dir()).map(Into::into);
        Ok(Self { home, held: HeldLog::hold(&path), path })
    }

    fn has_home(&self) -> bool {
        self.home.as_ref().is_none_or(|home| home.is_dir())
    }

    /// Gives where it is now.
    pub fn save_if_deleted(&self, policy: Option<&Policy>, diagnostics: &Diagnostics) -> Option<PathBuf> {
        let held = self.held.as_ref().filter(|held| held.is_deleted())?;
        let is_free = self.has_home() && !is_there(&held.path) && !has_side_files(&held.path);
        let saved = save(held, is_free, &policy.cloned().unwrap_or_default());
        let deleted = format!("the log {} was deleted during the run", self.path.display());
        match &saved {
            Ok(saved) => diagnostics.warn(format_args!("{deleted}; it is saved as {}", saved.display())),
            Err(error) => diagnostics.error(format_args!("{deleted}, and could not be saved: {error:#}")),
        }
        saved.ok()
    }

    /// `saved` is what [`Self::save_if_deleted`] gave.
    pub fn to_write(&self, saved: Option<PathBuf>) -> Result<PathBuf> {
        let path = if self.has_home() { Some(self.path.clone()) } else { saved };
        path.with_context(|| format!("the command removed the folder of {}", self.path.display()))
    }
}

/// In its old place if that is free, or else in `TMPDIR`.
fn save(held: &HeldLog, is_free: bool, policy: &Policy) -> Result<PathBuf> {
    let mut backup = held.back_up(policy)?;
    let folder = if is_free { folder_of(&held.path).to_owned() } else { std::env::temp_dir() };
    std::fs::create_dir_all(&folder)?;
    let mut file = Builder::new().prefix("assess-").suffix(".db").tempfile_in(folder)?;
    io::copy(&mut backup, &mut file)?;
    file.as_file().sync_all()?;
    if is_free {
        match file.persist_noclobber(&held.path) {
            Ok(_) => return Ok(held.path.clone()),
            // Another run was faster.
            Err(refused) => file = refused.file,
        }
    }
    Ok(file.keep()?.1)
}
