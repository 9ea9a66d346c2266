//! A table of bindings.

use super::screen::{Screen, minute};
use crate::model::time::Time;
use crate::ops::query::bindings::ListedBinding;

pub(crate) fn table(screen: Screen, bindings: &[ListedBinding]) -> String {
    fn state(state: Option<impl ToString>, since: Option<Time>) -> String {
        let since = since.map(|since| format!(" since {}", minute(since))).unwrap_or_default();
        state.map_or_else(|| "-".to_owned(), |state| state.to_string() + &since)
    }
    let rows = bindings.iter().map(|row| {
        cells![
            row.binding,
            state(row.gate, None),
            state(row.worker, row.worker_since),
            state(row.liveness, row.liveness_since),
            state(row.boundary, None),
            row.missing.join(", ")
        ]
    });
    let missing = if bindings.iter().any(|row| !row.missing.is_empty()) { "MISSING" } else { "" };
    screen.table(Some(["BINDING", "GATE", "WORKER", "LIVENESS", "BOUNDARY", missing]), rows)
}
