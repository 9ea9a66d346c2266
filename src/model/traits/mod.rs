//! Traits: short `name=value` facts that held when a binding was compared. None holds free text.

mod condition;
mod shared;
mod tags;

use std::fmt::Write;

use foldhash::HashSet;
use smallvec::SmallVec;

pub(crate) use self::condition::{Conditions, TraitPattern};
pub(crate) use self::shared::SharedTraits;
pub(crate) use self::tags::Tags;
use super::text::{is_unprintable, printable};

/// Every name but `tag.KEY`.
pub(crate) const NAMES: &[&str] = &[
    "gate",
    "decision",
    "missing",
    "worker",
    "liveness",
    "wake",
    "stuck",
    "boundary",
    "breach",
    "approvals",
    "check.failed",
    "check.pending",
    "check.rerun",
    "check.skipped",
    "check.ignored",
    "check.optional",
    "review.dropped",
    "approved_by",
    "rule.unmet",
    "code_owner.missing",
    "review.stale",
    "threads",
    "behind",
    "phase",
    "label",
    "author",
    "approver",
    "base",
    "repo",
    "path",
    "role",
    "group",
    "layer",
    "hold",
    "version",
    "differs",
    "change",
    BRIEF,
];

/// The one trait without a value: each time, the binding agreed at its next observation.
pub(crate) const BRIEF: &str = "brief";

/// Values past these limits are left out, and their name is then doubted.
const MAX_VALUES: usize = 64;
const MAX_VALUE_BYTES: usize = 200;

/// A set of traits, which also knows the names whose values it may lack.
///
/// The log stores this text: a line for each trait, `NAME?` for a doubted name, and `*?` if all are.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Traits(String);

impl Traits {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    /// Nothing is known to hold, or not to.
    pub fn unknown() -> Self {
        Self("*?\n".to_owned())
    }

    pub fn from_stored(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub fn as_stored(&self) -> &str {
        &self.0
    }

    #[inline]
    pub fn add(&mut self, name: &str, value: &str) {
        self.add_in_parts(name, [value, ""]);
    }

    pub fn add_number(&mut self, name: &str, value: u64) {
        let _ = writeln!(self.0, "{name}={value}");
    }

    /// Adds each distinct value, and doubts the name if one is missing.
    #[inline]
    pub fn add_given<'a>(&mut self, name: &str, values: impl IntoIterator<Item = Option<&'a str>>) {
        let mut are_all = true;
        self.add_all(name, values.into_iter().inspect(|value| are_all &= value.is_some()).flatten());
        if !are_all {
            self.doubt(name);
        }
    }

