//! Choosing what to roll back, and saying what came of it.

use foldhash::HashSet;

use super::{Audit, NAMED};
use crate::diagnostics::Diagnostics;
use crate::model::text::count;
use crate::worktree::RolledBack;

/// Rescue folders are the user's to delete. Past this many, they are reminded.
const MANY_RESCUES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// Only what the job threw away is saved.
    Nothing,
    Breaches,
    /// Every change but the build outputs.
    Tree,
    /// Also the build outputs that are new.
    TreeAndOutputs,
}

impl Audit<'_> {
    /// Build outputs are not listed as reverted.
    pub fn roll_back(&self, extent: Extent, diagnostics: &Diagnostics) -> RolledBack {
        let boundary = &self.boundary;
        let outputs: HashSet<_> = boundary.build_outputs.iter().map(String::as_str).collect();
        let mut chosen = HashSet::default();
        if extent != Extent::Nothing {
            chosen.extend(boundary.breaches.iter().map(|breach| breach.path.clone()));
        }
        if matches!(extent, Extent::Tree | Extent::TreeAndOutputs) {
            chosen.extend(boundary.touched.iter().cloned());
        }
        if extent == Extent::TreeAndOutputs {
            chosen.extend(self.changes.new_paths().filter(|path| outputs.contains(path.as_str())));
        }
        // A submodule's pointer may have been judged as its folder.
        let pointers = self.changes.pointers().filter(|path| chosen.contains(&format!("{path}/")));
        chosen.extend(pointers.collect::<Vec<_>>());

        let allowed = (extent == Extent::Breaches).then_some(&self.scope.git_config[..]);
        let mut done = self.changes.roll_back(|path| chosen.contains(path), allowed);
        done.reverted.retain(|path| !outputs.contains(path.as_str()));
        warn_of_rescues(&done, diagnostics);
        for (worktree, command) in &done.unfinished {
            diagnostics.warn(format_args!(
                "the job left a {command} unfinished in {}, and finishing it now would drop the changes that were \
                 rolled back; run `git {command} --abort` there",
                worktree.display()
            ));
        }
        if let Some(home) = &done.rescue_home
            && home.read_dir().is_ok_and(|folders| folders.count() > MANY_RESCUES + 1)
        {
            let home = home.display();
            diagnostics.note(format_args!(
                "{home} has over {MANY_RESCUES} rescue folders; delete those you do not need"
            ));
        }
        done
    }

    /// Says what the job threw away, for an audit that saves nothing.
    pub fn warn_of_losses(&self, diagnostics: &Diagnostics) {
        let mut wiped = self.changes.wiped_paths();
        wiped.retain(|path| !self.is_breach(path));
        if !wiped.is_empty() {
            diagnostics.warn(format_args!("{}; --rollback saves it in a rescue folder", wiped_work(&wiped)));
        }
        for (name, command) in self.changes.lost_tips() {
            diagnostics.warn(format_args!("the job removed {name}; `{command}` brings it back"));
        }
    }
}

fn warn_of_rescues(done: &RolledBack, diagnostics: &Diagnostics) {
    if let Some(rescue) = done.rescue.as_ref().filter(|_| !done.rescued_work.is_empty()) {
        diagnostics.warn(format_args!("{}; it is saved in {rescue}", wiped_work(&done.rescued_work)));
    }
    if let Some(why) = done.lost_work.values().next() {
        let paths: Vec<_> = done.lost_work.keys().cloned().collect();
        diagnostics.error(format_args!("{}, and it could not be saved: {why}", wiped_work(&paths)));
    }
    for dropped in &done.dropped_commits {
        let (name, restore) = (&dropped.name, &dropped.restore);
        match (&dropped.kept_as, &dropped.not_kept_because) {
            (Some(kept), _) => diagnostics.warn(format_args!(
                "the job removed {name}; it is kept as {kept}, and `{restore}` brings it back"
            )),
            (None, why) => diagnostics.error(format_args!(
                "the job removed {name}, at {}, and it could not be kept: {}",
                dropped.commit,
                why.as_deref().unwrap_or_default()
            )),
        }
    }
}

fn wiped_work(paths: &[String]) -> String {
    let (named, others) = paths.split_at(paths.len().min(NAMED));
    let more =
        if others.is_empty() { String::new() } else { format!(" and {}", count(others.len(), "other file")) };
    format!("the job wiped earlier uncommitted work in {}{more}", named.join(", "))
}
