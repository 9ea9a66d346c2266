//! Where a confined command may write.
//!
//! The kernel grants whole folders that exist, and cannot take a part of one back. A fence around a scope's own folders
//! would stop a merge or a checkout halfway. So the worktree is open, unless the scope may write nothing in it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::declared::Declared;
use crate::disk::path::{as_path, from_home};
use crate::git::checkout::Checkout;
use crate::process::supervise::Confinement;

/// Those that are missing are left out.
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

pub(crate) struct Fence {
    pub confinement: Confinement,
    pub terms: FenceReport,
    temporary: tempfile::TempDir,
}

/// What a run's report says of its fence.
#[derive(Serialize)]
pub(crate) struct FenceReport {
    /// Apart from the private `TMPDIR`, the streams and the [`DEVICES`].
    pub writable: Vec<String>,
    /// Whether the kernel also refuses every write in the worktree.
    pub scope_prevented: bool,
    /// The rules that the kernel does not enforce, so that only the audit finds a breach.
    pub only_found: Vec<&'static str>,
}

impl Fence {
    /// `outside` is from the command line.
    pub(super) fn new(repo: &Path, declared: &Declared, outside: &[PathBuf]) -> Result<Self> {
        let checkout = Checkout::around(repo)?;
        let root = as_path(&checkout.root);
        let start = if declared.manifest.is_some() { root } else { Path::new("") };
        let mut outside = declared.outside(outside)?;
        // No folder is made for a run that another path refuses.
        outside.sort_by_key(|path| names_folder(path));
        let mut writable = outside.iter().map(|path| allowed(path, start)).collect::<Result<Vec<_>>>()?;
        writable.extend([&checkout.common_dir, &checkout.git_dir].map(|folder| as_path(folder).to_owned()));

        let devices = DEVICES.iter().filter_map(|device| Path::new(device).canonicalize().ok());
        let always: Vec<_> = devices.chain(super::streams()).collect();
        let is_open = writable.iter().chain(&always).any(|place| root.starts_with(place));
        let scope = &declared.scope;
        let writes_nothing = scope.writable().is_some_and(|patterns| patterns.is_empty())
            && scope.build_outputs.is_empty()
            && !scope.new_ignored;
        let scope_prevented = writes_nothing && !is_open;
        writable.extend((!scope_prevented).then(|| root.to_owned()));
        writable.sort();
        writable.dedup_by(|inner, outer| inner.starts_with(outer));

        let temporary = tempfile::Builder::new()
            .prefix("assess-run-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a temporary folder; set TMPDIR")?;
        let confinement = Confinement::new(&[always, writable.clone()].concat(), temporary.path())?;
        let rules = [
            (!scope_prevented, "writes in the worktree outside the scope"),
            (!scope.denied.is_empty(), "denials"),
            (true, "git's own files"),
            (true, "permissions"),
        ];
        let terms = FenceReport {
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
        // Only root can empty a read-only folder, such as Go's module cache.
        let mut folders = vec![self.temporary.path().to_owned()];
        while let Some(folder) = folders.pop() {
            if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
                folders.extend(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            }
        }
        let _ = fs::remove_dir_all(self.temporary.path());
    }
}

/// The real place of a path that may be written. One that ends in `/` is made if it is missing.
fn allowed(path: &Path, start: &Path) -> Result<PathBuf> {
    let place = start.join(from_home(path));
    if names_folder(path) {
        fs::create_dir_all(&place).with_context(|| format!("cannot make {}", place.display()))?;
    }
    place.canonicalize().with_context(|| {
        format!("cannot allow {}, which has to exist; end it in / to have a folder made", path.display())
    })
}

fn names_folder(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}
