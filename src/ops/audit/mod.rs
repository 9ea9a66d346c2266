//! Snapshots and audits: a worktree's changes, judged by the scope that was frozen before them.

mod binding;
mod shelf;
mod undo;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::json;

pub(crate) use self::binding::fill;
pub(crate) use self::shelf::Ours;
pub(crate) use self::undo::{Extent, RolledBack};
use crate::assessment::boundary::{Boundary, judge};
use crate::cli::messages;
use crate::input::files::cannot_read;
use crate::model::scope::{Change, Scope};
use crate::ops::context::Context;
use crate::worktree::{Backups, Changes, Checkout, Dirt, Doubt, Snapshot, spelled};

/// How many paths a warning or a divergence names.
const LISTED: usize = 50;
/// A snapshot of more bytes gets a warning.
const LARGE: u64 = 100 << 20;

/// A snapshot and its frozen scope.
pub(crate) struct Baseline {
    snapshot: Snapshot,
    scope: Scope,
    dirt: Dirt,
}

/// What a snapshot must be good for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Nothing is copied, and no file is written.
    Audit,
    /// Uncommitted work is copied to a file without a name, which goes when the process does.
    Rollback,
}

impl Baseline {
    /// A snapshot in memory of the repository around `repo`.
    pub fn take(repo: &Path, scope: &Scope, ours: Ours<'_>, purpose: Purpose) -> Result<Self> {
        let backups = match purpose {
            Purpose::Audit => Backups::default(),
            Purpose::Rollback => Backups::new(ours.nameless_file()?),
        };
        Self::new(Checkout::around(repo)?, scope, ours, backups)
    }

    fn new(repo: Checkout, scope: &Scope, ours: Ours<'_>, backups: Backups) -> Result<Self> {
        let (snapshot, dirt) = Snapshot::take(repo, serde_json::to_string(scope)?, ours.own(), backups)?;
        Ok(Self { snapshot, scope: scope.clone(), dirt })
    }

    /// Takes a snapshot into `out`, or else into a new file beside the log, and gives its path.
    pub fn save(repo: &Path, scope: &Scope, log: &Path, out: Option<&Path>) -> Result<PathBuf> {
        let repo = Checkout::around(repo)?;
        let draft = shelf::draft(log, out)?;
        let files: Vec<_> = out.into_iter().chain([draft.path()]).collect();
        let backups = Backups::starting(draft.as_file().try_clone()?)?;
        let baseline = Self::new(repo, scope, Ours { log: Some(log), files: &files }, backups)?;
        baseline
            .snapshot
            .finish()
            .context("cannot write the snapshot; make room, or choose another --out")?;
        let size = draft.as_file().metadata()?.len();
        if size > LARGE {
            let largest =
                baseline.snapshot.largest_backup().map(|path| format!("; the largest file in it is {path}"));
            messages::warn(format_args!(
                "the snapshot takes {} MiB, as it copies all that git neither has nor ignores{}",
                size >> 20,
                largest.unwrap_or_default()
            ));
        }
        shelf::keep(draft, out, baseline.root())
    }

    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let snapshot = Snapshot::open(File::open(path)?)?;
            let scope = serde_json::from_str(snapshot.note()).context("its scope is damaged")?;
            anyhow::Ok(Self { snapshot, scope, dirt: Dirt::default() })
        };
        let mut baseline = read().with_context(|| cannot_read(path))?;
        baseline.disown(Ours { log: None, files: &[path] });
        Ok(baseline)
    }

    /// Adds files of ours that were not known when it was taken.
    pub fn disown(&mut self, ours: Ours<'_>) {
        self.snapshot.disown(ours.own());
    }

    /// The context of its repository, unless a job has left that unfit to be opened.
    pub fn context(&self, outer: &Context) -> Result<Context> {
        self.snapshot.ensure_safe_to_open().map(|()| outer.within(self.root()))
    }

    pub fn root(&self) -> &Path {
        self.snapshot.root()
    }

    /// The paths that were edited, staged or untracked when [`Self::take`] ran. Ignored files are not dirt.
    pub fn dirty(&self) -> Vec<String> {
        self.dirt.paths.iter().map(|path| spelled(path)).collect()
    }

    /// Fails only if the worktree is gone. What cannot be read in it makes a pass `unknown`.
    pub fn audit(&self) -> Result<Audit<'_>> {
        let mut changes = self.snapshot.changes()?;
        // Whether git ignores or tracks a path bears on the verdict only under a grant.
        let is_granted = |path: &str| self.scope.build_outputs.iter().any(|grant| grant.matches(path));
        let listed = list(&mut changes, &self.scope, is_granted);
        Ok(Audit { boundary: verdict(&self.scope, &listed, &changes.doubts), scope: &self.scope, changes })
    }
}

/// As [`Changes::list`]. A scope that covers all of a submodule covers its pointer, which is then listed as the folder.
fn list(changes: &mut Changes<'_>, scope: &Scope, matters: impl Fn(&str) -> bool) -> Vec<Change> {
    let mut listed = changes.list(matters);
    for pointer in
        changes.pointers().filter(|path| !scope.may_write(path) && scope.may_write(&format!("{path}/")))
    {
        listed.iter_mut().filter(|change| change.path == pointer).for_each(|change| change.path.push('/'));
    }
    listed
}

fn verdict(scope: &Scope, listed: &[Change], doubts: &[Doubt]) -> Boundary {
    doubts.iter().fold(judge(scope, listed), |boundary, doubt| boundary.doubted(&doubt.what))
}

pub(crate) struct Audit<'a> {
    pub boundary: Boundary,
    scope: &'a Scope,
    changes: Changes<'a>,
}

impl Audit<'_> {
    /// Says on standard error what a breach does not show: why there may be more changes, and which settings changed.
    pub fn warn(&self) {
        self.changes.doubts.iter().take(LISTED).for_each(messages::warn);
        for (path, keys) in self.changes.changed_keys().take(LISTED) {
            messages::note(format_args!("changed in {path}: {}", keys[..keys.len().min(LISTED)].join(", ")));
        }
    }

    /// What is kept with a divergence.
    pub fn evidence(&self) -> serde_json::Value {
        let Boundary { breaches, touched, build_outputs, .. } = &self.boundary;
        let listed = breaches.iter().take(LISTED).map(|it| json!({"path": it.path, "cause": it.cause}));
        json!({
            "scope": self.scope,
            "breaches": listed.collect::<Vec<_>>(),
            "touched": touched[..touched.len().min(LISTED)],
            "counts": {"breaches": breaches.len(), "touched": touched.len(), "build_outputs": build_outputs.len()},
        })
    }
}
