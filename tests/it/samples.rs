//! Bindings to build tests from, and ways to look at the log.

use serde_json::{Value, json};

use crate::support::Dir;

pub const NOW: &str = "2026-06-04T12:00:00Z";
/// 2026-06-01, in Unix seconds.
pub const START: u64 = 1_780_272_000;
pub const HOUR: u64 = 3600;
pub const DAY: u64 = 24 * HOUR;

/// `base`, with the keys of `changes` put in, or taken out where they say "ABSENT".
pub fn with(mut base: Value, changes: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| value != "ABSENT");
    base
}

pub fn review(login: &str, state: &str, hour: u64) -> Value {
    json!({
        "author": {"login": login}, "authorAssociation": "MEMBER", "state": state,
        "submittedAt": START + hour * HOUR, "commit": {"oid": "head"},
    })
}

/// A pull that is met under the default policy.
pub fn pull(number: u64) -> Value {
    json!({
        "number": number, "state": "OPEN", "isDraft": false, "mergeable": "MERGEABLE", "headRefOid": "head",
        "author": {"login": "author"}, "labels": [], "reviews": [review("reviewer", "APPROVED", 0)],
        "statusCheckRollup": [{"name": "test", "conclusion": "SUCCESS"}], "files": [{"path": "src/a.rs"}],
    })
}

/// A met gate. Its second pull and its parked worker must not disturb any answer about the first pull.
pub fn met(id: &str, first_pull: Value) -> Value {
    json!({"id": id, "phase": "build", "pulls": [first_pull, pull(8)], "workers": [{"id": "w1", "status": "finished", "parked": true}]})
}

/// A binding whose worker has this status, and what the old check said of it.
pub fn worker(id: impl ToString, at: u64, status: &str, legacy: &str) -> Value {
    json!({"id": id.to_string(), "observed_at": at, "workers": [{"status": status}], "legacy": {"worker": legacy}})
}

pub fn diverging(id: impl ToString, at: u64) -> Value {
    worker(id, at, "finished", "running")
}

pub fn pair(binding: impl ToString, old: impl Into<Value>, new: impl Into<Value>) -> Value {
    json!({"binding": binding.to_string(), "surface": "price", "old": old.into(), "new": new.into()})
}

pub fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

impl Dir {
    pub fn with_policy(policy: &str) -> Self {
        let dir = Self::new();
        dir.write("assess.toml", policy);
        dir
    }

    /// Reconciles, and returns the summary.
    #[track_caller]
    pub fn tick(&self, bindings: impl IntoIterator<Item = Value>) -> Value {
        self.pipe("reconcile - --json", lines(bindings)).ok().json()
    }

    #[track_caller]
    pub fn record(&self, pairs: impl IntoIterator<Item = Value>) -> Value {
        self.pipe("record --json", lines(pairs)).ok().json()
    }

    /// Each divergence as "binding surface old new direction count", sorted. None if the log cannot be read.
    pub fn rows(&self) -> Vec<String> {
        let rows: Vec<Value> =
            serde_json::from_str(&self.assess("divergences --json").stdout).unwrap_or_default();
        let spell = |row: &Value| {
            let words =
                ["binding", "surface", "old", "new", "direction"].map(|key| row[key].as_str().unwrap());
            format!("{} {}", words.join(" "), row["count"])
        };
        let mut rows: Vec<_> = rows.iter().map(spell).collect();
        rows.sort();
        rows
    }

    pub fn number(&self, sql: &str) -> u64 {
        self.db().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// Whether the text is anywhere in the log or its side files, in any letter case.
    pub fn log_holds(&self, text: &str) -> bool {
        let bytes = ["", "-wal", "-shm"]
            .map(|ending| std::fs::read(self.path(format!("assess.db{ending}"))).unwrap_or_default());
        assert!(!bytes[0].is_empty());
        String::from_utf8_lossy(&bytes.concat()).to_lowercase().contains(&text.to_lowercase())
    }

    pub fn log_size(&self) -> u64 {
        ["", "-wal"]
            .iter()
            .filter_map(|ending| self.path(format!("assess.db{ending}")).metadata().ok())
            .map(|meta| meta.len())
            .sum()
    }
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(20_260_604);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Default::default()
    }
}
