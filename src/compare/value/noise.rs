//! Reading a value without what a surface, or one line, says is noise.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::{CompactString, ToCompactString};
use serde::de::Error;
use serde_json::value::RawValue;

use super::number::Number;
use super::pointer::{Cursor, Ids, Pointers, Step, Wanted, general, is_name};
use super::{AnyText, Value, differences};
use crate::compare::difference::ValueChange;
use crate::model::record::NotFinite;
use crate::policy::file::{SurfaceRules, Unordered};

const MADE_UP: &str = "(made-up keys)";
const MAX_DEPTH: usize = 128;
/// How many of one line's noisy pointers are named. All of them count.
const MAX_NAMED: usize = 16;

/// A surface's `ignore`, `unordered` and `tolerance`.
#[derive(Clone, Default)]
pub(in crate::compare) struct Noise {
    ignore: Pointers,
    /// Where the old code gave two values of one kind. Only that kind is compared.
    varying: Pointers,
    unordered: Pointers,
    all_unordered: bool,
    /// The lists that the old code itself gave in two orders.
    shuffled: Pointers,
    pub tolerance: Option<f64>,
}

impl Noise {
    pub fn new(rules: &SurfaceRules) -> Self {
        Self {
            ignore: Pointers::of(&rules.ignore),
            unordered: match &rules.unordered {
                Unordered::Everywhere(_) => Pointers::default(),
                Unordered::At(pointers) => Pointers::of(pointers),
            },
            all_unordered: rules.unordered == Unordered::Everywhere(true),
            varying: Pointers::default(),
            shuffled: Pointers::default(),
            tolerance: rules.tolerance,
        }
    }

    /// Adds the places where two runs of the old code differ, and names them.
    pub fn learn(&mut self, old: &Value, again: &Value) -> Vec<CompactString> {
        let (mut named, mut with_ids) = (BTreeSet::new(), BTreeSet::new());
        differences(old, again, self.tolerance, &mut |place| {
            let comes_and_goes = matches!(place.change, ValueChange::Added | ValueChange::Removed);
            let path = match place.path {
                // Where the length of a list is noise, no place in it means anything.
                [list @ .., Step::Index(_) | Step::SortedIndex(_)] if comes_and_goes => list,
                path => path,
            };
            let is_length = path.len() < place.path.len();
            let steps = || path.iter().map(exactly);
            // A third run would make up yet another id. Those that both runs have are no noise.
            if let [object @ .., Step::Key(key) | Step::Entry(key)] = place.path
                && comes_and_goes
                && !is_name(key)
                && with_ids.insert(object.iter().map(exactly).collect::<Vec<_>>())
            {
                let ids = Wanted::Ids(made_up_ids(old, again, object));
                self.ignore.add(object.iter().map(exactly).chain([ids]));
            }
            if place.change == ValueChange::Order {
                self.shuffled.add(steps());
                self.unordered.add(steps());
            } else if is_length || place.old.map(Value::masked) == place.new.map(Value::masked) {
                self.varying.add(steps());
            } else {
                self.ignore.add(steps());
            }
            if named.len() < MAX_NAMED {
                named.insert(general(path));
            }
        });
        named.into_iter().collect()
    }

    pub fn ignores_everything(&self) -> bool {
        self.ignore.start().is_at_an_end() || self.varying.start().is_at_an_end()
    }

    /// The value without what is ignored, and with unordered lists sorted.
    pub fn read(&self, json: &str) -> serde_json::Result<Value> {
        read(json, &self.start(&self.unordered), self.all_unordered, 0)
    }

    /// The value in the host's own order, so that it can be judged under other rules.
    /// `None` if that is what [`Self::read`] gives.
    pub fn read_in_order(&self, json: &str) -> Option<Value> {
        let sorts = self.all_unordered || !self.unordered.is_empty();
        sorts.then(|| read(json, &self.start(&self.shuffled), false, 0).ok())?
    }

    fn start<'a>(&'a self, unordered: &'a Pointers) -> Cursors<'a> {
        Cursors { ignore: self.ignore.start(), varying: self.varying.start(), unordered: unordered.start() }
    }
}

/// Where a part of a value is, in each set of pointers.
struct Cursors<'a> {
    ignore: Cursor<'a>,
    varying: Cursor<'a>,
    unordered: Cursor<'a>,
}

impl Cursors<'_> {
    fn step(&self, step: &impl ToCompactString) -> Self {
        Self {
            ignore: self.ignore.step(step),
            varying: self.varying.step(step),
            unordered: self.unordered.step(step),
        }
    }
}

fn exactly(step: &Step) -> Wanted {
    match step {
        Step::Key(key) | Step::Entry(key) => Wanted::Key((*key).into()),
        Step::Index(index) => Wanted::Key(index.to_compact_string()),
        Step::SortedIndex(_) => Wanted::Any,
    }
}

