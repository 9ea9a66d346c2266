//! JSON pointers: those of a policy, those of one row, and the general ones of a class.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use compact_str::{CompactString, ToCompactString};
use smallvec::SmallVec;

use super::SHOWN;
use crate::model::text::cut;

const ANY: &str = "*";
const MAX_NAME: usize = 48;
/// Some scripts have no spaces, so only its length tells a name from a sentence.
const MAX_OTHER_NAME: usize = 24;

/// One step from a value to a part of it.
#[derive(Clone, Copy)]
pub(in crate::compare) enum Step<'a> {
    Key(&'a str),
    /// A key of an object that is too large to be anything but a table.
    Entry(&'a str),
    Index(usize),
    /// A place in a list that was sorted, because its order is noise.
    SortedIndex(usize),
}

impl<'a> Step<'a> {
    /// The key, if it names a field and so is no part of the data.
    pub fn name(self) -> Option<&'a str> {
        match self {
            Self::Key(key) if is_name(key) => Some(key),
            _ => None,
        }
    }
}

/// Whether a key looks like `unit_price` or `sha256`, and not like an id, an address or a sentence.
pub(super) fn is_name(key: &str) -> bool {
    let name = key.strip_prefix(['$', '@']).unwrap_or(key);
    if !name.is_ascii() {
        return name.len() <= MAX_OTHER_NAME
            && name.chars().all(|letter| letter.is_alphabetic() || letter == '_');
    }
    let Some(first) = name.bytes().next() else { return false };
    let humps = name
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let mut numbers = name.split(|letter: char| !letter.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let is_usual = |digits: &str| {
        let follows_a_letter = name.split(digits).next().is_some_and(|stem| !stem.ends_with(['_', '-']));
        let is_size =
            matches!(digits, "16" | "32" | "64" | "128" | "256" | "512" | "50" | "90" | "95" | "99");
        follows_a_letter && (digits.len() == 1 || is_size)
    };
    name.len() <= MAX_NAME
        && (first.is_ascii_alphabetic() || first == b'_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
        && humps.count() <= 1 + name.len() / 6
        && numbers.next().is_none_or(is_usual)
        && numbers.next().is_none()
}

/// The pointer to this very place.
pub(in crate::compare) fn concrete(path: &[Step]) -> CompactString {
    let mut pointer = CompactString::default();
    for step in path {
        pointer.push('/');
        match step {
            Step::Key(key) | Step::Entry(key) => {
                pointer.push_str(&cut(key, SHOWN).replace('~', "~0").replace('/', "~1"));
            }
            Step::Index(index) | Step::SortedIndex(index) => drop(write!(pointer, "{index}")),
        }
    }
    pointer
}

/// The pointer with `*` for each step that is data.
pub(in crate::compare) fn general(path: &[Step]) -> CompactString {
    path.iter().flat_map(|step| ["/", step.name().unwrap_or(ANY)]).collect()
}

pub(in crate::compare) fn general_of_written(pointer: &str) -> CompactString {
    general(&pointer.split('/').skip(1).map(Step::Key).collect::<Vec<_>>())
}

/// Whether a class could have this pointer, in which `*` stands for data.
pub(crate) fn is_general(pointer: &str) -> bool {
    general_of_written(pointer) == pointer
}

/// One step of a pointer that is looked for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wanted {
    Key(CompactString),
    Any,
    Ids(Ids),
}

/// The keys of an object that look like ids, and are made up anew by each run.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ids {
    /// Those that are not made up.
    pub except: BTreeSet<CompactString>,
    /// Each run makes up as many, so their number is no noise.
    pub are_counted: bool,
}

impl Ids {
    pub fn has(&self, key: &str) -> bool {
        !is_name(key) && !self.except.contains(key)
    }
}

/// A set of pointers, as a tree.
#[derive(Clone, Default)]
pub(super) struct Pointers {
    ends_here: bool,
    keys: BTreeMap<CompactString, Pointers>,
    any: Option<Box<Pointers>>,
    ids: Option<Box<(Ids, Pointers)>>,
}

impl Pointers {
    /// Here `*` is any step.
    pub fn of(pointers: &[String]) -> Self {
        let mut all = Self::default();
        for pointer in pointers {
            all.add(pointer.split('/').skip(1).map(|step| match step {
                ANY => Wanted::Any,
                key => Wanted::Key(key.replace("~1", "/").replace("~0", "~").into()),
            }));
        }
        all
    }

    pub fn add(&mut self, steps: impl Iterator<Item = Wanted>) {
        let last = steps.fold(self, |node, step| match step {
            Wanted::Key(key) => node.keys.entry(key).or_default(),
            Wanted::Any => node.any.get_or_insert_default(),
            Wanted::Ids(more) => {
                let (ids, next) = &mut **node.ids.get_or_insert_default();
                ids.except.extend(more.except);
                ids.are_counted = more.are_counted;
                next
            }
        });
        last.ends_here = true;
    }

    pub fn is_empty(&self) -> bool {
        !self.ends_here && self.keys.is_empty() && self.any.is_none() && self.ids.is_none()
    }

    pub fn start(&self) -> Cursor<'_> {
        Cursor((!self.is_empty()).then_some(self).into_iter().collect())
    }
}

/// The pointers that match the steps taken so far.
pub(super) struct Cursor<'a>(SmallVec<[&'a Pointers; 2]>);

impl Cursor<'_> {
    pub fn step(&self, step: &impl ToCompactString) -> Self {
        if self.0.is_empty() {
            return Self(SmallVec::new());
        }
        let step = step.to_compact_string();
        let next = self.0.iter().flat_map(|node| {
            let ids = node.ids.as_deref().filter(|(ids, _)| ids.has(&step));
            [node.keys.get(&step), node.any.as_deref(), ids.map(|(_, next)| next)]
        });
        Self(next.flatten().collect())
    }

    /// The made-up keys of the object here, if their number is to be compared.
    pub fn counted_ids(&self) -> Option<&Ids> {
        self.0.iter().filter_map(|node| node.ids.as_deref()).map(|(ids, _)| ids).find(|ids| ids.are_counted)
    }

    pub fn is_at_an_end(&self) -> bool {
        self.0.iter().any(|node| node.ends_here)
    }
}

#[cfg(test)]
mod tests {
    use super::is_name;

    #[test]
    fn only_the_names_of_fields_stay_in_a_class() {
        for name in
            ["a", "unit_price", "headRefOid", "Content-Type", "_id", "$ref", "line1", "sha256", "größe"]
        {
            assert!(is_name(name), "{name}");
        }
        for data in
            ["", "17", "order-7", "user17", "a1b2", "ann@example.com", "two words", "a/b", "xKqZbTwPmR"]
        {
            assert!(!is_name(data), "{data}");
        }
    }
}
