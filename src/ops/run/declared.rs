//! A task's scope as it was declared.

use std::path::Path;

use anyhow::{Context, Result, anyhow};

use super::preflight::Checked;
use crate::disk::path::{as_bytes, folder_of, resolved};
use crate::git::history::{Oid, RepoHistory};
use crate::input::files::{cannot_read, read_text, text};
use crate::model::scope::Scope;
use crate::policy::Policy;
use crate::task::spec::Spec;

/// A task's scope, and what else it declared.
#[derive(Default)]
pub(crate) struct Declared {
    pub scope: Scope,
    pub task_id: Option<String>,
    pub manifest: Option<Checked>,
    /// The scope is a group's, whose members share the run.
    pub is_group: bool,
    pub warnings: Vec<String>,
}

impl Declared {
    /// Why its manifest is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        self.manifest.as_ref().map(|checked| checked.faults.join("; and ")).filter(|why| !why.is_empty())
    }
}

/// Reads a spec as `base` has it, else as HEAD has it, else from the disk. A task may edit its own spec, so the one on
/// the disk may be what an earlier attempt made of it.
pub(crate) fn spec(file: &Path, repo: &Path, base: Option<Oid>, policy: &Policy) -> Result<Declared> {
    let history = RepoHistory::open(repo)?;
    let root = history.root().map(resolved);
    let inside = |place: &Path| Some(place.strip_prefix(root.as_ref()?).ok()?.to_string_lossy().into_owned());
    let committed = |path: Option<&str>| {
        let mut commits = base.into_iter().chain(history.head());
        let blob = commits.find_map(|commit| history.entry(commit, path?).transpose()).transpose()?;
        blob.map(|blob| history.read(blob, |bytes| Ok(bytes.to_vec()))).transpose()
    };
    let mut own_path = inside(&resolved(folder_of(file)).join(file.file_name().unwrap_or_default()));
    let mut bytes = committed(own_path.as_deref())?;
    // A link is followed, unless it has taken the place of a committed file.
    if file.read_link().is_ok_and(|target| bytes.as_ref().is_none_or(|it| it == as_bytes(&target))) {
        own_path = inside(&resolved(file));
        bytes = committed(own_path.as_deref())?;
    }

    let name = file.display();
    let mut warnings = Vec::new();
    let spec = match bytes {
        Some(bytes) => {
            let spec = text(bytes.as_slice()).with_context(|| cannot_read(file))?;
            let parse = |text: &str| Spec::parse(text).ok().map(|spec| spec.scope(policy, None).ok());
            if read_text(file).ok().and_then(|on_disk| parse(&on_disk)) != parse(&spec) {
                warnings.push(format!("{name} gives another scope than its committed version, which rules"));
            }
            spec
        }
        None => read_text(file)?,
    };
    let located =
        |(line, why)| anyhow!("{name}:{line}: {why}{}", warnings.first().map_or("", |_| "; then commit it"));
    let spec = Spec::parse(&spec).map_err(located)?;
    let scope = spec.scope(policy, own_path.as_deref()).map_err(located)?;
    Ok(Declared { scope, task_id: spec.task_id, warnings, ..Declared::default() })
}
