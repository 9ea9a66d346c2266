//! The files in a git folder that decide what git runs, stages and hides.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::LazyLock;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use regex::bytes::{Regex, RegexBuilder};
use rustix::fs::{CWD, FileType};
use serde::{Deserialize, Serialize};

use crate::disk::open::{is_there, open, read};
use crate::disk::path::{DOT_GIT, as_bytes, as_path, join, resolved, subfolder};
use crate::disk::stamp::{Moment, Stamp};
use crate::git::checkout::Checkout;
use crate::git::config::ConfigValues;
use crate::model::scope::ChangeKind;
use crate::worktree::backups::Backups;
use crate::worktree::table::{Content, FileEntry};

/// The files that each worktree has for itself. `commondir` says where the shared ones are.
const PRIVATE: [&str; 2] = ["commondir", "config.worktree"];
const COMMON: [&str; 4] = ["config", "hooks", "info/attributes", "info/exclude"];
/// These decide which commits git sees.
const HISTORY: [&str; 3] = ["info/grafts", "objects/info/alternates", "shallow"];
/// The name given to the hooks folder when it is outside the git folder.
const HOOKS_PATH: &[u8] = b"core.hooksPath";

#[derive(Serialize, Deserialize)]
pub(crate) struct Metadata {
    pub checkout: Checkout,
    /// By their paths in the git folder.
    pub files: BTreeMap<BString, FileEntry>,
    /// For a configuration file, the settings that matter.
    settings: BTreeMap<BString, Option<ConfigValues>>,
    /// The name and the place of `core.hooksPath`, unless the worktree's table has it.
    other_hooks: Option<(BString, BString)>,
    /// If so, a setting can change without any of these files changing.
    includes_files: bool,
    stock_hooks: Vec<BString>,
    /// A snapshot of format 2 did not record the [`HISTORY`] files.
    #[serde(skip)]
    pub lacks_history_files: bool,
}

impl Metadata {
    /// `worktree` is the outer root.
    pub fn read(checkout: Checkout, worktree: &[u8], backups: &Backups) -> Result<Self> {
        let mut metadata = Self {
            other_hooks: other_hooks(&checkout, worktree),
            checkout,
            files: BTreeMap::new(),
            settings: BTreeMap::new(),
            includes_files: false,
            stock_hooks: Vec::new(),
            lacks_history_files: false,
        };
        for (name, stamp) in metadata.list()? {
            let place = metadata.place(&name);
            if is_config(&name) {
                metadata.settings.insert(name.clone(), ConfigValues::read(&place)?);
                metadata.includes_files |=
                    read(&place).map_or(true, |text| text.to_ascii_lowercase().contains_str("include"));
            } else if is_stock_hook(&name, &place) {
                metadata.stock_hooks.push(name.clone());
            }
            let content = Content::save(&place, stamp, backups)?;
            metadata.files.insert(name.clone(), FileEntry { name, stamp, content });
        }
        Ok(metadata)
    }

    /// The names of the files that changed.
    pub fn changes(&self, taken: Moment) -> Result<Vec<BString>> {
        let now = self.list()?;
        let mut changed: Vec<_> =
            self.files.keys().filter(|name| !now.contains_key(*name)).cloned().collect();
        for (name, stamp) in now {
            let (place, before) = (self.place(&name), self.files.get(&name));
            let is_same = match (before, self.settings.get(&name)) {
                (Some(before), _) if before.stamp.vouches_for(stamp, taken) && !self.includes_files => true,
                (Some(before), Some(Some(settings))) => {
                    before.stamp.kind() == stamp.kind()
                        && ConfigValues::read(&place)?.as_ref() == Some(settings)
                }
                (Some(before), _) => before.is_same(&place, stamp)? == Some(true),
                (None, _) => is_config(&name) && ConfigValues::read(&place)?.is_some_and(|it| it.is_empty()),
            };
            let replaces_nothing = before.is_none() || self.stock_hooks.contains(&name);
            if !(is_same || (replaces_nothing && is_stock_hook(&name, &place))) {
                changed.push(name);
            }
        }
        Ok(changed)
    }

    /// The keys that changed in a configuration file. It is empty if anything else about the file did.
    pub fn changed_keys(&self, name: &BString) -> Vec<String> {
        let now = Stamp::of(CWD, &self.place(name)).ok().flatten();
        let kind = self.files.get(name).map_or(FileType::RegularFile, |before| before.stamp.kind());
        let is_same_kind = now.is_some_and(|now| now.kind() == kind);
        let keys = self.compare_settings(name, ConfigValues::changed_keys).filter(|_| is_same_kind);
        keys.into_iter().flatten().collect()
    }

