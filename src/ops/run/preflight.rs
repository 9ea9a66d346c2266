//! Reading a manifest, and checking it before anything runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use crate::de::read::Required;
use crate::disk::path::resolved;
use crate::git::discover::worktree_root;
use crate::input::files::{cannot_read, read_text, text};
use crate::input::json;
use crate::model::scope::Scope;
use crate::task::entries::{ManifestFiles, survey};
use crate::task::manifest::Manifest;
use crate::task::signature::{TRUSTED_KEYS, verify};

/// A manifest, as far as it could be read, and the verdict on it.
#[derive(Default)]
pub(crate) struct Checked {
    /// Its real path.
    pub file: PathBuf,
    pub bytes: Vec<u8>,
    /// `None` if it could not be parsed.
    pub manifest: Option<Manifest>,
    pub scope: Scope,
    /// Each starts with the name of its file. Any fault means that the manifest is refused.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    pub signed: bool,
    pub sums: BTreeMap<String, String>,
}

/// An error means that it could not be checked at all.
pub(crate) fn manifest(file: &Path, repo: &Path) -> Result<Checked> {
    // Read once, so that the bytes that are verified are the bytes that are obeyed.
    // The bound is above what `text` accepts, even in UTF-16.
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(4 << 20).read_to_end(&mut bytes))
        .with_context(|| cannot_read(file))?;
    check(file, bytes, repo)
}

/// As [`manifest`], if `file` held these bytes.
pub(super) fn check(file: &Path, bytes: Vec<u8>, repo: &Path) -> Result<Checked> {
    let name = file.display();
    let parsed = text(bytes.as_slice())
        .map_err(|error| format!("{name}: {error}"))
        .and_then(|text| parse(&text).map_err(|(line, why)| format!("{name}:{line}: {why}")));
    let manifest: Manifest = match parsed {
        Ok(manifest) => manifest,
        Err(fault) => {
            return Ok(Checked {
                faults: vec![fault],
                scope: Scope { writes: Some(Vec::new()), ..Scope::default() },
                ..Checked::default()
            });
        }
    };
    let found = match manifest.faults() {
        // An exported tree can be checked too.
        faults if faults.is_empty() => {
            survey(&manifest, &worktree_root(repo).or_else(|error| repo.canonicalize().or(Err(error)))?)
        }
        faults => ManifestFiles { faults, ..ManifestFiles::default() },
    };
    let mut faults: Vec<_> = found.faults.iter().map(|why| format!("{name}: {why}")).collect();
    let warnings = found.unmatched.iter().map(|input| format!("{name}: {input} matches no file")).collect();
    let signed = is_signed(file, &bytes, manifest.is_administrative()).unwrap_or_else(|error| {
        faults.push(format!("{error:#}"));
        false
    });
    Ok(Checked {
        file: resolved(file),
        bytes,
        scope: manifest.scope(found.workflows.as_deref()),
        manifest: Some(manifest),
        faults,
        warnings,
        signed,
        sums: found.sums,
    })
}

/// The syntax is checked separately, because the usual reader's error messages are about streams of records.
pub(crate) fn parse(text: &str) -> Result<Manifest, (usize, String)> {
    let (line, why) = match serde_json::from_str(text) {
        Ok(serde_json::Value::Object(_)) => {
            return json::parse(text.as_bytes()).map(|Required(manifest)| manifest);
        }
        Ok(_) => (1, "not an object".to_owned()),
        Err(error) => (error.line(), format!("not valid JSON: {error}")),
    };
    Err((line, format!("{why}; a manifest is one JSON object, with no comments or trailing commas")))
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
