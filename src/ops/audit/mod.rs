//! Snapshots and audits: a worktree's changes, judged by the scope that was frozen before them.

mod binding;
mod snapshot_dir;
mod undo;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::json;

pub(crate) use self::binding::fill;
pub(crate) use self::snapshot_dir::{Reserve, exclusions, folder as snapshot_folder, temporary_backups};
pub(crate) use self::undo::Extent;
use crate::assessment::boundary::{Boundary, judge};
use crate::diagnostics::Diagnostics;
use crate::disk::path::escape_path;
use crate::git::checkout::Checkout;
use crate::git::history::RepoHistory;
use crate::input::files::cannot_read;
use crate::model::scope::{Change, Scope};
use crate::ops::context::Context;
use crate::ops::run::spec_file::{note_edits, set_awaits_audit};
pub(crate) use crate::worktree::RolledBack;
use crate::worktree::{Backups, Changes, Exclusions, IgnoredCopies, ReadFailure, Snapshot, WorktreeStatus};

/// How many paths a warning or a divergence names.
const LISTED: usize = 50;
/// How many paths go in one line.
const NAMED: usize = 10;
/// A snapshot of more bytes gets a warning.
const LARGE: u64 = 100 << 20;

/// A snapshot and its frozen scope.
pub(crate) struct Baseline {
    snapshot: Snapshot,
    scope: Scope,
    status: WorktreeStatus,
}

impl Baseline {
    /// Takes a snapshot in memory. Only a rollback needs `backups` to have a file.
    pub fn take(repo: Checkout, scope: &Scope, exclusions: Exclusions, backups: Backups) -> Result<Self> {
        let (snapshot, status) = Snapshot::take(repo, scope, exclusions, backups)?;
        Ok(Self { snapshot, scope: scope.clone(), status })
    }

    /// Takes a snapshot into `out`, or else into a new file beside the log, and gives its path.
    pub fn save(
        repo: &Path,
        scope: &Scope,
        context: &Context,
        out: Option<&Path>,
        can_enforce: bool,
    ) -> Result<PathBuf> {
        let log = &context.log_path()?;
        let repo = Checkout::around(repo)?;
        let folder = snapshot_dir::folder(log, out);
        let draft = snapshot_dir::draft(&folder, out)?;
        let temporary = folder.join(draft.temporary_name());
        let files: Vec<_> = out.into_iter().chain([temporary.as_path()]).collect();
        let mut backups = Backups::starting(draft.file().try_clone()?)?;
        let exposed = out.filter(|out| snapshot_dir::is_exposed(&repo, out).unwrap_or(true));
        if exposed.is_some() || !can_enforce {
            backups.ignored = IgnoredCopies::None;
        }
        let baseline = Self::take(repo, scope, exclusions(Some(log), &files), backups)?;
        baseline.warn_of_not_kept(&context.diagnostics);
        if let Some(out) = exposed {
            context.diagnostics.warn(format_args!(
                "a commit could pick up {}, which holds git's configuration, but no ignored file; have git ignore it, or choose another --out",
                out.display()
            ));
        }
        let mut snapshot = baseline.snapshot;
        snapshot.finish().context("cannot write the snapshot; make room, or choose another --out")?;
        let size = draft.file().metadata()?.len();
        if size > LARGE {
            let largest = snapshot.largest_backup().map(|path| format!("; the largest file in it is {path}"));
            context.diagnostics.warn(format_args!(
                "the snapshot takes {} MiB, as it copies what git does not have{}",
                size >> 20,
                largest.unwrap_or_default()
            ));
        }
        let kept = snapshot_dir::keep(draft, &folder, out, snapshot.root())?;
        set_awaits_audit(snapshot.common_dir(), snapshot.root(), scope, can_enforce);
        Ok(kept)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let snapshot = Snapshot::open(File::open(path)?)?;
            let scope = snapshot.scope()?;
            anyhow::Ok(Self { snapshot, scope, status: WorktreeStatus::default() })
        };
        let mut baseline = read().with_context(|| cannot_read(path))?;
        baseline.exclude(exclusions(None, &[path]));
        Ok(baseline)
    }

    /// Excludes more files, which were not known when the snapshot was taken.
    pub fn exclude(&mut self, exclusions: Exclusions) {
        self.snapshot.exclude(exclusions);
    }

    pub fn root(&self) -> &Path {
        self.snapshot.root()
    }

    /// The context of its repository, unless opening that would hang.
    pub fn context(&self, outer: &Context) -> Result<Context> {
        self.snapshot.ensure_safe_to_open().map(|()| outer.within(self.snapshot.root()))
    }

    /// The paths that were edited, staged or untracked when [`Self::take`] ran. Ignored files are left out.
    pub fn dirty(&self) -> Vec<String> {
        self.status.paths.iter().map(|path| escape_path(path)).collect()
    }

    /// The ignored files that the scope may not write and that a rollback could not restore, in words.
    pub fn not_kept(&self) -> &[String] {
        &self.status.not_kept
    }

    pub fn reserve_room(&self, log: Option<&Path>) -> Option<Reserve> {
        Reserve::hold(log, self.snapshot.room_to_restore())
    }

    pub fn warn_of_not_kept(&self, diagnostics: &Diagnostics) {
        for names in self.not_kept().chunks(NAMED) {
            diagnostics.warn(format_args!(
                "ignored files that are not kept, so a rollback cannot restore them: {}",
                names.join(", ")
            ));
        }
    }

    /// Fails only if the worktree is gone. What cannot be read in it makes a pass `unknown`.
    pub fn audit(&self) -> Result<Audit<'_>> {
        let mut changes = self.changes()?;
        let listed = list(&mut changes, &self.scope, false);
        Ok(Audit { boundary: verdict(&self.scope, &listed, &changes.failures), scope: &self.scope, changes })
    }

    /// Also notes the job's edits to its spec. If that fails, the job still awaits its audit.
    fn changes(&self) -> Result<Changes<'_>> {
        let changes = self.snapshot.changes(&self.scope)?;
        let root = self.snapshot.root();
        let open = || self.snapshot.ensure_safe_to_open().and_then(|()| RepoHistory::open(root));
        let _ = note_edits(self.snapshot.common_dir(), root, &self.scope, &changes, open);
        Ok(changes)
    }

    /// See [`set_awaits_audit`].
    pub fn set_awaits_audit(&self, awaits_audit: bool) {
        set_awaits_audit(self.snapshot.common_dir(), self.snapshot.root(), &self.scope, awaits_audit);
    }
}

