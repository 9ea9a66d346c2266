//! The paths at which commits and the index differ.

use std::collections::BTreeMap;

use anyhow::Result;
use bstr::BString;
use git2::{ObjectType, Oid};

use super::checkout::{Checkout, plain};
use crate::git::program;

const EVERY_PATH: [&str; 3] = ["-z", "--no-renames", "--ignore-submodules=none"];

impl Checkout {
    /// The paths that differ between two commits. No commit is an empty one.
    pub(super) fn between(&self, from: Option<&str>, to: Option<&str>) -> Result<Vec<BString>> {
        if from == to {
            return Ok(Vec::new());
        }
        let mut git = self.git();
        git.args(["diff-tree", "-r", "--name-only"])
            .args(EVERY_PATH)
            .args([self.or_empty(from)?, self.or_empty(to)?])
            .arg("--");
        Ok(program::fields(&program::output(&mut git, b"")?).map(BString::from).collect())
    }

    /// The paths at which the index differs from a commit, and whether the commit has each.
    pub(super) fn staged(&self, head: Option<&str>) -> Result<BTreeMap<BString, bool>> {
        let head = self.or_empty(head)?;
        let arguments = [&["diff-index", "--cached", "--raw"][..], &EVERY_PATH, &[&head, "--"]].concat();
        let printed = self.ask_index(&arguments, b"", &[0])?;
        let fields: Vec<_> = program::fields(&printed).collect();
        Ok(fields
            .as_chunks()
            .0
            .iter()
            .map(|[modes, path]| ((*path).into(), !modes.starts_with(b":000000")))
            .collect())
    }

    fn or_empty(&self, commit: Option<&str>) -> Result<String> {
        let empty = || Oid::hash_object_ext(ObjectType::Tree, b"", self.format()).map_err(plain);
        Ok(commit.map_or_else(empty, |hex| self.id(hex))?.to_string())
    }
}
