//! JSON compared by value, with a surface's noise taken out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use compact_str::{CompactString, ToCompactString, format_compact};
use serde::de::Error;
use serde_json::value::RawValue;

use super::number::Number;
use crate::model::text::{cut, hash};
use crate::policy::file::{SurfaceRules, Unordered};

const MAX_DEPTH: usize = 128;
/// A longer value is shown cut, with a hash of the whole.
const SHOWN: usize = 120;
/// Pairing items up takes quadratic time. Longer lists are compared in sorted order.
const MAX_PAIRED: usize = 64;
const MAX_DIFFERENCES: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    /// `null`, `true` or `false`.
    Literal(CompactString),
    Number(Number),
    Text(CompactString),
    /// With whether its order is noise. If so, it is sorted.
    List(Vec<Value>, bool),
    /// Sorted by key.
    Object(Vec<(CompactString, Value)>),
}

/// A surface's `ignore`, `unordered` and `tolerance`.
pub(super) struct Noise {
    ignore: Vec<Pointer>,
    /// `None` is everywhere.
    unordered: Option<Vec<Pointer>>,
    tolerance: Option<f64>,
}

type Pointer = Vec<String>;

impl Noise {
    pub fn new(rules: &SurfaceRules) -> Self {
        let steps = |pointer: &String| {
            pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
        };
        Self {
            ignore: rules.ignore.iter().map(steps).collect(),
            unordered: match &rules.unordered {
                Unordered::Everywhere(everywhere) => (!everywhere).then(Vec::new),
                Unordered::At(pointers) => Some(pointers.iter().map(steps).collect()),
            },
            tolerance: rules.tolerance,
        }
    }

    /// The value without what is ignored, and with unordered lists sorted.
    pub fn read(&self, json: &str) -> serde_json::Result<Value> {
        self.read_at(json, &mut Vec::new())
    }

