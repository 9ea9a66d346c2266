//! A comparison that a host made itself.

use serde_json::value::RawValue;

use super::text::{Id, Key};
use super::time::Time;
use crate::de::read::schema;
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
        /// When it was compared. Default now.
        at: Option<Time>,
        /// The version of the code. Another version restarts the clean run.
        version: Option<Key>,
        /// Kept with a divergence, as given.
        inputs: AnyJson,
    }
}

/// JSON as it was written, so that no digit is lost. Null is a value here; `None` is an absent key.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub(crate) struct AnyJson(pub Option<Box<RawValue>>);

impl AnyJson {
    pub fn text(&self) -> Option<&str> {
        self.0.as_deref().map(RawValue::get)
    }
}

impl PartialEq for AnyJson {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Field for AnyJson {
    fn read<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        serde::Deserialize::deserialize(input).map(|json| Self(Some(json)))
    }
}

schema!(AnyJson, {});
