//! Reading what a task declares, and checking it before anything runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use crate::input::files::{cannot_read, read_text, text};
use crate::input::json;
use crate::model::read::Required;
use crate::model::scope::Scope;
use crate::policy::Policy;
use crate::repo::discover::enclosing;
use crate::task::entries::{Survey, survey};
use crate::task::manifest::Manifest;
use crate::task::signature::{TRUSTED_KEYS, verify};
use crate::task::spec::Spec;

/// A manifest, as far as it could be read, and the verdict on it.
#[derive(Default)]
pub(crate) struct Checked {
    pub manifest: Manifest,
    /// Each starts with its file. With any, the manifest is refused.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    pub signed: bool,
    pub sums: BTreeMap<String, String>,
}

/// The canonical root of the worktree around `dir`.
pub(crate) fn root(dir: &Path) -> Result<PathBuf> {
    let root = enclosing(dir)?.and_then(|repository| repository.root).with_context(|| {
        format!("{} is not in a git repository's worktree; name one with --repo", dir.display())
    })?;
    root.canonicalize().with_context(|| cannot_read(&root))
}

/// A spec's `task_id` and its frozen scope.
pub(crate) fn spec(file: &Path, repo: &Path, policy: &Policy) -> Result<(String, Scope)> {
    let located = |(line, why)| anyhow!("{}:{line}: {why}", file.display());
    let spec = Spec::parse(&read_text(file)?).map_err(located)?;
    let (root, place) = (root(repo)?, file.canonicalize().unwrap_or_default());
    let own_path = place.strip_prefix(root).ok().map(Path::to_string_lossy);
    let scope = spec.scope(policy, own_path.as_deref()).map_err(located)?;
    Ok((spec.task_id, scope))
}

/// An error means that it could not be checked at all.
pub(crate) fn manifest(file: &Path, repo: &Path) -> Result<Checked> {
    // Read once, so that the bytes that are verified are the bytes that are obeyed.
    // The bound is above what `text` accepts, even in UTF-16.
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(4 << 20).read_to_end(&mut bytes))
        .with_context(|| cannot_read(file))?;
    let name = file.display();
    let parsed = text(bytes.as_slice())
        .map_err(|error| format!("{name}: {error}"))
        .and_then(|text| json::parse(text.as_bytes()).map_err(|(line, why)| format!("{name}:{line}: {why}")));
    let manifest: Manifest = match parsed {
        Ok(Required(manifest)) => manifest,
        Err(fault) => return Ok(Checked { faults: vec![fault], ..Checked::default() }),
    };
    let found = match manifest.faults() {
        // An exported tree can be checked too.
        faults if faults.is_empty() => {
            survey(&manifest, &root(repo).or_else(|error| repo.canonicalize().or(Err(error)))?)
        }
        faults => Survey { faults, ..Survey::default() },
    };
    let mut faults: Vec<_> = found.faults.iter().map(|why| format!("{name}: {why}")).collect();
    let warnings = found.unmatched.iter().map(|input| format!("{name}: {input} matches no file")).collect();
    let signed = is_signed(file, &bytes, manifest.is_administrative()).unwrap_or_else(|error| {
        faults.push(format!("{error:#}"));
        false
    });
    Ok(Checked { manifest, faults, warnings, signed, sums: found.sums })
}

fn is_signed(file: &Path, bytes: &[u8], needed: bool) -> Result<bool> {
    let beside = file.with_added_extension("sig");
    if beside.symlink_metadata().is_err() {
        let (name, beside) = (file.display(), beside.display());
        anyhow::ensure!(!needed, "{name}: an administrative task needs a signature; put it in {beside}");
        return Ok(false);
    }
    let keys = std::env::var(TRUSTED_KEYS).unwrap_or_default();
    verify(bytes, &read_text(&beside)?, &keys).map_err(|why| anyhow!("{}: {why}", beside.display()))?;
    Ok(true)
}

/// A task's scope, and what else it declared.
#[derive(Default)]
pub(crate) struct Declared {
    pub scope: Scope,
    pub task_id: Option<String>,
    pub manifest: Option<Checked>,
    /// It is a group's, whose members share the run.
    pub is_group: bool,
}

impl Declared {
    /// Why its manifest is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        self.manifest.as_ref().map(|checked| checked.faults.join("; and ")).filter(|why| !why.is_empty())
    }
}
