//! Where a confined command may write.
//!
//! The kernel grants whole folders that exist, and cannot take a part of one back. So the fence is the worktree, or the
//! scope's own folders if it has nothing else, and the audit still judges everything inside it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::declared::Declared;
use crate::disk::path::{as_path, from_home};
use crate::git::checkout::Checkout;
use crate::model::glob::normal;
use crate::model::scope::Scope;
use crate::process::supervise::Confinement;

/// Those that are missing are left out.
const DEVICES: [&str; 3] = ["/dev/null", "/dev/tty", "/dev/shm"];

pub(crate) struct Fence {
    pub confinement: Confinement,
    pub terms: Terms,
    temporary: tempfile::TempDir,
}

/// What a run's report says of its fence.
#[derive(Serialize)]
pub(crate) struct Terms {
    /// Apart from the private `TMPDIR`, the streams and the [`DEVICES`].
    pub writable: Vec<String>,
    /// Whether the kernel also refuses a write in the worktree that is outside the scope.
    pub scope_prevented: bool,
    /// The rules that only the audit holds the command to.
    pub only_found: Vec<&'static str>,
}

impl Fence {
    /// `outside` is from the command line.
    pub(super) fn new(repo: &Path, declared: &Declared, outside: &[PathBuf]) -> Result<Self> {
        let checkout = Checkout::around(repo)?;
        let root = as_path(&checkout.root);
        let start = if declared.manifest.is_some() { root } else { Path::new("") };
        let outside = declared.outside(outside)?;
        let mut writable = outside.iter().map(|path| allowed(path, start)).collect::<Result<Vec<_>>>()?;
        writable.extend([&checkout.common_dir, &checkout.git_dir].map(|folder| as_path(folder).to_owned()));

        let devices = DEVICES.iter().filter_map(|device| Path::new(device).canonicalize().ok());
        let always: Vec<_> = devices.chain(super::streams()).collect();
        let is_open = writable.iter().chain(&always).any(|place| root.starts_with(place));
        let folders = whole_folders(&declared.scope, root).filter(|_| !is_open);
        let scope_prevented = folders.is_some();
        writable.extend(folders.unwrap_or_else(|| vec![root.to_owned()]));
        writable.sort();
        writable.dedup_by(|inner, outer| inner.starts_with(outer));

        let temporary = tempfile::Builder::new()
            .prefix("assess-run-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a temporary folder; set TMPDIR")?;
        let confinement = Confinement::new(&[always, writable.clone()].concat(), temporary.path())?;
        let scope = &declared.scope;
        let rules = [
            (!scope_prevented, "writes in the worktree outside the scope"),
            (scope_prevented && !scope.build_outputs.is_empty(), "build outputs that git does not ignore"),
            (!scope.denied.is_empty(), "denials"),
            (true, "git's own files"),
            (true, "permissions"),
        ];
        let terms = Terms {
            writable: writable
                .iter()
                .map(|place| place.components().as_path().display().to_string())
                .collect(),
            scope_prevented,
            only_found: rules.into_iter().filter(|(holds, _)| *holds).map(|(_, rule)| rule).collect(),
        };
        Ok(Self { confinement, terms, temporary })
    }

    /// It may be in the worktree, so it goes before the audit.
    pub(super) fn remove_temporary(&self) {
        let _ = fs::remove_dir_all(self.temporary.path());
    }
}

/// The real place of a path that may be written. One that ends in `/` is made if it is missing.
fn allowed(path: &Path, start: &Path) -> Result<PathBuf> {
    let place = start.join(from_home(path));
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        fs::create_dir_all(&place).with_context(|| format!("cannot make {}", place.display()))?;
    }
    place.canonicalize().with_context(|| {
        format!("cannot allow {}, which has to exist; end it in / to have a folder made", path.display())
    })
}

/// The folders that the scope may write, if they all exist and it allows nothing else in the worktree.
fn whole_folders(scope: &Scope, root: &Path) -> Option<Vec<PathBuf>> {
    let mut patterns = scope.writable().filter(|_| !scope.new_ignored)?;
    patterns.extend(scope.build_outputs.iter().map(|grant| grant.as_str()));
    // A task may edit its spec, which is a file, so a spec never narrows the fence.
    let folder = |pattern: &str| {
        let pattern = normal(pattern.trim_start_matches('/'));
        let name = pattern.strip_suffix("/**").unwrap_or(&pattern);
        let place = root.join(name);
        // A symlink would open the place that it leads to.
        let is_real = place.is_dir() && place.canonicalize().is_ok_and(|real| real == place);
        (is_real && place != root && !name.contains(['*', '?', '{'])).then_some(place)
    };
    patterns.into_iter().map(folder).collect()
}