/// As [`Changes::list`]. A scope that covers all of a submodule covers its pointer, which is then listed as the folder.
fn list(changes: &mut Changes<'_>, scope: &Scope, ask_about_all: bool) -> Vec<Change> {
    let mut listed = changes.list(scope, ask_about_all);
    for pointer in
        changes.pointers().filter(|path| !scope.may_write(path) && scope.may_write(&format!("{path}/")))
    {
        listed.iter_mut().filter(|change| change.path == pointer).for_each(|change| change.path.push('/'));
    }
    listed
}

fn verdict(scope: &Scope, listed: &[Change], failures: &[ReadFailure]) -> Boundary {
    failures.iter().fold(judge(scope, listed), |boundary, failure| boundary.doubted(&failure.what))
}

pub(crate) struct Audit<'a> {
    pub boundary: Boundary,
    scope: &'a Scope,
    changes: Changes<'a>,
}

impl Audit<'_> {
    /// Reports what the breaches do not show: what could not be read, and which settings changed.
    pub fn warn(&self, diagnostics: &Diagnostics) {
        for failure in self.changes.failures.iter().take(LISTED) {
            diagnostics.warn(failure);
        }
        for (path, keys) in self.changes.changed_keys().filter(|(path, _)| self.is_breach(path)).take(LISTED)
        {
            diagnostics
                .note(format_args!("changed in {path}: {}", keys[..keys.len().min(LISTED)].join(", ")));
        }
    }

    fn is_breach(&self, path: &str) -> bool {
        self.boundary.breaches.binary_search_by(|breach| breach.path.as_str().cmp(path)).is_ok()
    }

    /// The breaching paths that git tracked at the snapshot, and perhaps others.
    pub fn tracked(&self) -> foldhash::HashSet<String> {
        if self.boundary.breaches.is_empty() { Default::default() } else { self.changes.tracked_paths() }
    }

    /// Every change, with whether git ignores and tracks it.
    pub fn describe(&self, scope: &Scope) -> Result<Vec<Change>> {
        let (changes, failure) = self.changes.try_list(scope, true);
        failure.map_or(Ok(changes), |failure| Err(failure.into()))
    }

    pub fn changes(&self) -> &Changes<'_> {
        &self.changes
    }

    /// Whether every change was seen.
    pub fn is_whole(&self) -> bool {
        self.changes.failures.is_empty()
    }

    /// What is kept with a divergence.
    pub fn evidence(&self) -> serde_json::Value {
        evidence(self.scope, &self.boundary)
    }
}

pub(crate) fn evidence(scope: &Scope, boundary: &Boundary) -> serde_json::Value {
    let Boundary { breaches, touched, build_outputs, .. } = boundary;
    let listed = breaches.iter().take(LISTED).map(|it| json!({"path": it.path, "cause": it.cause}));
    json!({
        "scope": scope,
        "breaches": listed.collect::<Vec<_>>(),
        "touched": touched[..touched.len().min(LISTED)],
        "counts": {"breaches": breaches.len(), "touched": touched.len(), "build_outputs": build_outputs.len()},
    })
}
