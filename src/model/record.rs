//! A comparison that a host made itself.

use std::hash::{Hash, Hasher};

use compact_str::CompactString;
use serde_json::value::RawValue;

use super::text::{Id, Key};
use super::time::Time;
use super::traits::Tags;
use crate::de::read::{Optional, Read, schema};
use crate::de::row::{Field, row};

row! {
    /// One line for `assess record`: what the old code and the new code gave for the same input.
    #[schemars(title = "Record", extend("required" = ["binding", "surface"]))]
    pub(crate) struct Record: Open {
        /// What was asked about, such as an order's id.
        binding: Id,
        /// The question, such as `price`.
        surface: Id,
        /// Any JSON.
        old: AnyJson,
        /// Any JSON.
        new: AnyJson,
        /// In place of `old`: the kind of error that the old code raised.
        old_error: Option<Key>,
        /// In place of `new`: the kind of error that the new code raised.
        new_error: Option<Key>,
        /// What the old code gave when it was run again. Where that differs from `old`, the line has noise.
        old_again: AnyJson,
        /// In place of `old_again`: the kind of error that the second run raised.
        old_again_error: Option<Key>,
        /// How long the old code took, in milliseconds.
        old_ms: Option<f64>,
        /// How long the new code took, in milliseconds.
        new_ms: Option<f64>,
        /// Short words, numbers and flags that may explain a divergence.
        tags: Tags,
        /// When it was compared. Default now, or the time of a file that is over an hour old.
        at: Option<Time>,
        /// The version of the code. Another version restarts the clean run.
        version: Option<Key>,
        /// Kept with a divergence, as given.
        inputs: AnyJson,
    }
}

row! {
    /// What can tell that a faulty line diverges.
    struct Sides: Open {
        binding: Id,
        surface: Id,
        old: AnyJson,
        new: AnyJson,
        old_error: AnyJson,
        new_error: AnyJson,
        old_again: AnyJson,
        old_again_error: AnyJson,
        at: AnyJson,
        version: AnyJson,
        inputs: AnyJson,
    }
}

/// The part of a record that has no bearing on how its sides compare.
pub(crate) struct Call {
    pub binding: CompactString,
    pub at: Option<Time>,
    pub old_ms: Option<f64>,
    pub new_ms: Option<f64>,
}

impl Record {
    /// As much of a rejected line as can be compared. If it has no new value, the new code failed.
    pub fn salvage(json: &[u8]) -> Option<Self> {
        fn read<T: Read>(json: &AnyJson) -> serde_json::Result<Option<T>> {
            serde_json::from_str::<Optional<T>>(json.text().unwrap_or("null")).map(|value| value.0)
        }

        let sides: Sides = serde_json::from_slice(json).ok()?;
        let unreadable = || Key::new("unreadable".into());
        let error = |json| read(json).unwrap_or_else(|_| (json.text() != Some("false")).then(unreadable));
        Some(Self {
            binding: sides.binding,
            surface: sides.surface,
            old: sides.old,
            old_error: error(&sides.old_error),
            new_error: error(&sides.new_error).or_else(|| sides.new.text().is_none().then(unreadable)),
            new: sides.new,
            old_again: sides.old_again,
            old_again_error: read(&sides.old_again_error).unwrap_or_default(),
            at: read(&sides.at).unwrap_or_default(),
            version: read(&sides.version).unwrap_or_default(),
            inputs: sides.inputs,
            ..Self::default()
        })
    }

    /// Leaves only what its judgement depends on. An error starts with the field at fault.
    #[inline(always)]
    pub fn take_call(&mut self) -> Result<Call, String> {
        if self.binding.0.is_empty() || self.surface.0.is_empty() {
            let field = if self.surface.0.is_empty() { "surface" } else { "binding" };
            return Err(format!(
                "{field}: is missing; each line needs `binding`, `surface`, `old` and `new`"
            ));
        }
        // Only a divergence keeps its inputs.
        if self.inputs.0.is_some() && self.is_same_to_the_letter() {
            self.inputs = AnyJson::default();
        }
        Ok(Call {
            binding: std::mem::take(&mut self.binding.0),
            at: self.at.take(),
            old_ms: self.old_ms.take(),
            new_ms: self.new_ms.take(),
        })
    }

    pub fn old_ran_again(&self) -> bool {
        self.old_again.text().is_some() || self.old_again_error.is_some()
    }

    /// Whether neither side failed, and both are written alike.
    pub fn is_same_to_the_letter(&self) -> bool {
        self.old_error.is_none() && self.new_error.is_none() && self.old == self.new
    }
}

/// A timing is never NaN.
impl Eq for Record {}

/// A field that is left out here only makes records that differ in it slower to find.
impl Hash for Record {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let values = [&self.old, &self.new, &self.old_again, &self.inputs].map(AnyJson::text);
        let keys = [&self.old_error, &self.new_error, &self.old_again_error, &self.version];
        hasher.write(self.surface.0.as_bytes());
        values.into_iter().flatten().for_each(|json| hasher.write(json.as_bytes()));
        keys.into_iter().flatten().for_each(|key| key.hash(hasher));
        self.tags.hash(hasher);
    }
}

/// JSON as it was written, so that no digit is lost. Null is a value here; `None` is an absent key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AnyJson(Option<CompactString>);

impl AnyJson {
    pub fn text(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl From<&RawValue> for AnyJson {
    fn from(json: &RawValue) -> Self {
        Self(Some(json.get().into()))
    }
}

impl serde::Serialize for AnyJson {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = self.text().map(serde_json::from_str::<&RawValue>).transpose();
        json.map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl Field for AnyJson {
    fn fill<'de, D: serde::Deserializer<'de>>(&mut self, input: D) -> Result<(), D::Error> {
        serde::Deserialize::deserialize(input).map(|json: &RawValue| *self = json.into())
    }
}

schema!(AnyJson, {});

/// The numbers that JSON lacks. Each has a stand-in, which is that of MongoDB's Extended JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NotFinite {
    NegativeInfinity,
    Infinity,
    Nan,
}

impl NotFinite {
    pub const ALL: [Self; 3] = [Self::NegativeInfinity, Self::Infinity, Self::Nan];
    /// The only key of a stand-in.
    pub const KEY: &str = "$numberDouble";

    pub fn of(number: f64) -> Option<Self> {
        match number {
            f64::INFINITY => Some(Self::Infinity),
            f64::NEG_INFINITY => Some(Self::NegativeInfinity),
            _ => number.is_nan().then_some(Self::Nan),
        }
    }

    /// As Python and JavaScript write it.
    pub fn word(self) -> &'static str {
        ["-Infinity", "Infinity", "NaN"][self as usize]
    }

    pub fn json(self) -> &'static str {
        match self {
            Self::NegativeInfinity => r#"{"$numberDouble":"-Infinity"}"#,
            Self::Infinity => r#"{"$numberDouble":"Infinity"}"#,
            Self::Nan => r#"{"$numberDouble":"NaN"}"#,
        }
    }
}
