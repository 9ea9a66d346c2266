//! The files in a git folder that decide what git runs, stages and hides.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::LazyLock;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use regex::bytes::{Regex, RegexBuilder};
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};

use super::backups::{Backups, Sum};
use super::checkout::Checkout;
use super::content::{Content, open, read};
use super::path::{as_bytes, as_path, join};
use super::scan::{Entry, Moment, Stamp};

/// Each worktree has its own. `commondir` says where the others are.
const PRIVATE: [&str; 2] = ["commondir", "config.worktree"];
const COMMON: [&str; 4] = ["config", "hooks", "info/attributes", "info/exclude"];

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata {
    pub checkout: Checkout,
    /// By their paths in the git folder.
    pub files: BTreeMap<BString, Entry>,
    /// For a configuration file, the sum of the settings that matter.
    settings: BTreeMap<BString, Option<Sum>>,
    /// A setting may then change while the stamps here stay.
    includes_files: bool,
    stock_hooks: Vec<BString>,
}

impl Metadata {
    pub fn read(checkout: Checkout, backups: &Backups) -> Result<Self> {
        let mut metadata = Self {
            checkout,
            files: BTreeMap::new(),
            settings: BTreeMap::new(),
            includes_files: false,
            stock_hooks: Vec::new(),
        };
        for (name, stamp) in metadata.list()? {
            let place = metadata.place(&name);
            if is_config(&name) {
                metadata.settings.insert(name.clone(), settings(&place));
                metadata.includes_files |=
                    read(&place).map_or(true, |text| text.to_ascii_lowercase().contains_str("include"));
            } else if is_stock_hook(&name, &place) {
                metadata.stock_hooks.push(name.clone());
            }
            let content = Content::save(&place, stamp, backups)?;
            metadata.files.insert(name.clone(), Entry { name, stamp, content });
        }
        Ok(metadata)
    }

    /// The names of those that are no longer the same.
    pub fn changes(&self, taken: Moment) -> Result<Vec<BString>> {
        let now = self.list()?;
        let mut changed: Vec<_> =
            self.files.keys().filter(|name| !now.contains_key(*name)).cloned().collect();
        for (name, stamp) in now {
            let (place, before) = (self.place(&name), self.files.get(&name));
            let is_same = match (before, self.settings.get(&name)) {
                (Some(before), _) if before.stamp.vouches_for(stamp, taken) && !self.includes_files => true,
                (Some(before), Some(Some(sum))) => {
                    before.stamp.kind() == stamp.kind() && settings(&place) == Some(*sum)
                }
                (Some(before), _) => before.is_same(&place, stamp)? == Some(true),
                (None, _) => is_config(&name) && settings(&place).is_some_and(|sum| sum.length == 0),
            };
            let replaces_nothing = before.is_none() || self.stock_hooks.contains(&name);
            if !(is_same || (replaces_nothing && is_stock_hook(&name, &place))) {
                changed.push(name);
            }
        }
        Ok(changed)
    }

    pub fn is_private(name: &[u8]) -> bool {
        PRIVATE.iter().any(|private| private.as_bytes() == name)
    }

    pub fn folder_of(&self, name: &[u8]) -> &BString {
        if Self::is_private(name) { &self.checkout.git_dir } else { &self.checkout.common_dir }
    }

    fn place(&self, name: &[u8]) -> BString {
        join(self.folder_of(name), name)
    }

    fn list(&self) -> Result<BTreeMap<BString, Stamp>> {
        let mut names: Vec<BString> = PRIVATE.iter().chain(&COMMON).map(|name| (*name).into()).collect();
        let mut files = BTreeMap::new();
        while let Some(name) = names.pop() {
            let place = self.place(&name);
            match Stamp::of(CWD, &place)? {
                Some(stamp) if stamp.kind().is_dir() => {
                    for inner in as_path(&place).read_dir()? {
                        names.push(as_bytes(&as_path(&name).join(inner?.file_name())).into());
                    }
                }
                Some(stamp) => drop(files.insert(name, stamp)),
                None => {}
            }
        }
        Ok(files)
    }
}

fn is_config(name: &[u8]) -> bool {
    matches!(name, b"config" | b"config.worktree")
}

/// `None` if it is not a configuration file.
fn settings(place: &[u8]) -> Option<Sum> {
    as_path(place).is_file().then_some(())?;
    let config = git2::Config::open(as_path(place)).ok()?;
    let mut settings = Vec::new();
    let add = |entry: &git2::ConfigEntry<'_>| {
        if !is_ordinary(entry.name_bytes()) {
            let value = if entry.has_value() { join(b"\n", entry.value_bytes()) } else { BString::default() };
            settings.push((BString::from(entry.name_bytes()), value));
        }
    };
    config.entries(None).ok()?.for_each(add).ok()?;
    // Stable, because the order of one key's values matters.
    settings.sort_by(|left, right| left.0.cmp(&right.0));
    Sum::of(bstr::join("\0", settings.iter().map(|(key, value)| join(key, value))).as_slice()).ok()
}

/// Keys that everyday commands write, LFS's notes to itself among them.
fn is_ordinary(key: &[u8]) -> bool {
    let lfs_notes = [".repositoryformatversion", ".access", ".locksverify"];
    key.starts_with(b"user.")
        || key.starts_with(b"branch.")
        || (key.starts_with(b"lfs.") && lfs_notes.iter().any(|note| key.ends_with_str(note)))
}

/// Whether it is a hook as LFS installs it. Releases differ in a message, which must be one that runs nothing.
fn is_stock_hook(name: &[u8], place: &[u8]) -> bool {
    static STOCK: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let pattern = concat!(
            r"\A#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ ",
            r#"(?:echo >&2|printf >&2 "\\n%s\\n\\n") "(?:[^"$`\\\n]|\\n)*"; exit 2; \}\n"#,
            r#"git lfs ([a-z-]+) "\$@"\n?\z"#
        );
        RegexBuilder::new(pattern).unicode(false).build().ok()
    });
    let Some(hook @ (b"pre-push" | b"post-checkout" | b"post-commit" | b"post-merge")) =
        name.strip_prefix(b"hooks/")
    else {
        return false;
    };
    let mut text = Vec::new();
    open(place).and_then(|file| file.take(4096).read_to_end(&mut text)).is_ok_and(|length| length < 4096)
        && STOCK.as_ref().and_then(|stock| stock.captures(&text)).is_some_and(|found| &found[1] == hook)
}
