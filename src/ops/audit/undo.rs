//! Choosing what to roll back, and saying what came of it.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Serialize;

use super::Audit;
use crate::diagnostics::Diagnostics;
use crate::worktree::RollbackOutcome;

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

#[derive(Default, Serialize)]
pub(crate) struct RolledBack {
    /// Build outputs are not listed.
    pub reverted: Vec<String>,
    pub not_restored: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub not_restored_because: BTreeMap<String, String>,
    /// The folder with all that was replaced or removed, if anything was.
    pub rescue: Option<String>,
}

impl Audit<'_> {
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
        chosen.extend(
            self.changes.pointers().filter(|path| chosen.contains(&format!("{path}/"))).collect::<Vec<_>>(),
        );
        let RollbackOutcome { paths, rescue, unfinished } =
            self.changes.roll_back(|path| chosen.contains(path));
        for (worktree, command) in unfinished {
            diagnostics.warn(format_args!(
                "the job left a {command} unfinished in {}, and finishing it now would drop the changes that were \
                 rolled back; run `git {command} --abort` there",
                worktree.display()
            ));
        }

        let mut done = RolledBack::default();
        for (path, failure) in paths {
            match failure {
                None if outputs.contains(path.as_str()) => {}
                None => done.reverted.push(path),
                Some(why) => drop(done.not_restored_because.insert(path, why)),
            }
        }
        done.reverted.sort_unstable();
        done.not_restored = done.not_restored_because.keys().cloned().collect();
        if let Some(home) = rescue.as_ref().and_then(|folder| folder.parent())
            && home.read_dir().is_ok_and(|folders| folders.count() > MANY_RESCUES + 1)
        {
            let home = home.display();
            diagnostics.note(format_args!(
                "{home} has over {MANY_RESCUES} rescue folders; delete those you do not need"
            ));
        }
        done.rescue = rescue.map(|folder| folder.display().to_string());
        done
    }
}
