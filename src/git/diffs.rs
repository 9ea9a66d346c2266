//! The paths at which commits and the index differ.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use bstr::BString;
use git2::{ObjectType, Oid};

use super::checkout::{Checkout, OpenRepo, plain};
use super::program;
use crate::model::text::quoted;

const EVERY_PATH: [&str; 3] = ["-z", "--no-renames", "--ignore-submodules=none"];

impl Checkout {
    /// The paths that differ between two commits. `None` stands for the empty tree.
    pub fn between(&self, from: Option<&str>, to: Option<&str>) -> Result<Vec<BString>> {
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

    /// The paths that differ between `head` and its merge base with the revision `base`.
    pub fn since_merge_base(&self, head: Option<&str>, base: &str) -> Result<Vec<BString>> {
        let OpenRepo(repository) = self.open()?;
        let tip = repository.revparse_single(base).and_then(|found| found.peel_to_commit());
        let tip =
            tip.map_err(|_| anyhow!("the base {} is no commit; fetch it, or name another", quoted(base)))?;
        let head = head.context("HEAD has no commit to compare with the base")?;
        let fork = program::merge_base(self.git(), &[tip.id(), self.id(head)?])?.with_context(|| {
            format!("HEAD and {} have no merge base; in a shallow clone, fetch more history", quoted(base))
        })?;
        self.between(Some(&fork), Some(head))
    }

    /// The paths at which the index differs from a commit, and whether the commit has each.
    pub fn staged(&self, head: Option<&str>) -> Result<BTreeMap<BString, bool>> {
        let head = self.or_empty(head)?;
        let arguments = [&["diff-index", "--cached", "--raw"][..], &EVERY_PATH, &[&head, "--"]].concat();
        let printed = self.ask_index(&arguments, b"", &[0])?;
        let fields: Vec<_> = program::fields(&printed).collect();
        let changes = fields.as_chunks().0.iter();
        Ok(changes.map(|[modes, path]| ((*path).into(), !modes.starts_with(b":000000"))).collect())
    }

    fn or_empty(&self, commit: Option<&str>) -> Result<String> {
        let empty = || Oid::hash_object_ext(ObjectType::Tree, b"", self.format()).map_err(plain);
        Ok(commit.map_or_else(empty, |hex| self.id(hex))?.to_string())
    }
}
