//! Running `git` in a checkout.

use std::process::Command;

use anyhow::Result;

use super::checkout::Checkout;
use super::path::{as_path, join, unslashed};
use crate::git::program;

impl Checkout {
    pub(super) fn git(&self) -> Command {
        let mut git = program::command(as_path(&self.root));
        // Git adds its own slash to the paths in its messages.
        git.env("GIT_DIR", as_path(unslashed(&self.git_dir))).env("GIT_WORK_TREE", as_path(&self.root));
        git.env("GIT_FLUSH", "0");
        git
    }

    /// The output of a command that reads the index. To expand a sparse one git writes trees, which go to a scratch folder.
    pub(super) fn ask_index(&self, arguments: &[&str], input: &[u8], expected: &[i32]) -> Result<Vec<u8>> {
        let mut git = self.git();
        let scratch = tempfile::tempdir().ok();
        if let Some(scratch) = &scratch {
            std::fs::create_dir(scratch.path().join("info"))?;
            std::fs::write(scratch.path().join("info/alternates"), join(&self.common_dir, b"objects"))?;
            git.env("GIT_OBJECT_DIRECTORY", scratch.path());
        }
        let mut printed = Vec::new();
        program::stream(git.args(arguments), input, &mut printed, expected).map(|()| printed)
    }
}
