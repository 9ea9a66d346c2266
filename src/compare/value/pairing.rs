//! Equality within a tolerance, and pairing up the items of two lists whose order is noise.
//!
//! Closeness is not transitive, so neither sorting nor taking the first fit finds every pairing. Items are
//! split into groups between which no pair is possible, and each group gets a maximum bipartite matching.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use super::Value;
use crate::model::text::hash;

pub(super) fn is_close(old: &Value, new: &Value, tolerance: Option<f64>) -> bool {
    let Some(limit) = tolerance else { return old == new };
    match (old, new) {
        (Value::Number(old), Value::Number(new)) => old == new || old.is_within(limit, new),
        (Value::List(old, true), Value::List(new, _)) if old.len() == new.len() && old.len() > 1 => {
            old == new || leftovers(old, new, tolerance).old.is_empty()
        }
        (Value::List(old, _), Value::List(new, _)) if old.len() == new.len() => {
            old.iter().zip(new).all(|(old, new)| is_close(old, new, tolerance))
        }
        (Value::Object(old), Value::Object(new)) if old.len() == new.len() => {
            old.iter().zip(new).all(|(old, new)| old.0 == new.0 && is_close(&old.1, &new.1, tolerance))
        }
        _ => old == new,
    }
}

/// The places of the items that a largest pairing leaves over, in order.
#[derive(Default)]
pub(super) struct Leftovers {
    pub old: Vec<usize>,
    pub new: Vec<usize>,
}

/// Two items can be close only if they have the same shape, and each of their numbers is close.
struct Item<'a> {
    value: &'a Value,
    is_new: bool,
    place: usize,
    shape: u64,
    numbers: Vec<f64>,
}

pub(super) fn leftovers(old: &[Value], new: &[Value], tolerance: Option<f64>) -> Leftovers {
    let mut items = Vec::with_capacity(old.len() + new.len());
    for (list, is_new) in [(old, false), (new, true)] {
        for (place, value) in list.iter().enumerate() {
            let mut numbers = Vec::new();
            let shape = shape(value, tolerance.is_some(), &mut numbers);
            items.push(Item { value, is_new, place, shape, numbers });
        }
    }
    items.sort_by_key(|item| (item.shape, item.numbers.len()));
    let limit = tolerance.unwrap_or_default();
    let mut left = Leftovers::default();
    for alike in
        items.chunk_by_mut(|one, other| (one.shape, one.numbers.len()) == (other.shape, other.numbers.len()))
    {
        let axes = alike[0].numbers.len();
        let mut groups = vec![alike];
        for axis in 0..axes {
            groups = groups.into_iter().flat_map(|group| split_at_gaps(group, axis, limit)).collect();
        }
        for group in groups {
            Matching::new(group, tolerance).leave_over(&mut left);
        }
    }
    left.old.sort_unstable();
    left.new.sort_unstable();
    left
}

/// A hash of all that must be equal. Numbers that need only be close are collected instead.
fn shape(value: &Value, is_tolerant: bool, numbers: &mut Vec<f64>) -> u64 {
    let mix = |left: u64, right: u64| hash(&(u128::from(left) << 64 | u128::from(right)).to_le_bytes());
    match value {
        Value::Number(number) if is_tolerant => {
            numbers.push(number.approximate().clamp(f64::MIN, f64::MAX));
            0
        }
        Value::Number(number) => mix(0, hash(number.0.as_bytes())),
        Value::Null => 1,
        Value::Noisy(kind) => hash(kind.as_bytes()),
        Value::Flag(flag) => mix(2, u64::from(*flag)),
        Value::NotFinite(number) => mix(3, *number as u64),
        Value::Text(text) => hash(text.as_bytes()),
        Value::List(items, false) => {
            items.iter().fold(4, |all, item| mix(all, shape(item, is_tolerant, numbers)))
        }
        Value::List(items, true) => {
            // If two such lists can be paired, so can their numbers in sorted order.
            let start = numbers.len();
            let sum = items
                .iter()
                .fold(0, |sum: u64, item| sum.wrapping_add(mix(5, shape(item, is_tolerant, numbers))));
            numbers[start..].sort_unstable_by(f64::total_cmp);
            sum
        }
        Value::Object(fields) => fields.iter().fold(6, |all, (key, value)| {
            mix(mix(all, hash(key.as_bytes())), shape(value, is_tolerant, numbers))
        }),
    }
}

/// Whether `high` is certainly more than the tolerance above `low`, whatever was lost in reading them as floats.
fn is_beyond(low: f64, high: f64, tolerance: f64) -> bool {
    high - low > 1.125 * tolerance + 4.0 * f64::EPSILON * low.abs().max(high.abs())
}

fn split_at_gaps<'group, 'a>(
    group: &'group mut [Item<'a>],
    axis: usize,
    tolerance: f64,
) -> impl Iterator<Item = &'group mut [Item<'a>]> {
    group.sort_by(|one, other| one.numbers[axis].total_cmp(&other.numbers[axis]));
    group.chunk_by_mut(move |low, high| !is_beyond(low.numbers[axis], high.numbers[axis], tolerance))
}

