//! The verdict on writes that have yet to happen.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::assessment::boundary::{Boundary, Cause, judge};
use crate::disk::open::is_there;
use crate::disk::path::{as_bytes, as_path, escape_path, from_home, reached, without_dots};
use crate::git::checkout::Checkout;
use crate::git::index::Index;
use crate::input::agent_event::Write;
use crate::model::scope::{Change, ChangeKind, Scope};

/// `cwd` is where relative paths start, and `outside` what may be written beyond the worktree.
pub(super) fn judge_writes(
    writes: &[Write],
    cwd: &Path,
    checkout: &Checkout,
    scope: &Scope,
    outside: &[PathBuf],
) -> Result<Boundary> {
    let root = as_path(&checkout.root);
    let outside: Vec<_> =
        outside.iter().map(|path| reached(&root.join(from_home(path)), true)).collect::<Result<_>>()?;
    let is_gits = |place: &Path| place.starts_with(as_path(&checkout.common_dir));
    let mut changes = Vec::new();
    let mut paths = Vec::new();
    for write in writes {
        let given = cwd.join(from_home(Path::new(&write.path)));
        // A tool may drop each `..` with the name before it, or leave it to the kernel, which follows a link first.
        for reading in [without_dots(&given), given] {
            let place = reached(&reading, !write.removes)?;
            let inside = place.strip_prefix(root).ok().filter(|inside| *inside != Path::new(""));
            if inside.is_none()
                && !is_gits(&place)
                && outside.iter().any(|allowed| place.starts_with(allowed))
            {
                continue;
            }
            let path = as_bytes(inside.unwrap_or(&place)).to_owned();
            let change = Some(ChangeKind::between(write.removes || is_there(&place), !write.removes));
            changes.push(Change { path: escape_path(&path).into(), change, ..Change::default() });
            paths.push(path);
        }
    }

    // Asking git takes longer than all the rest, so it is asked only where its answer could excuse a breach.
    let boundary = judge(scope, &changes);
    let may_be_excused =
        |cause| cause == Cause::OutputNotIgnored || (cause == Cause::OutsideScope && scope.new_ignored);
    if !boundary.breaches.iter().any(|breach| may_be_excused(breach.cause)) {
        return Ok(boundary);
    }
    let inside = paths.iter().map(Vec::as_slice).filter(|path| !path.starts_with(b"/")).collect();
    let wanted: BTreeSet<_> = paths.iter().map(Vec::as_slice).collect();
    let (ignored, index) = std::thread::scope(|threads| {
        let asking = threads.spawn(|| checkout.ignored(inside));
        let index = Index::read_part(checkout, Some(&wanted))?;
        anyhow::Ok((asking.join().map_err(|_| anyhow!("asking git crashed"))??, index))
    })?;
    let entries = index.entries();
    for (change, path) in changes.iter_mut().zip(&paths) {
        change.ignored = ignored.contains(path.as_slice());
        change.tracked = entries.position(path).is_some();
    }
    Ok(judge(scope, &changes))
}