    /// Adds each distinct value.
    #[inline]
    pub fn add_all<'a>(&mut self, name: &str, values: impl IntoIterator<Item = &'a str>) {
        let mut values = values.into_iter();
        let Some(first) = values.next() else { return };
        let Some(second) = values.next() else { return self.add(name, first) };
        self.add_several(name, [first, second].into_iter().chain(values).collect());
    }

    fn add_several(&mut self, name: &str, mut values: SmallVec<[&str; 8]>) {
        values.sort_unstable();
        values.dedup();
        self.add_first(name, values.into_iter().map(|value| [value, ""]));
    }

    /// Adds `path=FOLDER/**` for every folder above these paths, and `path=FILE` for a file at the root.
    pub fn add_paths<'a>(&mut self, paths: impl IntoIterator<Item = &'a str>) {
        let mut values: SmallVec<[(usize, [&str; 2]); 16]> = SmallVec::new();
        for folder in folders(paths) {
            if !folder.contains('/') {
                values.push((0, [folder, ""]));
            }
            let ends = folder.bytes().enumerate().filter(|(_, byte)| *byte == b'/').take(MAX_VALUES + 1);
            for (depth, (end, _)) in ends.enumerate() {
                values.push((depth, [&folder[..end], "/**"]));
            }
        }
        // The shallowest are kept if there are too many.
        values.sort_unstable();
        values.dedup();
        self.add_first("path", values.into_iter().map(|(_, value)| value));
    }

    fn add_first<'a>(&mut self, name: &str, values: impl ExactSizeIterator<Item = [&'a str; 2]>) {
        if values.len() > MAX_VALUES {
            self.doubt(name);
        }
        for value in values.take(MAX_VALUES) {
            self.add_in_parts(name, value);
        }
    }

    #[inline]
    fn add_in_parts(&mut self, name: &str, [value, ending]: [&str; 2]) {
        if value.len() > MAX_VALUE_BYTES {
            return self.doubt(name);
        }
        // As in a condition, which could not name it otherwise.
        let value = if ending.is_empty() { value.trim() } else { value.trim_start() };
        self.0.push_str(name);
        self.0.push('=');
        let is_plain = value.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
        if is_plain || !value.contains(is_unprintable) {
            self.0.push_str(value);
        } else {
            self.0.push_str(&printable(value));
        }
        if !ending.is_empty() {
            self.0.push_str(ending);
        }
        self.0.push('\n');
    }

    /// Says that this name may have values that are not listed, since a fact is missing or was cut.
    #[inline]
    pub fn doubt(&mut self, name: &str) {
        self.0.push_str(name);
        self.0.push_str("?\n");
    }

    /// Takes a value out, so that it is no longer known whether it holds.
    pub fn forget(&mut self, name: &str, value: &str) {
        let others = self.lines().filter(|line| line.split_once('=') != Some((name, value)));
        self.0 = others.flat_map(|line| [line, "\n"]).collect();
        self.doubt(name);
    }

    /// Adds `brief` if it is known to hold, and doubts it if that is not known yet.
    pub fn set_brief(&mut self, brief: Option<bool>) {
        match brief {
            Some(true) => self.0.extend([BRIEF, "\n"]),
            Some(false) => {}
            None => self.doubt(BRIEF),
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    /// Each trait, as `name=value`.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.lines().filter(|line| doubted_name(line).is_none())
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix('='))
    }

    /// The doubted names, with `*` for all.
    pub fn doubted(&self) -> impl Iterator<Item = &str> {
        self.lines().filter_map(doubted_name)
    }

    /// What is true of both: a name in which they differ is doubted.
    pub fn common(&self, other: &Self) -> Self {
        let (own, theirs): (Vec<_>, Vec<_>) = (self.lines().collect(), other.lines().collect());
        let mut shared: HashSet<_> =
            own.iter().copied().filter(|line| doubted_name(line).is_none()).collect();
        shared = theirs.iter().copied().filter(|line| shared.contains(line)).collect();
        let mut common = Self::default();
        for line in own.iter().filter(|line| shared.contains(*line)) {
            common.0.extend([line, "\n"]);
        }
        let others = own.into_iter().chain(theirs).filter(|line| !shared.contains(line));
        let mut doubted: Vec<_> = others.map(|line| doubted_name(line).unwrap_or(name_of(line))).collect();
        doubted.sort_unstable();
        doubted.dedup();
        if doubted.len() > MAX_VALUES {
            doubted = ["*"].into();
        }
        doubted.into_iter().for_each(|name| common.doubt(name));
        common
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('\n')
    }
}

impl serde::Serialize for Traits {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// All that [`Traits::add_paths`] needs of these paths: their folders, each with its slash, and the files at the root.
pub(crate) fn folders<'a>(paths: impl IntoIterator<Item = &'a str>) -> SmallVec<[&'a str; 8]> {
    let mut folders = SmallVec::new();
    paths.into_iter().for_each(|mut path| {
        while let Some(rest) = path.strip_prefix("./") {
            path = rest;
        }
        let folder = path.bytes().rposition(|byte| byte == b'/').map_or(path, |slash| &path[..=slash]);
        if folders.last() != Some(&folder) {
            folders.push(folder);
        }
    });
    folders
}

/// The name of a trait that is written as `name=value`.
pub(crate) fn name_of(text: &str) -> &str {
    text.split_once('=').map_or(text, |(name, _)| name)
}

fn doubted_name(line: &str) -> Option<&str> {
    line.strip_suffix('?').filter(|name| !name.contains('='))
}
