//! Asking git what it ignores. libgit2 gets nested negations wrong.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bstr::BString;
use foldhash::{HashMap, HashSet};
use rustix::fs::CWD;

use super::checkout::{Checkout, owner};
use super::path::{as_path, folders_above, join, split, unslashed};
use super::scan::Stamp;
use super::snapshot::Repo;
use crate::git::program;

/// Above this many paths, asking about their folders first saves more than another git costs.
const MANY: usize = 1000;
const CHECK_IGNORE: [&str; 3] = ["check-ignore", "--stdin", "-z"];

/// Those of the paths that their own repository ignores, or that are in a repository which is itself ignored.
pub(super) fn ignored<'a>(repos: &[Repo], paths: &[&'a [u8]]) -> Result<HashSet<&'a [u8]>> {
    let mut by_owner = BTreeMap::<usize, Vec<&[u8]>>::new();
    for path in paths {
        by_owner.entry(owner(repos, path)).or_default().push(path);
    }
    let mut ignored = HashSet::default();
    for (at, mut paths) in by_owner {
        let checkout = &repos[at].checkout;
        if repos[at].is_untracked && !self::ignored(repos, &[unslashed(&checkout.prefix)])?.is_empty() {
            ignored.extend(paths);
            continue;
        }
        if paths.len() > MANY {
            let folder = |path| unslashed(split(path).0);
            let folders = paths.iter().map(|path| folder(path)).filter(|it| it.len() > checkout.prefix.len());
            let whole = ask(checkout, folders.collect::<BTreeSet<_>>())?;
            ignored.extend(paths.extract_if(.., |path| whole.contains(folder(path))));
        }
        ignored.extend(ask(checkout, paths)?);
    }
    Ok(ignored)
}

fn ask<'a>(checkout: &Checkout, paths: impl IntoIterator<Item = &'a [u8]>) -> Result<HashSet<&'a [u8]>> {
    let mut links = HashMap::default();
    let mut is_link = |folder: &&'a [u8]| {
        *links.entry(*folder).or_insert_with(|| {
            let stamp = Stamp::of(CWD, &join(&checkout.root, unslashed(folder)));
            matches!(stamp, Ok(Some(stamp)) if stamp.kind().is_symlink())
        })
    };
    // Git gives up on a path beyond a symlink, so the link answers for it. `./` keeps `:!x` from being magic.
    let question = |path: &'a [u8]| {
        let inner = &path[checkout.prefix.len()..];
        (path, join(b"./", folders_above(inner).find(&mut is_link).map_or(inner, unslashed)))
    };
    let questions: Vec<(&[u8], BString)> = paths.into_iter().map(question).collect();
    if questions.is_empty() {
        return Ok(HashSet::default());
    }
    let input = bstr::join("\0", questions.iter().map(|(_, question)| question));
    // A sparse checkout may have a `.gitignore` only in its index. Any other is spared reading that.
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
