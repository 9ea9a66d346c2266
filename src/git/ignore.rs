//! Asking git what it ignores. libgit2 gets nested negations wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Result, ensure};
use bstr::BString;
use foldhash::{HashMap, HashSet};
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::config::RepoSettings;
use super::program;
use crate::disk::open::read;
use crate::disk::path::{
    as_bytes, as_path, folders_above, join, resolved, split, stays_inside, subfolder, unslashed,
};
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

/// A copy of a repository's ignore rules, which no job can change.
#[derive(Serialize, Deserialize)]
pub(crate) struct IgnoreRules {
    /// Each file's text, by its path from the repository's root.
    files: BTreeMap<BString, BString>,
    ignores_case: bool,
}

impl IgnoreRules {
    const LOCAL: &[u8] = b".git/info/exclude";
    const GLOBAL: &[u8] = b".git/global-exclude";

    /// `in_tree` are the paths of the `.gitignore` files, from the repository's root.
    pub fn read(
        checkout: &Checkout,
        settings: &RepoSettings,
        in_tree: impl Iterator<Item = BString>,
    ) -> Self {
        let local = as_bytes(&resolved(&as_path(&checkout.common_dir).join("info/exclude"))).into();
        let global = settings.global_excludes.clone().map(|place| (place, Self::GLOBAL.into()));
        let places = in_tree.map(|path| (join(&checkout.root, &path), path));
        let places = places.chain([(local, Self::LOCAL.into())]).chain(global);
        let files = places.filter_map(|(place, path)| Some((path, read(&place).ok()?.into()))).collect();
        Self { files, ignores_case: settings.ignores_case }
    }

    /// As [`Checkout::ignored`]. Git is asked in a scratch repository that has nothing but these rules.
    pub fn ignored<'a>(&self, prefix: &[u8], paths: Vec<&'a [u8]>) -> Result<HashSet<&'a [u8]>> {
        let scratch = tempfile::tempdir()?;
        let root = subfolder(as_bytes(scratch.path()), b"");
        let config = format!(
            "[core]\nexcludesFile = {}\nignoreCase = {}\n",
            as_path(Self::GLOBAL).display(),
            self.ignores_case
        );
        let own = [(".git/HEAD", "ref: refs/heads/main\n"), (".git/config", &config)];
        let own = own.into_iter().chain([(".git/objects/.keep", ""), (".git/refs/.keep", "")]);
        let rules = self.files.iter().map(|(path, text)| (path.as_slice(), text.as_slice()));
        for (path, text) in rules.chain(own.map(|(path, text)| (path.as_bytes(), text.as_bytes()))) {
            ensure!(stays_inside(path), "the snapshot is damaged");
            fs::create_dir_all(as_path(&join(&root, split(path).0)))?;
            fs::write(as_path(&join(&root, path)), text)?;
        }
        let git_dir = join(&root, b".git/");
        Checkout { prefix: prefix.into(), root, git_dir, ..Checkout::default() }.ignored(paths)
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
        let inner = checkout.inner(path);
        (path, join(b"./", folders_above(inner).find(&mut is_link).map_or(inner, unslashed)))
    };
    let questions: Vec<(&[u8], BString)> = paths.into_iter().map(question).collect();
    if questions.is_empty() {
        return Ok(HashSet::default());
    }
    let input = bstr::join("\0", questions.iter().map(|(_, question)| question));
    // A sparse checkout may have a `.gitignore` only in its index. Other checkouts skip reading the index.
    let printed = if as_path(&checkout.git_dir).join("info/sparse-checkout").exists() {
        checkout.ask_index(&CHECK_IGNORE, &input, &[0, 1])?
    } else {
        program::answer(checkout.git().args(CHECK_IGNORE).arg("--no-index"), &input, &[0, 1])?
    };
    let yes: HashSet<_> = program::fields(&printed).collect();
    Ok(questions
        .iter()
        .filter(|(_, question)| yes.contains(question.as_slice()))
        .map(|(path, _)| *path)
        .collect())
}
