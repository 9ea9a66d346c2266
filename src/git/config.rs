//! Git's configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::{guard, program};
use crate::disk::path::{as_bytes, as_path, escape_path, from_home, resolved};
use crate::disk::sum::Sum;

/// Git gives up on includes that go deeper.
const MAX_DEPTH: usize = 10;
/// Files that include each other several times over would take for ever.
const MAX_FILES: usize = 1000;

/// The settings that decide whether a file is clean or ignored.
pub(crate) struct RepoSettings {
    /// `core.fileMode`.
    pub tracks_modes: bool,
    pub is_sparse: bool,
    pub ignores_case: bool,
    pub global_attributes: Option<BString>,
    pub global_excludes: Option<BString>,
}

impl Checkout {
    /// Asks git, since libgit2 misses the settings that come from the environment and from some kinds of include.
    pub fn read_settings(&mut self) -> Result<RepoSettings> {
        let mut git = self.aim(program::with_users_hooks(as_path(&self.root)));
        let printed = program::output(git.args(["config", "-z", "--list"]), b"")?;
        let values: BTreeMap<_, _> = pairs(&printed).collect();
        let flag = |key: &str| git2::Config::parse_bool(*values.get(key.as_bytes())?).ok();
        let path = |key: &str| values.get(key.as_bytes()).map(|value| from_home(as_path(value)));
        let global_file = |key: &str, name: &str| {
            let usual = || {
                let folder = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
                folder.map_or_else(|| from_home(Path::new("~/.config")), Into::into).join("git").join(name)
            };
            let place = as_path(&self.root).join(path(key).unwrap_or_else(usual));
            Some(as_bytes(&place.canonicalize().ok()?).into())
        };
        let settings = RepoSettings {
            tracks_modes: flag("core.filemode").unwrap_or(true),
            is_sparse: flag("core.sparsecheckout").unwrap_or(false),
            ignores_case: flag("core.ignorecase").unwrap_or(false),
            global_attributes: global_file("core.attributesfile", "attributes"),
            global_excludes: global_file("core.excludesfile", "ignore"),
        };
        self.lfs_storage = path("lfs.storage").map(|it| as_bytes(&it).into());
        self.hooks_path = path("core.hookspath").map(|it| as_bytes(&it).into());
        Ok(settings)
    }
}

/// The settings in a configuration file and in those that it includes: for each watched key, its values in order.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ConfigValues(BTreeMap<BString, Vec<ConfigValue>>);

#[derive(PartialEq, Serialize, Deserialize)]
struct ConfigValue {
    file: BString,
    /// `None` for a key without `=`.
    sum: Option<Sum>,
}

impl ConfigValues {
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
            self.0.entry(key.into()).or_default().push(ConfigValue { file: as_bytes(file).into(), sum });
            if let Some(other) = value.and_then(|value| included(file, key, value)) {
                self.add(&other, depth + 1, files)?;
            }
        }
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys that differ, as they may be [`shown`].
    pub fn changed_keys(&self, other: &Self) -> BTreeSet<String> {
        let keys = self.0.keys().chain(other.0.keys());
        keys.filter(|key| self.0.get(*key) != other.0.get(*key)).map(|key| shown(key)).collect()
    }

    /// The real paths of the files in which a value was added or removed.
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

/// The settings that one configuration file has itself: each key's values, in order.
pub(crate) struct FileSettings(BTreeMap<BString, Vec<BString>>);

impl FileSettings {
    pub fn read(place: &[u8]) -> Result<Self> {
        let printed = program::output(config_of(place).args(["-z", "--list"]), b"")?;
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for (key, value) in pairs(&printed) {
            settings.entry(key.into()).or_default().push(value.into());
        }
        Ok(Self(settings))
    }

    /// Gives the file these values again, for the keys that are `allowed`.
    /// An include is never among them, as it may bring any setting.
    pub fn put_into(&self, place: &[u8], allowed: impl Fn(&str) -> bool) -> Result<()> {
        let now = Self::read(place).unwrap_or(Self(BTreeMap::new()));
        for key in self.0.keys().chain(now.0.keys()).collect::<BTreeSet<_>>() {
            if !is_include(key) && allowed(&shown(key)) && self.0.get(key) != now.0.get(key) {
                if now.0.contains_key(key) {
                    program::output(config_of(place).arg("--unset-all").arg(as_path(key)), b"")?;
                }
                for value in self.0.get(key).into_iter().flatten() {
                    program::output(
                        config_of(place).args(["--add", "--"]).args([as_path(key), as_path(value)]),
                        b"",
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// `git config` for this file alone.
fn config_of(place: &[u8]) -> Command {
    let mut git = program::command(Path::new("/"));
    git.args(["config", "--no-includes", "--file"]).arg(as_path(place));
    git
}

/// The keys and values that `git config -z --list` printed. A key without a value is true.
fn pairs(printed: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    program::fields(printed).map(|it| it.split_once_str("\n").unwrap_or((it, b"true")))
}

/// A URL in a key is left out, since it may hold a password.
fn shown(key: &[u8]) -> String {
    let key = escape_path(key);
    match (key.split_once('.'), key.rsplit_once('.')) {
        (Some((section, _)), Some((_, name))) if key.contains([':', '@']) => format!("{section}.*.{name}"),
        _ => key,
    }
}

fn is_include(key: &[u8]) -> bool {
    key == b"include.path" || (key.starts_with(b"includeif.") && key.ends_with(b".path"))
}

/// The file that a setting includes, if that exists. Our own guard comes and goes with husky's folder, and is no setting.
fn included(from: &Path, key: &[u8], value: &[u8]) -> Option<PathBuf> {
    is_include(key).then_some(())?;
    let file = from.parent()?.join(from_home(as_path(value)));
    (file.exists() && !guard::is_notice(&file)).then_some(file)
}

/// Keys that everyday git and LFS commands write. They are not watched.
fn is_ordinary(key: &[u8]) -> bool {
    let lfs_notes = [".repositoryformatversion", ".access", ".locksverify"];
    key.starts_with(b"user.")
        || key.starts_with(b"branch.")
        || (key.starts_with(b"lfs.") && lfs_notes.iter().any(|note| key.ends_with_str(note)))
}
