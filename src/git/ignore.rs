//! Asking git what it ignores. libgit2 gets nested negations wrong.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::BString;
use foldhash::{HashMap, HashSet};
use rustix::fs::CWD;

use super::checkout::Checkout;
use super::program;
use crate::disk::path::{as_path, folders_above, join, split, unslashed};
use crate::disk::stamp::Stamp;

/// With more paths than this, it pays to run git once more and ask about their folders first.
const MANY: usize = 1000;
const CHECK_IGNORE: [&str; 3] = ["check-ignore", "--stdin", "-z"];

impl Checkout {
    /// Those of the paths that this repository ignores. They start at the outer repository's root.
    pub fn ignored<'a>(&self, mut paths: Vec<&'a [u8]>) -> Result<HashSet<&'a [u8]>> {
        let mut ignored = HashSet::default();
        if paths.len() > MANY {
            let folder = |path| unslashed(split(path).0);
            let folders = paths.iter().map(|path| folder(path)).filter(|it| it.len() > self.prefix.len());
            let whole = ask(self, folders.collect::<BTreeSet<_>>())?;
            ignored.extend(paths.extract_if(.., |path| whole.contains(folder(path))));
        }
        ignored.extend(ask(self, paths)?);
        Ok(ignored)
    }
}

fn ask<'a>(checkout: &Checkout, paths: impl IntoIterator<Item = &'a [u8]>) -> Result<HashSet<&'a [u8]>> {
    let mut links = HashMap::default();
    let mut is_link = |folder: &&'a [u8]| {
        *links.entry(*folder).or_insert_with(|| {
            let stamp = Stamp::of(CWD, &join(&checkout.root, unslashed(folder)));
            matches!(stamp, Ok(Some(stamp)) if stamp.kind().is_symlink())
        })
    };
    // Git refuses a path beyond a symlink, so it is asked about the link. `./` stops it reading `:!x` as a pathspec.
    let question = |path: &'a [u8]| {
        let inner = &path[checkout.prefix.len()..];
        (path, join(b"./", folders_above(inner).find(&mut is_link).map_or(inner, unslashed)))
    };
    let questions: Vec<(&[u8], BString)> = paths.into_iter().map(question).collect();
    if questions.is_empty() {
        return Ok(HashSet::default());
    }
    let input = bstr::join("\0", questions.iter().map(|(_, question)| question));
    // A sparse checkout may have a `.gitignore` only in its index. Other checkouts skip reading the index.
    let mut printed = Vec::new();
    if as_path(&checkout.git_dir).join("info/sparse-checkout").exists() {
        printed = checkout.ask_index(&CHECK_IGNORE, &input, &[0, 1])?;
    } else {
        program::stream(checkout.git().args(CHECK_IGNORE).arg("--no-index"), &input, &mut printed, &[0, 1])?;
    }
    let yes: HashSet<_> = program::fields(&printed).collect();
    Ok(questions
        .iter()
        .filter(|(_, question)| yes.contains(question.as_slice()))
        .map(|(path, _)| *path)
        .collect())
}
