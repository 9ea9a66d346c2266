//! The values that a recorded row keeps, as one JSON object. Nothing else holds them, so a purge removes them.
//!
//! `differences` has the `pointer`, `change`, `old` and `new` of each place. `old` and `new`, or `old_error` and
//! `new_error`, are the whole sides if they are small enough, and `ignored` is what the policy took out of them.
//! `old_ran_again` says that a second run of the old code did not show these differences to be noise.

use crate::compare::difference::Side;
use crate::compare::value::{Place, SHOWN, Value, concrete, write_string};
use crate::de::row::row;
use crate::model::record::{AnyJson, NotFinite};
use crate::model::text::Key;

/// The most that both whole values may take.
const MAX_WHOLE: usize = 16 << 10;
/// Of a long text, this many characters before the first that differs are shown.
const LEAD_IN: usize = 30;

row! {
    /// What replay reads back.
    pub(super) struct StoredValues: Open {
        old: AnyJson,
        new: AnyJson,
        old_error: Option<Key>,
        new_error: Option<Key>,
        ignored: Vec<String>,
    }
}

#[derive(Default)]
pub(super) struct RowValues {
    json: Vec<u8>,
}

impl RowValues {
    pub fn add_place(&mut self, place: &Place) {
        self.open();
        if self.json.ends_with(b"}") {
            self.json.push(b',');
        }
        self.json.extend_from_slice(b"{\"pointer\":");
        write_string(&concrete(place.path), &mut self.json);
        self.key("change");
        write_string(place.change.as_str(), &mut self.json);
        let skipped = match (place.old, place.new) {
            (Some(Value::Text(old)), Some(Value::Text(new))) if old.len().max(new.len()) > SHOWN => old
                .chars()
                .zip(new.chars())
                .take_while(|(old, new)| old == new)
                .count()
                .saturating_sub(LEAD_IN),
            _ => 0,
        };
        for (name, value) in [("old", place.old), ("new", place.new)] {
            if let Some(value) = value {
                self.key(name);
                self.excerpt(value, skipped);
            }
        }
        self.json.push(b'}');
    }

    /// A short value as it is, and a part of a long one as a string.
    fn excerpt(&mut self, value: &Value, skipped: usize) {
        let start = self.json.len();
        if let Value::Text(text) = value {
            let mut letters = text.chars().skip(skipped);
            let mut part: String = (skipped > 0).then_some('…').into_iter().collect();
            part.extend(letters.by_ref().take(SHOWN));
            part.extend(letters.next().map(|_| '…'));
            return write_string(&part, &mut self.json);
        }
        value.write(&mut self.json, NotFinite::json);
        if self.json.len() - start > SHOWN {
            self.json.truncate(start);
            write_string(&value.shown(), &mut self.json);
        }
    }

    pub fn finish(mut self, old: &Side, new: &Side, ignored: &[String], old_ran_again: bool) -> Box<str> {
        self.open();
        self.json.push(b']');
        if old_ran_again {
            self.key("old_ran_again");
            self.json.extend_from_slice(b"true");
        }
        let start = self.json.len();
        for (side, [name, error_name]) in [(old, ["old", "old_error"]), (new, ["new", "new_error"])] {
            self.key(if side.is_ok() { name } else { error_name });
            match side {
                Ok(value) => value.write(&mut self.json, NotFinite::json),
                Err(kind) => write_string(&kind.0, &mut self.json),
            }
        }
        if self.json.len() - start > MAX_WHOLE {
            self.json.truncate(start);
        } else if !ignored.is_empty() {
            self.key("ignored");
            let _ = serde_json::to_writer(&mut self.json, ignored);
        }
        self.json.push(b'}');
        str::from_utf8(&self.json).unwrap_or_default().into()
    }

    fn open(&mut self) {
        if self.json.is_empty() {
            self.json.reserve(256);
            self.json.extend_from_slice(b"{\"differences\":[");
        }
    }

    fn key(&mut self, name: &str) {
        for part in [",\"", name, "\":"] {
            self.json.extend_from_slice(part.as_bytes());
        }
    }
}
