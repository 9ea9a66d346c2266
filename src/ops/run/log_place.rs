//! Where a run is logged, even if its command deletes the log.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::diagnostics::Diagnostics;
use crate::disk::open::{is_there, private_folder};
use crate::disk::path::{folder_of, resolved};
use crate::disk::sqlite::has_side_files;
use crate::ops::context::Context;
use crate::policy::Policy;
use crate::store::Log;
use crate::store::held::HeldLog;
use crate::worktree::RESCUE;

pub(super) struct LogPlace {
    /// As it was given.
    pub path: PathBuf,
    /// Absolute and without symlinks, since the command may replace those or the working folder.
    pub real: PathBuf,
    /// The worktree that the log lies directly in, or else the parent of its folder. If the command removes that,
    /// logging must not bring it back.
    home: Option<PathBuf>,
    held: Option<HeldLog>,
}

impl LogPlace {
    pub fn find(context: &Context, policy: Option<&Policy>) -> Result<Self> {
        let path = context.first_log_path()?;
        ensure!(context.has_place_for_log(), "there is no repository to keep the log in; name one with --db");
        let real = resolved(&path);
        let folder = folder_of(&real);
        let home = if is_there(&folder.join(".git")) { Some(folder) } else { folder.parent() };
        let home = home.filter(|home| home.is_dir()).map(Path::to_owned);
        Ok(Self { home, held: HeldLog::hold(&real, policy.cloned().unwrap_or_default()), path, real })
    }

    fn has_home(&self) -> bool {
        self.home.as_ref().is_none_or(|home| home.is_dir())
    }

    /// Gives where it is now.
    pub fn save_if_deleted(&self, diagnostics: &Diagnostics) -> Option<PathBuf> {
        let saved =
            self.save(self.held.as_ref().filter(|held| held.is_deleted_from(&self.real))?, diagnostics);
        let deleted = format!("the log {} was deleted during the run", self.path.display());
        match &saved {
            Ok(saved) if *saved == self.real => diagnostics.warn(format_args!("{deleted}, and is back")),
            Ok(saved) => diagnostics.warn(format_args!(
                "{deleted}; other commands reach its copy only with --db {}",
                saved.display()
            )),
            Err(error) => diagnostics.error(format_args!("{deleted}, and could not be saved: {error:#}")),
        }
        saved.ok()
    }

    /// In its old place, or with the rescued files if another log has taken that, or else in `TMPDIR`.
    fn save(&self, held: &HeldLog, diagnostics: &Diagnostics) -> Result<PathBuf> {
        let has_home = self.has_home();
        let is_free = has_home && !is_there(&self.real) && !has_side_files(&self.real);
        let mut folder = if has_home { folder_of(&self.real).to_owned() } else { std::env::temp_dir() };
        std::fs::create_dir_all(&folder)?;
        if has_home && !is_free {
            folder.push(RESCUE);
            private_folder(&folder)?;
        }
        let copy = held.copy_into(&folder)?;
        if let Err(error) = held.add_notes_to(copy.path()) {
            diagnostics.error(format_args!("the notes of the log's losses could not be saved: {error:#}"));
        }
        let not_placed =
            if is_free { copy.persist_noclobber(&self.real).err().map(|it| it.file) } else { Some(copy) };
        match not_placed {
            // If another run or the user brought it back, a second copy would escape a later purge.
            Some(copy) if !Log::has_all_of(&self.real, copy.path()) => Ok(copy.keep()?.1),
            _ => Ok(self.real.clone()),
        }
    }

    /// `saved` is what [`Self::save_if_deleted`] gave.
    pub fn to_write(&self, saved: Option<PathBuf>) -> Result<PathBuf> {
        let path = if self.has_home() { Some(self.real.clone()) } else { saved };
        path.with_context(|| format!("the command removed the folder of {}", self.path.display()))
    }
}
