//! Who owned each file. Neighbours mostly have one owner, so a snapshot's file stores runs of them.

use super::Snapshot;
use crate::disk::stamp::{Owner, Stamp};

/// Each is an owner, and how many stamps in a row have it.
pub(super) type OwnerRuns = Vec<(Option<Owner>, usize)>;

impl Snapshot {
    pub(super) fn owner_runs(&mut self) -> OwnerRuns {
        let mut runs = OwnerRuns::new();
        for stamp in self.stamps() {
            match runs.last_mut() {
                Some((owner, length)) if *owner == stamp.owner => *length += 1,
                _ => runs.push((stamp.owner, 1)),
            }
        }
        runs
    }

    pub(super) fn set_owners(&mut self, runs: OwnerRuns) {
        let mut stamps = self.stamps();
        for (owner, length) in runs {
            for stamp in stamps.by_ref().take(length) {
                stamp.owner = owner;
            }
        }
    }

    fn stamps(&mut self) -> impl Iterator<Item = &mut Stamp> {
        let in_tree = self.table.0.iter_mut().flat_map(|folder| {
            folder.files.iter_mut().map(|file| &mut file.stamp).chain([&mut folder.stamp])
        });
        let in_git = self.header.metadata.iter_mut().flat_map(|metadata| metadata.files.values_mut());
        in_tree.chain(in_git.map(|file| &mut file.stamp))
    }
}