    fn read_at(&self, json: &str, path: &mut Vec<CompactString>) -> serde_json::Result<Value> {
        if path.len() > MAX_DEPTH {
            return Err(Error::custom("it is nested too deeply"));
        }
        let mut child = |step: CompactString, json: &RawValue| {
            path.push(step);
            let value = (!points_at(&self.ignore, path)).then(|| self.read_at(json.get(), path));
            let step = path.pop().unwrap_or_default();
            value.map(|value| value.map(|value| (step, value)))
        };
        Ok(match json.as_bytes().first() {
            Some(b'{') => {
                let fields: BTreeMap<CompactString, &RawValue> = serde_json::from_str(json)?;
                Value::Object(
                    fields
                        .into_iter()
                        .filter_map(|(key, json)| child(key, json))
                        .collect::<Result<_, _>>()?,
                )
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json)?;
                let items = items
                    .into_iter()
                    .enumerate()
                    .filter_map(|(index, json)| child(index.to_compact_string(), json));
                let mut items =
                    items.map(|item| item.map(|(_, value)| value)).collect::<Result<Vec<_>, _>>()?;
                let unordered = self.unordered.as_ref().is_none_or(|pointers| points_at(pointers, path));
                if unordered {
                    items.sort_unstable();
                }
                Value::List(items, unordered)
            }
            Some(b'"') if !json.as_bytes().contains(&b'\\') => Value::Text(json.trim_matches('"').into()),
            Some(b'"') => Value::Text(serde_json::from_str(json)?),
            Some(b'-' | b'0'..=b'9') => Value::Number(Number::new(json)),
            _ => Value::Literal(json.into()),
        })
    }

    /// The first few pointers at which they differ; none if they are equal.
    pub fn differences(&self, old: &Value, new: &Value) -> Vec<CompactString> {
        let mut found = Vec::new();
        self.differ(Some(old), Some(new), &mut String::new(), &mut found);
        found
    }

    fn differ(
        &self,
        old: Option<&Value>,
        new: Option<&Value>,
        pointer: &mut String,
        found: &mut Vec<CompactString>,
    ) {
        if found.len() >= MAX_DIFFERENCES || old.zip(new).is_some_and(|(old, new)| self.is_close(old, new)) {
            return;
        }
        let mut descend = |step: &dyn fmt::Display, old, new| {
            let length = pointer.len();
            let _ = write!(pointer, "/{step}");
            self.differ(old, new, pointer, found);
            pointer.truncate(length);
        };
        match (old, new) {
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                for key in old.iter().chain(new).map(|(key, _)| key).collect::<BTreeSet<_>>() {
                    let [old, new] = [old, new].map(|fields| {
                        fields.binary_search_by_key(&key, |field| &field.0).ok().map(|place| &fields[place].1)
                    });
                    descend(&key.replace('~', "~0").replace('/', "~1"), old, new);
                }
            }
            (Some(Value::List(old, _)), Some(Value::List(new, _))) => {
                (0..old.len().max(new.len()))
                    .for_each(|index| descend(&index, old.get(index), new.get(index)));
            }
            _ => found.push(cut(pointer, SHOWN)),
        }
    }

    fn is_close(&self, old: &Value, new: &Value) -> bool {
        match (old, new) {
            (Value::Number(old), Value::Number(new)) => {
                old == new || self.tolerance.is_some_and(|limit| old.is_within(limit, new))
            }
            (Value::List(old, unordered), Value::List(new, _)) if old.len() == new.len() => {
                if !*unordered || self.tolerance.is_none() || old.len() > MAX_PAIRED {
                    return old.iter().zip(new).all(|(old, new)| self.is_close(old, new));
                }
                // Numbers that differ within the tolerance can sort two equal lists into different orders.
                let mut free: Vec<_> = new.iter().collect();
                old.iter().all(|old| {
                    free.iter()
                        .position(|new| self.is_close(old, new))
                        .map(|place| free.remove(place))
                        .is_some()
                })
            }
            (Value::Object(old), Value::Object(new)) if old.len() == new.len() => {
                old.iter().zip(new).all(|(old, new)| old.0 == new.0 && self.is_close(&old.1, &new.1))
            }
            _ => old == new,
        }
    }
}

fn points_at(pointers: &[Pointer], path: &[CompactString]) -> bool {
    let matches = |(wanted, step): (&String, &CompactString)| wanted == "*" || wanted == step;
    pointers.iter().any(|pointer| pointer.len() == path.len() && pointer.iter().zip(path).all(matches))
}

impl Value {
    /// A string bare, and anything else as compact JSON.
    pub fn shown(self) -> CompactString {
        let text = match self {
            Self::Literal(text) | Self::Text(text) | Self::Number(Number(text)) => text,
            other => {
                let mut json = Vec::with_capacity(64);
                other.write(&mut json);
                CompactString::from_utf8(json).unwrap_or_default()
            }
        };
        if text.len() <= SHOWN || text.chars().nth(SHOWN).is_none() {
            return text;
        }
        format_compact!("{} #{:016x}", cut(&text, SHOWN), hash(text.as_bytes()))
    }

    fn write(&self, json: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        let string = |text: &str, json: &mut Vec<u8>| drop(serde_json::to_writer(json, text));
        let separate = |index: usize, json: &mut Vec<u8>| json.extend((index > 0).then_some(b','));
        match self {
            Self::Literal(text) | Self::Number(Number(text)) => json.extend_from_slice(text.as_bytes()),
            Self::Text(text) => string(text, json),
            Self::List(items, _) => {
                json.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    separate(index, json);
                    item.write(json);
                }
                json.push(b']');
            }
            Self::Object(fields) => {
                json.push(b'{');
                for (index, (key, value)) in fields.iter().enumerate() {
                    separate(index, json);
                    string(key, json);
                    json.push(b':');
                    value.write(json);
                }
                json.push(b'}');
            }
        }
    }
}