/// Kuhn's algorithm, which looks only at items that are near along the axis where the group is widest.
struct Matching<'group, 'a> {
    old: Vec<&'group Item<'a>>,
    new: Vec<&'group Item<'a>>,
    axis: Option<usize>,
    tolerance: Option<f64>,
    /// For each new item, the old one that it is paired with.
    partners: Vec<usize>,
    free: BTreeSet<usize>,
    /// Paired new items that a search may still pass through.
    open: BTreeSet<usize>,
}

impl<'group, 'a> Matching<'group, 'a> {
    fn new(group: &'group mut [Item<'a>], tolerance: Option<f64>) -> Self {
        let width = |axis: &usize| {
            let along = || group.iter().map(|item| item.numbers[*axis]);
            along().fold(f64::MIN, f64::max) - along().fold(f64::MAX, f64::min)
        };
        let axis = (0..group[0].numbers.len()).max_by(|one, other| width(one).total_cmp(&width(other)));
        if let Some(axis) = axis {
            group.sort_by(|one, other| one.numbers[axis].total_cmp(&other.numbers[axis]));
        }
        let (new, old): (Vec<_>, Vec<_>) = group.iter().partition(|item| item.is_new);
        let free = (0..new.len()).collect();
        Self { partners: vec![0; new.len()], free, open: BTreeSet::new(), old, new, axis, tolerance }
    }

    fn leave_over(mut self, left: &mut Leftovers) {
        for item in 0..self.old.len() {
            if !self.pair(item) {
                left.old.push(self.old[item].place);
            }
        }
        left.new.extend(self.free.iter().map(|item| self.new[*item].place));
    }

    fn near(&self, old: usize) -> Range<usize> {
        let (Some(axis), Some(limit)) = (self.axis, self.tolerance) else { return 0..self.new.len() };
        let at = self.old[old].numbers[axis];
        let start = self.new.partition_point(|item| is_beyond(item.numbers[axis], at, limit));
        start..start + self.new[start..].partition_point(|item| !is_beyond(at, item.numbers[axis], limit))
    }

    /// Looks for a free item, moving earlier pairs along if that makes room.
    fn pair(&mut self, first: usize) -> bool {
        // Each new item that was passed through, and the entry here that led to it.
        let mut passed: Vec<(usize, Option<usize>)> = Vec::new();
        let mut waiting = VecDeque::from([None]);
        while let Some(entry) = waiting.pop_front() {
            let old = entry.map_or(first, |entry: usize| self.partners[passed[entry].0]);
            let near = self.near(old);
            let fits = |new: &usize| is_close(self.old[old].value, self.new[*new].value, self.tolerance);
            if let Some(mut new) = self.free.range(near.clone()).copied().find(fits) {
                self.free.remove(&new);
                self.open.insert(new);
                self.open.extend(passed.iter().map(|(new, _)| *new));
                let mut entry = entry;
                while let Some((taken, earlier)) = entry.map(|entry| passed[entry]) {
                    self.partners[new] = self.partners[taken];
                    new = taken;
                    entry = earlier;
                }
                self.partners[new] = first;
                return true;
            }
            for new in self.open.range(near).copied().filter(fits).collect::<Vec<_>>() {
                self.open.remove(&new);
                waiting.push_back(Some(passed.len()));
                passed.push((new, entry));
            }
        }
        // What a failed search passed through leads to no free item, now or later, so it stays closed.
        false
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::Noise;
    use super::*;

    fn list(points: &[(u32, u32)]) -> Vec<Value> {
        points.iter().map(|(x, y)| Noise::default().read(&format!("[{x},{y}]")).unwrap()).collect()
    }

    fn most_pairs(old: &[(u32, u32)], new: &[(u32, u32)]) -> usize {
        let Some((first, rest)) = old.split_first() else { return 0 };
        let fits =
            |place: &usize| first.0.abs_diff(new[*place].0) <= 1 && first.1.abs_diff(new[*place].1) <= 1;
        let with = |place| 1 + most_pairs(rest, &[&new[..place], &new[place + 1..]].concat());
        (0..new.len()).filter(fits).map(with).fold(most_pairs(rest, new), usize::max)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn as_many_are_paired_as_by_trying_every_way(
            old in prop::collection::vec((0..5u32, 0..4u32), 0..7),
            new in prop::collection::vec((0..5u32, 0..4u32), 0..7),
        ) {
            let left = leftovers(&list(&old), &list(&new), Some(1.0));
            let pairs = most_pairs(&old, &new);
            prop_assert_eq!((left.old.len(), left.new.len()), (old.len() - pairs, new.len() - pairs));
        }
    }

    #[test]
    fn a_long_list_with_ties_is_paired() {
        let points =
            |jitter: u32| (0..20_000).map(|id| (id % 3 * 10 + id % jitter % 2, id * 5)).collect::<Vec<_>>();
        assert!(leftovers(&list(&points(5)), &list(&points(7)), Some(1.0)).old.is_empty());
    }
}