    pub fn change_to(&self, name: &BString) -> ChangeKind {
        ChangeKind::between(self.files.contains_key(name), is_there(as_path(&self.place(name))))
    }

    /// Whether the objects that git needs can depend on this file.
    pub fn finds_objects(name: &[u8]) -> bool {
        matches!(name, b"objects/info/alternates" | b"shallow")
    }

    /// Calls `compare` with a configuration file's settings at the snapshot and now.
    fn compare_settings<T>(&self, name: &[u8], compare: fn(&ConfigValues, &ConfigValues) -> T) -> Option<T> {
        let none = Some(ConfigValues::default()).filter(|_| is_config(name));
        let before = self.settings.get(bstr::BStr::new(name)).unwrap_or(&none).as_ref()?;
        Some(compare(before, &ConfigValues::read(&self.place(name)).ok()??))
    }

    /// The files that hold the change to `name`, after following symlinks and includes.
    pub fn real_files(&self, name: &[u8]) -> String {
        match self.compare_settings(name, ConfigValues::changed_files).filter(|files| !files.is_empty()) {
            Some(files) => Vec::from_iter(files).join(", "),
            None => resolved(as_path(&self.place(name))).display().to_string(),
        }
    }

    /// Whether this git folder was moved to `place`. Its files are compared, since an inode can be reused.
    pub fn is_at(&self, place: &[u8]) -> bool {
        let folder = subfolder(place, b"");
        self.files
            .iter()
            .any(|(name, file)| Stamp::of(CWD, &join(&folder, name)).is_ok_and(|now| now == Some(file.stamp)))
    }

    pub fn is_outside(name: &[u8]) -> bool {
        name.starts_with(HOOKS_PATH)
    }

    pub fn is_private(name: &[u8]) -> bool {
        PRIVATE.iter().any(|private| private.as_bytes() == name)
    }

    pub fn folder_of(&self, name: &[u8]) -> &BString {
        if Self::is_private(name) { &self.checkout.git_dir } else { &self.checkout.common_dir }
    }

    pub fn place(&self, name: &[u8]) -> BString {
        match (name.strip_prefix(HOOKS_PATH), &self.other_hooks) {
            (Some(rest), Some((_, folder))) => join(folder, rest),
            _ => join(self.folder_of(name), name),
        }
    }

    fn list(&self) -> Result<BTreeMap<BString, Stamp>> {
        let mut names: Vec<BString> = PRIVATE.iter().chain(&COMMON).map(|name| (*name).into()).collect();
        names.extend(HISTORY.into_iter().filter(|_| !self.lacks_history_files).map(BString::from));
        names.extend(self.other_hooks.iter().map(|(name, _)| name.clone()));
        let mut files = BTreeMap::new();
        while let Some(name) = names.pop() {
            let place = self.place(&name);
            let Some(stamp) = Stamp::of(CWD, &place)? else { continue };
            if stamp.kind().is_dir() || (name == "hooks" && as_path(&place).is_dir()) {
                for inner in as_path(&place).read_dir()? {
                    names.push(as_bytes(&as_path(&name).join(inner?.file_name())).into());
                }
            }
            if !stamp.kind().is_dir() {
                files.insert(name, stamp);
            }
        }
        Ok(files)
    }
}

fn other_hooks(checkout: &Checkout, worktree: &[u8]) -> Option<(BString, BString)> {
    let folder = resolved(&as_path(&checkout.root).join(as_path(checkout.hooks_path.as_ref()?)));
    let is_scanned =
        folder.strip_prefix(as_path(worktree)).is_ok_and(|it| it.iter().all(|name| name != as_path(DOT_GIT)));
    // `/dev/null` turns hooks off. A folder that holds the repository is too much to watch.
    if is_scanned
        || (folder.exists() && !folder.is_dir())
        || as_path(&checkout.common_dir).starts_with(&folder)
    {
        return None;
    }
    let name = folder.strip_prefix(as_path(&checkout.common_dir)).map_or(HOOKS_PATH, as_bytes);
    Some((name.into(), as_bytes(&folder).into()))
}

pub(crate) fn is_config(name: &[u8]) -> bool {
    matches!(name, b"config" | b"config.worktree")
}

/// Whether it is a hook as LFS installs it. Its message differs between releases, and may be any text that runs nothing.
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
