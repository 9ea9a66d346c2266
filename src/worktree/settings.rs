//! The settings in a configuration file and in those that it includes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::backups::Sum;
use super::own::resolved;
use super::path::{as_bytes, as_path, spelled};
use crate::git::program;

/// Git gives up on includes that go deeper.
const MAX_DEPTH: usize = 10;
/// Files that include each other several times over would take for ever.
const MAX_FILES: usize = 1000;

/// For each key that matters, its values in order.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings(BTreeMap<BString, Vec<Value>>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Value {
    file: BString,
    /// `None` for a key without `=`.
    sum: Option<Sum>,
}

impl Settings {
    /// `None` if it is not a configuration file.
    pub fn read(place: &[u8]) -> Result<Option<Self>> {
        let file = as_path(place).to_owned();
        if !file.is_file() {
            return Ok(None);
        }
        program::in_time(move || {
            let mut settings = Self::default();
            Ok(settings.add(&file, 0, &mut 0).map(|()| settings))
        })
    }

    /// Every include is followed, whatever its condition: a checkout of another branch can make that true.
    fn add(&mut self, file: &Path, depth: usize, files: &mut usize) -> Option<()> {
        *files += 1;
        (depth <= MAX_DEPTH && *files <= MAX_FILES).then_some(())?;
        let config = git2::Config::open(file).ok()?;
        let mut entries = config.entries(None).ok()?;
        while let Some(entry) = entries.next() {
            let entry = entry.ok()?;
            let (key, value) = (entry.name_bytes(), entry.has_value().then(|| entry.value_bytes()));
            if entry.include_depth() > 0 || is_ordinary(key) {
                continue;
            }
            let sum = value.map(Sum::of).transpose().ok()?;
            self.0.entry(key.into()).or_default().push(Value { file: as_bytes(file).into(), sum });
            if let Some(other) = value.and_then(|value| included(file, key, value)) {
                self.add(&other, depth + 1, files)?;
            }
        }
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys that differ. A URL in one is left out, since it may hold a password.
    pub fn changed_keys(&self, other: &Self) -> BTreeSet<String> {
        let shown = |key: String| match (key.split_once('.'), key.rsplit_once('.')) {
            (Some((section, _)), Some((_, name))) if key.contains([':', '@']) => {
                format!("{section}.*.{name}")
            }
            _ => key,
        };
        let keys = self.0.keys().chain(other.0.keys());
        keys.filter(|key| self.0.get(*key) != other.0.get(*key)).map(|key| shown(spelled(key))).collect()
    }

    /// The real paths of the files in which a value came or went.
    pub fn changed_files(&self, other: &Self) -> BTreeSet<String> {
        let mut files = BTreeSet::new();
        for (one, other) in [(self, other), (other, self)] {
            for (key, values) in &one.0 {
                let only_here =
                    values.iter().filter(|it| other.0.get(key).is_none_or(|all| !all.contains(it)));
                files.extend(only_here.map(|value| resolved(as_path(&value.file)).display().to_string()));
            }
        }
        files
    }
}

/// The file that a setting includes, if that exists.
fn included(from: &Path, key: &[u8], value: &[u8]) -> Option<PathBuf> {
    (key == b"include.path" || (key.starts_with(b"includeif.") && key.ends_with(b".path"))).then_some(())?;
    let file = match value.strip_prefix(b"~/") {
        Some(rest) => std::env::home_dir()?.join(as_path(rest)),
        None => from.parent()?.join(as_path(value)),
    };
    file.exists().then_some(file)
}

/// Keys that everyday commands write, LFS's notes to itself among them.
fn is_ordinary(key: &[u8]) -> bool {
    let lfs_notes = [".repositoryformatversion", ".access", ".locksverify"];
    key.starts_with(b"user.")
        || key.starts_with(b"branch.")
        || (key.starts_with(b"lfs.") && lfs_notes.iter().any(|note| key.ends_with_str(note)))
}
