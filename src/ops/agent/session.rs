//! A conversation in one worktree: its snapshot, and the scope that was frozen with it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::{Hook, Site, Terms};
use crate::disk::draft::Draft;
use crate::disk::open::read;
use crate::disk::path::{as_bytes, folder_of};
use crate::input::files::cannot_read;
use crate::model::text::hash;
use crate::ops::audit::{Baseline, snapshot_folder};
use crate::ops::context::Context;

const ENDING: &str = "session";

/// It is a small file beside the snapshot, since judging one write must not cost the reading of that.
#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub terms: Terms,
    /// The snapshot was taken after the agent may have written, so no audit can show that all was well.
    pub is_late: bool,
    /// The name of the snapshot's file.
    snapshot: String,
    #[serde(skip)]
    folder: PathBuf,
}

impl Session {
    /// Where it is kept, whether or not it has begun.
    pub fn place(id: &str, options: u64, root: &Path, context: &Context) -> Result<PathBuf> {
        let name = hash(&[id.as_bytes(), b"\0", as_bytes(root)].concat()) ^ options;
        Ok(snapshot_folder(&context.log_path()?, None).join(format!("{name:016x}.{ENDING}")))
    }

    /// `None` if it has not begun, or its snapshot was pruned.
    pub fn read(place: &Path) -> Result<Option<Self>> {
        if !place.exists() {
            return Ok(None);
        }
        let parse = || anyhow::Ok(serde_json::from_slice::<Self>(&read(as_bytes(place))?)?);
        let session =
            Self { folder: folder_of(place).into(), ..parse().with_context(|| cannot_read(place))? };
        Ok(session.snapshot().exists().then_some(session))
    }

    /// Ignored files are copied only under `--enforce`: they may be secrets, and a shadow never leads to a rollback.
    pub fn begin(hook: &Hook<'_>, site: &Site, terms: Terms, is_late: bool) -> Result<()> {
        let place = &site.session_file;
        let snapshot = Baseline::save(site.root(), &terms.scope, &site.context, None, hook.enforce)?;
        let snapshot = snapshot.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let session = Self { terms, is_late, snapshot, folder: folder_of(place).into() };
        Draft::new(&session.folder, 0o600, &serde_json::to_vec(&session)?)
            .and_then(|draft| draft.replace(place))
            .with_context(|| format!("cannot write {}", place.display()))?;

        for other in session.folder.read_dir()?.flatten().map(|entry| entry.path()) {
            if other.extension().is_some_and(|ending| ending == ENDING)
                && matches!(Self::read(&other), Ok(None))
            {
                let _ = fs::remove_file(other);
            }
        }
        Ok(())
    }

    pub fn snapshot(&self) -> PathBuf {
        self.folder.join(&self.snapshot)
    }
}