fn made_up_ids(old: &Value, again: &Value, path: &[Step]) -> Ids {
    let runs = [old, again].map(|value| objects_at(value, path));
    let keys = |run: &[&Fields]| -> BTreeSet<_> {
        run.iter().copied().flatten().map(|(key, _)| key.clone()).collect()
    };
    let ids = Ids { except: &keys(&runs[0]) & &keys(&runs[1]), are_counted: false };
    // Made-up keys can decide the order of a sorted list's items.
    let [before, after] = runs.map(|run| {
        let mut counts: Vec<_> =
            run.iter().map(|fields| fields.iter().filter(|(key, _)| ids.has(key)).count()).collect();
        counts.sort_unstable();
        counts
    });
    Ids { are_counted: before == after, ..ids }
}

type Fields = [(CompactString, Value)];

fn objects_at<'a>(value: &'a Value, path: &[Step]) -> Vec<&'a Fields> {
    let inner = match (value, path.first()) {
        (Value::Object(fields), None) => return vec![fields],
        (Value::Object(fields), Some(Step::Key(key) | Step::Entry(key))) => {
            fields.binary_search_by(|field| field.0.as_str().cmp(key)).ok().map(|place| &fields[place].1)
        }
        (Value::List(items, _), Some(Step::Index(index))) => items.get(*index),
        // What is learnt about one item of a sorted list holds for all of them.
        (Value::List(items, _), Some(Step::SortedIndex(_))) => {
            return items.iter().flat_map(|item| objects_at(item, &path[1..])).collect();
        }
        _ => None,
    };
    inner.map(|inner| objects_at(inner, &path[1..])).unwrap_or_default()
}

fn read(json: &str, at: &Cursors, all_unordered: bool, depth: usize) -> serde_json::Result<Value> {
    if depth > MAX_DEPTH {
        return Err(Error::custom("it is nested too deeply"));
    }
    let part = |json: &RawValue, at: Cursors| {
        let masked = |value: Value| if at.varying.is_at_an_end() { value.masked() } else { value };
        (!at.ignore.is_at_an_end())
            .then(|| read(json.get(), &at, all_unordered, depth + 1).map(masked))
            .transpose()
    };
    let list = |json: &str, is_unordered: bool| {
        let given: Vec<&RawValue> = serde_json::from_str(json)?;
        let mut items = Vec::with_capacity(given.len());
        for (index, json) in given.into_iter().enumerate() {
            if let Some(item) = part(json, at.step(&index))? {
                // An ignored item leaves a null, so that those after it keep their places.
                if !is_unordered {
                    items.resize(index, Value::Null);
                }
                items.push(item);
            }
        }
        if is_unordered {
            items.sort_unstable();
        }
        Ok(Value::List(items, is_unordered))
    };
    Ok(match json.as_bytes().first() {
        Some(b'{') => {
            let given: BTreeMap<AnyText, &RawValue> = serde_json::from_str(json)?;
            if given.len() == 1
                && let Some((key, json)) = given.first_key_value()
            {
                if let Some(number) = number_from_field(&key.0, json.get()) {
                    return Ok(number);
                }
                if key.0 == "$set" && json.get().starts_with('[') {
                    return list(json.get(), true);
                }
            }
            let mut fields = Vec::with_capacity(given.len());
            let made_up =
                at.ignore.counted_ids().map_or(0, |ids| given.keys().filter(|key| ids.has(&key.0)).count());
            for (AnyText(key), json) in given {
                if let Some(value) = part(json, at.step(&key))? {
                    fields.push((key, value));
                }
            }
            // Nothing says which made-up key is which, so each stands as a null in one list.
            if made_up > 0
                && let Err(place) = fields.binary_search_by(|(key, _)| key.as_str().cmp(MADE_UP))
            {
                fields.insert(place, (MADE_UP.into(), Value::List(vec![Value::Null; made_up], false)));
            }
            Value::Object(fields)
        }
        Some(b'[') => list(json, all_unordered || at.unordered.is_at_an_end())?,
        Some(b'"') if !json.as_bytes().contains(&b'\\') => Value::Text(json.trim_matches('"').into()),
        Some(b'"') => Value::Text(serde_json::from_str::<AnyText>(json)?.0),
        Some(b'-' | b'0'..=b'9') => Value::Number(Number::new(json)),
        Some(b't') => Value::Flag(true),
        Some(b'f') => Value::Flag(false),
        _ => Value::Null,
    })
}

/// The number that an object with this one field stands for, as in MongoDB's Extended JSON.
fn number_from_field(key: &str, json: &str) -> Option<Value> {
    let text = json
        .strip_prefix('"')
        .filter(|_| [NotFinite::KEY, "$numberDecimal"].contains(&key))?
        .strip_suffix('"')?;
    if let Some(number) = NotFinite::ALL.into_iter().find(|number| number.word() == text) {
        return Some(Value::NotFinite(number));
    }
    let digits = serde_json::from_str::<&RawValue>(text).ok()?.get();
    digits
        .starts_with(|first: char| first == '-' || first.is_ascii_digit())
        .then(|| Value::Number(Number::new(digits)))
}
