//! What is known of all the sightings of one divergence: enough to say later whether a ruling covers each.

use compact_str::CompactString;
use serde::de::value::SeqAccessDeserializer;
use smallvec::{SmallVec, smallvec};

use super::Comparison;
use super::difference::{Difference, ValueClass};
use super::evidence::Seen;
use crate::de::words::words;
use crate::model::time::Time;
use crate::model::traits::{Conditions, SharedTraits, Traits};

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

pub(crate) type Parts = SmallVec<[Part; 1]>;

impl Part {
    pub fn all_of(comparison: &Comparison, class: Option<&ValueClass>) -> Parts {
        if let Some(class) = class {
            return Self::of_values(class);
        }
        if comparison.reasons.codes(comparison.answer).next().is_none() {
            return smallvec![Self::Rest];
        }
        let mut parts: Parts = comparison
            .reasons
            .codes_and_unknowns(comparison.answer)
            .map(|code| Self::Reason(code.into()))
            .collect();
        parts.sort_unstable();
        parts
    }

    pub fn of_values(class: &ValueClass) -> Parts {
        let rest = (class.is_cut || class.differences.is_empty()).then_some(Self::Rest);
        class.differences.iter().cloned().map(Self::Difference).chain(rest).collect()
    }

    pub fn is_missing_fact(&self) -> bool {
        matches!(self, Self::Reason(code) if code.ends_with("_unknown"))
    }

    /// As the log stores them: JSON, with a reason as a string, a difference as a pair and the rest as null.
    pub fn store(parts: &[Self]) -> CompactString {
        let mut json = CompactString::const_new("[");
        for (index, part) in parts.iter().enumerate() {
            json.extend((index > 0).then_some(','));
            match part {
                Self::Reason(code) => json.extend(["\"", code, "\""]),
                Self::Difference(Difference { pointer, change }) => {
                    let pointer = serde_json::to_string(pointer).unwrap_or_default();
                    json.extend(["[", &pointer, ",\"", change.as_str(), "\"]"]);
                }
                Self::Rest => json.push_str("null"),
            }
        }
        json + "]"
    }

    pub fn from_stored(json: &str) -> serde_json::Result<Parts> {
        serde_json::from_str(json)
    }
}

/// By hand, as serde's untagged enums are several times slower.
impl<'de> serde::Deserialize<'de> for Part {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct PartVisitor;

        impl<'de> serde::de::Visitor<'de> for PartVisitor {
            type Value = Part;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a reason, a difference or null")
            }
            fn visit_unit<E>(self) -> Result<Part, E> {
                Ok(Part::Rest)
            }
            fn visit_str<E>(self, code: &str) -> Result<Part, E> {
                Ok(Part::Reason(code.into()))
            }
            fn visit_seq<A: serde::de::SeqAccess<'de>>(self, pair: A) -> Result<Part, A::Error> {
                serde::Deserialize::deserialize(SeqAccessDeserializer::new(pair)).map(Part::Difference)
            }
        }

        input.deserialize_any(PartVisitor)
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
    pub parts: Parts,
    /// The distinct sets of traits that they had. Never empty.
    pub traits: SmallVec<[SharedTraits; 1]>,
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
        if *self.parts != *parts {
            self.parts.extend(parts.iter().cloned());
            self.parts.sort_unstable();
            self.parts.dedup();
            if self.parts.len() > MAX_PARTS {
                self.parts.truncate(MAX_PARTS - 1);
                self.parts.push(Part::Rest);
            }
        }
    }

    pub fn add_traits(&mut self, traits: &SharedTraits) {
        if !self.traits.contains(traits) {
            match self.traits.get_mut(MAX_TRAIT_SETS - 1) {
                Some(last) => *last = last.common(traits).into(),
                None => self.traits.push(traits.clone()),
            }
        }
    }

    /// The traits that held at every sighting, but for `brief`.
    pub fn common_traits(&self) -> Traits {
        let mut sets = self.traits.iter();
        let first = sets.next().map_or_else(Traits::unknown, |first| Traits::clone(first));
        sets.fold(first, |common, traits| common.common(traits))
    }

    /// Leaves only the traits that held at every sighting.
    pub fn merge_traits(&mut self) {
        if self.traits.len() > 1 {
            self.traits = smallvec![self.common_traits().into()];
        }
    }

    /// Whether the conditions are known to have held at every sighting.
    pub fn always(&self, conditions: &Conditions) -> bool {
        conditions.is_empty()
            || self
                .traits
                .iter()
                .all(|traits| conditions.hold(&self.with_brief(Traits::clone(traits))) == Some(true))
    }

    pub fn with_brief(&self, mut traits: Traits) -> Traits {
        traits.set_brief(self.sequel.is_brief());
        traits
    }
}
