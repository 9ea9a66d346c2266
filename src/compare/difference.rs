//! Where and how two recorded values differ.

use compact_str::CompactString;
use serde_json::value::RawValue;

use super::value::{Noise, SHOWN, Value, concrete, differences, general, general_of_written};
use crate::de::words::words;
use crate::model::text::Key;
use crate::model::traits::Traits;

const MAX_WORD: usize = 24;
const MAX_DIFFERENCES: usize = 32;
const MAX_POINTER: usize = 200;

/// A value, or the kind of error that stands in its place.
pub(super) type Side = Result<Value, Key>;

words! {
    /// How a value differs from the old one at one place.
    pub(crate) enum ValueChange {
        Added = "added",
        Removed = "removed",
        Type = "type",
        Order = "order",
        Case = "case",
        Space = "space",
        /// One instant, spelled in two ways.
        SameTime = "same_time",
        Rounding = "rounding",
        Value = "value",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Difference {
    /// A JSON pointer, with `*` for each place in a list and each key that looks like an id.
    pub pointer: CompactString,
    pub change: ValueChange,
}

/// The class of a recorded divergence. It outlives the row, so it holds no values but short words.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ValueClass {
    /// A short word, a flag, `error:KIND`, or else the kind of value, such as `(number)`.
    pub old: CompactString,
    pub new: CompactString,
    /// Sorted and distinct. Empty if a side failed.
    pub differences: Vec<Difference>,
    /// There were too many to list, so no waiver by pointer or kind of change may cover them.
    pub is_cut: bool,
}

impl ValueClass {
    /// Of two sides and their shown forms, with no differences yet.
    pub(super) fn between(old: &Side, new: &Side, shown: [&str; 2]) -> Self {
        let is_short = |side: &Side| match side {
            Ok(Value::Text(text)) => is_word(text),
            Ok(value) => matches!(value, Value::Flag(_) | Value::Null),
            Err(_) => true,
        };
        let both_are_short = is_short(old) && is_short(new);
        let name = |side: &Side, shown: &str| match side {
            Ok(value) if !both_are_short => value.kind().into(),
            _ => shown.into(),
        };
        Self { old: name(old, shown[0]), new: name(new, shown[1]), ..Self::default() }
    }

    /// Whether the class did not have it, and had room for it.
    pub(super) fn add(&mut self, difference: Difference) -> bool {
        let Err(place) = self.differences.binary_search(&difference) else { return false };
        if self.differences.len() == MAX_DIFFERENCES || difference.pointer.len() > MAX_POINTER {
            self.is_cut = true;
            return false;
        }
        self.differences.insert(place, difference);
        true
    }

    /// Adds `differs=POINTER` and `change=KIND`.
    pub fn add_traits(&self, traits: &mut Traits) {
        traits.add_all("differs", self.differences.iter().map(|difference| difference.pointer.as_str()));
        traits.add_all("change", self.differences.iter().map(|difference| difference.change.as_str()));
        if self.is_cut {
            traits.doubt("differs");
            traits.doubt("change");
        }
    }

    /// The class of a row in log format 1, which kept only the shown values and the pointers of `inputs.differs`.
    /// If a value was cut, how the two differ is not known, and the class is cut too.
    pub fn of_shown(old: &str, new: &str, differs: &[impl AsRef<str>]) -> Self {
        let sides = [old, new].map(side_of_shown);
        let mut class = Self::between(&sides[0], &sides[1], [old, new]);
        let [Ok(before), Ok(after)] = &sides else { return class };
        if !was_cut(old) && !was_cut(new) {
            differences(before, after, None, &mut |place| {
                // What is not among the pointers was within the tolerance.
                let pointer = concrete(place.path);
                let is_below = |listed: &str| {
                    listed
                        .strip_prefix(pointer.as_str())
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                };
                let is_listed = differs.is_empty() || differs.iter().any(|listed| is_below(listed.as_ref()));
                if is_listed || place.change != ValueChange::Rounding {
                    class.add(Difference { pointer: general(place.path), change: place.change });
                }
            });
        }
        if class.differences.is_empty() {
            class.is_cut = true;
            for pointer in differs.iter().map(AsRef::as_ref).chain(differs.is_empty().then_some("")) {
                class.add(Difference { pointer: general_of_written(pointer), change: ValueChange::Value });
            }
        }
        class
    }
}

pub(super) fn is_word(text: &str) -> bool {
    (1..=MAX_WORD).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'-' | b':'))
}

fn was_cut(shown: &str) -> bool {
    shown.chars().nth(SHOWN).is_some()
}

fn side_of_shown(shown: &str) -> Side {
    if let Some(kind) = shown.strip_prefix("error:").filter(|kind| Key::new((*kind).into()).0 == kind) {
        return Err(Key(kind.into()));
    }
    let parsed = serde_json::from_str::<&RawValue>(shown).and_then(|json| Noise::default().read(json.get()));
    Ok(match shown.bytes().next() {
        Some(b'[') if was_cut(shown) => Value::List(Vec::new(), false),
        Some(b'{') if was_cut(shown) => Value::Object(Vec::new()),
        _ => parsed.unwrap_or_else(|_| Value::Text(shown.into())),
    })
}
