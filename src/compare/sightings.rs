//! What is known of all the sightings of one divergence: enough to say later whether a ruling covers each.

use std::fmt::Write;

use compact_str::CompactString;

use super::Comparison;
use super::difference::{Difference, ValueClass};
use super::evidence::Seen;
use crate::de::words::words;
use crate::model::time::Time;
use crate::model::traits::{Conditions, Traits};

/// Past this many distinct sets of traits, the last stands for what the rest have in common.
const MAX_TRAIT_SETS: usize = 8;
const MAX_PARTS: usize = 64;

/// One of the things that make two answers differ. A divergence is waived when each of its parts is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part {
    /// A reason code of the new answer.
    Reason(CompactString),
    Difference(Difference),
    /// All that has no reason or pointer: the answer as a whole, or parts that were cut off.
    Rest,
}

impl Part {
    pub fn all_of(comparison: &Comparison, class: Option<&ValueClass>) -> Vec<Self> {
        if let Some(class) = class {
            return Self::of_values(class);
        }
        if comparison.reasons.codes(comparison.answer).next().is_none() {
            return vec![Self::Rest];
        }
        let mut parts: Vec<_> = comparison
            .reasons
            .codes_and_unknowns(comparison.answer)
            .map(|code| Self::Reason(code.into()))
            .collect();
        parts.sort_unstable();
        parts
    }

    pub fn of_values(class: &ValueClass) -> Vec<Self> {
        let rest = (class.is_cut || class.differences.is_empty()).then_some(Self::Rest);
        class.differences.iter().cloned().map(Self::Difference).chain(rest).collect()
    }

    pub fn is_missing_fact(&self) -> bool {
        matches!(self, Self::Reason(code) if code.ends_with("_unknown"))
    }

    /// As the log stores them: JSON, with a reason as a string, a difference as a pair and the rest as null.
    pub fn store(parts: &[Self]) -> String {
        let mut json = String::from("[");
        for (index, part) in parts.iter().enumerate() {
            json.extend((index > 0).then_some(','));
            let _ = match part {
                Self::Reason(code) => write!(json, "\"{code}\""),
                Self::Difference(Difference { pointer, change }) => {
                    write!(json, "[{},\"{change}\"]", serde_json::Value::from(&**pointer))
                }
                Self::Rest => write!(json, "null"),
            };
        }
        json + "]"
    }

    pub fn from_stored(json: &str) -> serde_json::Result<Vec<Self>> {
        #[derive(serde::Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Reason(CompactString),
            Difference(Difference),
        }
        let part = |stored| match stored {
            Some(Stored::Reason(code)) => Self::Reason(code),
            Some(Stored::Difference(difference)) => Self::Difference(difference),
            None => Self::Rest,
        };
        Ok(serde_json::from_str::<Vec<_>>(json)?.into_iter().map(part).collect())
    }
}

words! {
    /// What the binding's next comparison did after each sighting. A later one outweighs an earlier one.
    pub(crate) enum Sequel {
        Agreed = "agreed",
        /// The last sighting has had none yet.
        Pending = "pending",
        Diverged = "diverged",
    }
}

impl Sequel {
    pub fn is_brief(self) -> Option<bool> {
        (self != Self::Pending).then_some(self == Self::Agreed)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sightings {
    pub seen: Seen,
    /// By the writer's clock, when one was last reported. An outdated report moves this too.
    pub reported_at: Time,
    /// The number of the log's write that did so.
    pub write: u64,
    pub sequel: Sequel,
    /// Sorted, and never empty.
    pub parts: Vec<Part>,
    /// The distinct sets of traits that they had. Never empty.
    pub traits: Vec<Traits>,
}

impl Sightings {
    pub fn merge(&mut self, other: &Self) {
        self.seen.merge(other.seen);
        self.reported_at = self.reported_at.max(other.reported_at);
        self.write = self.write.max(other.write);
        self.sequel = self.sequel.max(other.sequel);
        self.add_parts(&other.parts);
        other.traits.iter().for_each(|traits| self.add_traits(traits));
    }

    pub fn add_parts(&mut self, parts: &[Part]) {
        if self.parts != parts {
            self.parts.extend_from_slice(parts);
            self.parts.sort_unstable();
            self.parts.dedup();
            if self.parts.len() > MAX_PARTS {
                self.parts.truncate(MAX_PARTS - 1);
                self.parts.push(Part::Rest);
            }
        }
    }

    pub fn add_traits(&mut self, traits: &Traits) {
        if !self.traits.contains(traits) {
            match self.traits.get_mut(MAX_TRAIT_SETS - 1) {
                Some(last) => *last = last.common(traits),
                None => self.traits.push(traits.clone()),
            }
        }
    }

    /// The traits that held at every sighting, but for `brief`.
    pub fn common_traits(&self) -> Traits {
        let mut sets = self.traits.iter();
        let first = sets.next().cloned().unwrap_or_else(Traits::unknown);
        sets.fold(first, |common, traits| common.common(traits))
    }

    /// Whether the conditions are known to have held at every sighting.
    pub fn always(&self, conditions: &Conditions) -> bool {
        conditions.is_empty()
            || self
                .traits
                .iter()
                .all(|traits| conditions.hold(&self.with_brief(traits.clone())) == Some(true))
    }

    pub fn with_brief(&self, mut traits: Traits) -> Traits {
        traits.set_brief(self.sequel.is_brief());
        traits
    }
}
