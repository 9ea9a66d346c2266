//! Finding every place where two values differ.

use compact_str::CompactString;

use super::pairing::{Leftovers, is_close, leftovers};
use super::pointer::Step;
use super::{Value, change};
use crate::compare::difference::ValueChange;

/// An object with more keys than this is a table, whose keys are data.
const MAX_FIELDS: usize = 256;
/// How many items of an unordered list are tried as the counterpart of one that has no equal.
const MAX_TRIED: usize = 64;

/// One place where two values differ. A side that lacks it is `None`.
pub(in crate::compare) struct Place<'a, 'path> {
    pub path: &'path [Step<'a>],
    pub change: ValueChange,
    pub old: Option<&'a Value>,
    pub new: Option<&'a Value>,
}

/// Calls `found` for each place, and so never if the two are equal.
pub(in crate::compare) fn differences<'a>(
    old: &'a Value,
    new: &'a Value,
    tolerance: Option<f64>,
    found: &mut dyn FnMut(Place<'a, '_>),
) {
    Walk { tolerance, path: Vec::new(), found }.both(old, new);
}

struct Walk<'a, 'found> {
    tolerance: Option<f64>,
    path: Vec<Step<'a>>,
    found: &'found mut dyn FnMut(Place<'a, '_>),
}

impl<'a> Walk<'a, '_> {
    fn both(&mut self, old: &'a Value, new: &'a Value) {
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => self.objects(old, new),
            _ if is_close(old, new, self.tolerance) => {}
            (Value::List(old, true), Value::List(new, _)) | (Value::List(old, _), Value::List(new, true)) => {
                self.unordered_lists(old, new)
            }
            (Value::List(before, _), Value::List(after, _)) => {
                if before.len() == after.len() && leftovers(before, after, self.tolerance).old.is_empty() {
                    self.report(ValueChange::Order, Some(old), Some(new));
                } else {
                    self.lists(before, after);
                }
            }
            _ => self.report(change::between(old, new), Some(old), Some(new)),
        }
    }

    fn report(&mut self, change: ValueChange, old: Option<&'a Value>, new: Option<&'a Value>) {
        (self.found)(Place { path: &self.path, change, old, new });
    }

    fn descend(&mut self, step: Step<'a>, old: Option<&'a Value>, new: Option<&'a Value>) {
        self.path.push(step);
        match (old, new) {
            (Some(old), Some(new)) => self.both(old, new),
            (Some(_), None) => self.report(ValueChange::Removed, old, new),
            (None, _) => self.report(ValueChange::Added, old, new),
        }
        self.path.pop();
    }

    fn objects(&mut self, old: &'a [(CompactString, Value)], new: &'a [(CompactString, Value)]) {
        let step = if old.len().max(new.len()) > MAX_FIELDS { Step::Entry } else { Step::Key };
        let mut sides = [old, new].map(|fields| fields.iter().peekable());
        while let Some(key) =
            sides.iter_mut().filter_map(|side| side.peek().copied()).map(|field| &field.0).min()
        {
            let [old, new] =
                sides.each_mut().map(|side| side.next_if(|field| field.0 == key).map(|field| &field.1));
            self.descend(step(key), old, new);
        }
    }

    /// One item more or less is one difference, and does not make all after it differ.
    fn lists(&mut self, old: &'a [Value], new: &'a [Value]) {
        let (short, long) = if old.len() < new.len() { (old, new) } else { (new, old) };
        let mut extra = Vec::new();
        if short.len() < long.len() {
            let mut wanted = short.iter().peekable();
            let is_extra = |index: &usize| {
                wanted.next_if(|item| is_close(item, &long[*index], self.tolerance)).is_none()
            };
            extra.extend((0..long.len()).filter(is_extra));
        }
        if extra.is_empty() || extra.len() > long.len() - short.len() {
            for index in 0..long.len() {
                self.descend(Step::Index(index), old.get(index), new.get(index));
            }
            return;
        }
        for index in extra {
            let only_in = |side: &'a [Value]| side.get(index).filter(|_| side.len() == long.len());
            self.descend(Step::Index(index), only_in(old), only_in(new));
        }
    }

    /// Items that have no equal are set beside those that they are most like.
    fn unordered_lists(&mut self, old: &'a [Value], new: &'a [Value]) {
        let Leftovers { old: old_left, new: new_left } = leftovers(old, new, self.tolerance);
        let old_is_short = old_left.len() <= new_left.len();
        let (short, long) = if old_is_short { (old_left, new_left) } else { (new_left, old_left) };
        let mut long = std::collections::VecDeque::from(long);
        let sides = |short: usize, long: usize| if old_is_short { (short, long) } else { (long, short) };
        for item in short {
            let likeness = |place: &usize| {
                let (before, after) = sides(item, long[*place]);
                equal_parts(&old[before], &new[after])
            };
            let best = (0..long.len().min(MAX_TRIED)).rev().max_by_key(likeness);
            if let Some(other) = best.and_then(|place| long.remove(place)) {
                let (before, after) = sides(item, other);
                self.descend(Step::SortedIndex(before), old.get(before), new.get(after));
            }
        }
        for index in long {
            let before = old.get(index).filter(|_| !old_is_short);
            self.descend(Step::SortedIndex(index), before, new.get(index).filter(|_| old_is_short));
        }
    }
}

fn equal_parts(old: &Value, new: &Value) -> usize {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().zip(new).filter(|(old, new)| old == new).count()
        }
        (Value::List(old, _), Value::List(new, _)) => {
            old.iter().zip(new).filter(|(old, new)| old == new).count()
        }
        _ => 0,
    }
}
