//! What counts as evidence, and what a ruling covers.

mod accounting;
mod bindings;
mod model;
mod overfull;
mod sharing;
mod storage;
mod time;
mod upgrade;
mod waivers;

use serde_json::{Value, json};

use crate::samples::{HOUR, START, pull, with};
use crate::support::Dir;

/// A binding with one pull, which `changes` take away from being met, and the old gate's answer.
fn gate(id: impl ToString, hour: u64, old: impl Into<Value>, changes: Value) -> Value {
    json!({"id": id.to_string(), "observed_at": START + hour * HOUR, "pulls": [with(pull(7), changes)], "legacy": {"gate": old.into()}})
}

fn failing(check: &str) -> Value {
    json!({"statusCheckRollup": [{"name": check, "conclusion": "FAILURE"}, {"name": "build", "conclusion": "SUCCESS"}]})
}

fn tagged(binding: Value, tags: Value) -> Value {
    with(binding, json!({"tags": tags}))
}

impl Dir {
    /// Each listed divergence as "binding status", sorted.
    fn statuses(&self, options: &str) -> Vec<String> {
        let rows = self.assess(&format!("divergences --json {options}")).ok().json();
        let spell =
            |row: &Value| format!("{} {}", row["binding"].as_str().unwrap(), row["status"].as_str().unwrap());
        let mut rows: Vec<_> = rows.as_array().unwrap().iter().map(spell).collect();
        rows.sort();
        rows
    }

    fn waive(&self, options: &str) {
        self.assess(&format!("waiver add --reason intended {options}")).ok();
    }
}
