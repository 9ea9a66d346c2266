//! Choosing what to roll back, and saying what came of it.

use foldhash::HashSet;

use super::Audit;
use crate::diagnostics::Diagnostics;
use crate::worktree::RolledBack;

/// Rescue folders are the user's to delete. Past this many, they are reminded.
const MANY_RESCUES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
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
        let mut chosen: HashSet<_> = boundary.breaches.iter().map(|breach| breach.path.clone()).collect();
        if extent != Extent::Breaches {
            chosen.extend(boundary.touched.iter().cloned());
        }
        if extent == Extent::TreeAndOutputs {
            chosen.extend(self.changes.new_paths().filter(|path| outputs.contains(path.as_str())));
        }
        // A submodule's pointer may have been judged as its folder.
        let pointers = self.changes.pointers().filter(|path| chosen.contains(&format!("{path}/")));
        chosen.extend(pointers.collect::<Vec<_>>());

        let mut done = self.changes.roll_back(|path| chosen.contains(path));
        done.reverted.retain(|path| !outputs.contains(path.as_str()));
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
}
