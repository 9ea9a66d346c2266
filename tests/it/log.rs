//! The log as a file: what it refuses, what it never holds, and how it stays bounded.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::samples::{DAY, HOUR, START, diverging, lines, pair, pull, review, with, worker};
use crate::support::Dir;

#[test]
fn triggers_refuse_edits() {
    let dir = Dir::new();
    dir.tick([diverging("A", START), diverging("A", START + 1)]);
    let edits = [
        "binding = 'B'",
        "surface = 'x'",
        "old = 'x'",
        "new = 'x'",
        "count = 1",
        "last_seen = 0",
        "first_seen = last_seen",
    ];
    let statements = edits.map(|edit| format!("UPDATE assessment_divergences SET {edit}"));
    for sql in statements.iter().map(String::as_str).chain(["DELETE FROM assessment_divergences"]) {
        assert!(dir.db().execute(sql, []).unwrap_err().to_string().contains("append-only"), "{sql}");
    }
    assert_eq!(dir.rows(), ["A worker running finished changed 2"]);
}

#[test]
fn no_free_text_reaches_the_logs_files() {
    let dir = Dir::with_policy("legacy.stock = ['*']\nboundary.layers.atlas = ['src']");
    // An open connection keeps the WAL from being folded in and removed.
    dir.tick([]);
    let reader = dir.db();
    reader.execute_batch("SELECT * FROM assessments").unwrap();

    let (word, prose) = ("ZZMARKER", "a ZZMARKER in prose");
    let free = json!({"title": word, "body": word, "url": word, "description": word, "headRefName": word, "comments": [{"body": word}], "ZZMARKER": 1});
    let pull = with(
        with(pull(7), free.clone()),
        json!({
            "author": {"login": "author", "name": word}, "mergeable": word, "reviewDecision": word, "mergeStateStatus": "CLEAN", "baseRefName": prose,
            "labels": [{"name": "needs review"}, {"name": prose.repeat(6), "description": word}], "commits": [{"messageHeadline": word}],
            "reviews": [with(review("a", word, 0), free.clone())],
            "statusCheckRollup": [with(json!({"name": "test", "conclusion": word, "detailsUrl": word}), free.clone())],
        }),
    );
    let row = with(json!({"id": prose, "status": word, "state": word, "reason": word}), free.clone());
    let binding = with(
        free,
        json!({
            "id": "A", "title": "[ZZMARKER] ZZMARKER", "phase": prose, "wait": {"on": word}, "hold": {"behind": [prose], "reason": word},
            "tags": {"note": prose}, "spec_hash": prose, "pulls": [pull], "workers": [row], "approvals": [row], "deployments": [row], "escalations": [row],
            "legacy": {"gate": format!("met:{prose}"), "liveness": prose, "ZZMARKER": word},
        }),
    );
    dir.tick([binding.clone(), with(binding, json!({"id": "B", "title": "[Atlas] ZZMARKER"}))]);
    dir.pipe("reconcile - --from gh", pull.to_string()).ok();

    assert_eq!(dir.rows().len(), 7);
    assert!(dir.log_holds("src/a.rs"), "the facts should be there");
    assert!(!dir.log_holds(word));
}

#[test]
fn pruning_by_age_goes_by_the_ticks_latest_observation() {
    let dir = Dir::new();
    dir.tick([diverging("old", START), diverging("edge", START + DAY), diverging("again", START)]);
    assert_eq!(dir.tick([diverging("again", START + 8 * DAY)])["pruned"], 1);
    assert_eq!(dir.tick([diverging("history", START - 30 * DAY)])["pruned"], 0);
    let ids = dir.rows().iter().map(|row| row.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!(ids, ["again", "edge", "history"]);
    dir.pipe("reconcile -", "not json").exits(2);
    dir.pipe("reconcile -", "").ok().says("the input is empty");
    assert_eq!(dir.rows().len(), 3, "input that is bad or empty must not age anything out");
    dir.assess("show old").exits(2).says("no binding");
    assert_eq!(
        dir.tick([diverging("old", START)])["outdated"],
        1,
        "a pruned observation must not count again"
    );
}

#[test]
fn pruning_by_rows_takes_the_least_recently_seen_and_gives_the_space_back() {
    let dir = Dir::new();
    dir.tick((0..20_000).map(|id| diverging(id, START + id)));
    let full = dir.log_size();
    dir.write("assess.toml", "retention.max_rows = 2");
    assert_eq!(dir.tick([diverging(0, START + DAY)])["pruned"], 19_998);
    assert_eq!(
        dir.rows(),
        ["0 worker running finished changed 2", "19999 worker running finished changed 1"]
    );
    assert_eq!(
        dir.number("SELECT (SELECT count(*) FROM assessments) + (SELECT count(*) FROM pruned_bindings)"),
        4
    );
    assert!(dir.log_size() < full / 8, "{} of {full}", dir.log_size());
}

#[test]
fn a_slow_reader_does_not_grow_the_wal_for_good() {
    let dir = Dir::new();
    dir.tick([]);
    let (reader, wal) = (dir.db(), || dir.path("assess.db-wal").metadata().unwrap().len());
    reader.execute_batch("BEGIN; SELECT * FROM assessments").unwrap();
    for hour in 0..6 {
        dir.tick((0..6000).map(|id| diverging(id, START + hour * HOUR)));
    }
    assert!(wal() > 8 << 20, "{}", wal());
    reader.execute_batch("COMMIT").unwrap();
    for hour in 6..8 {
        dir.tick([diverging(0, START + hour * HOUR)]);
    }
    assert!(wal() <= 4 << 20, "{}", wal());
}

#[test]
fn purge_takes_all_of_a_binding_and_a_wildcard_needs_confirming() {
    let dir = Dir::new();
    let agreeing = crate::samples::worker("secret-3", START, "failed", "failed");
    dir.tick([
        diverging("secret-1", START),
        diverging("secret-2", START),
        agreeing,
        diverging("kept", START),
    ]);
    dir.assess("purge --binding secret-*")
        .exits(2)
        .says("would purge 3 bindings and 2 divergences; add --yes");
    assert_eq!(dir.assess("purge --binding secret-1").ok().stdout, "purged 1 binding and 1 divergence\n");
    assert!(dir.log_holds("secret-2") && !dir.log_holds("secret-1"));
    dir.assess("purge --binding secret-* --yes").ok();
    assert!(!dir.log_holds("secret-"));
    assert_eq!(dir.rows(), ["kept worker running finished changed 1"]);
}

#[test]
fn a_new_log_is_private_and_in_wal_mode() {
    let dir = Dir::new();
    dir.tick([]);
    assert_eq!(dir.path("assess.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(dir.number("SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
}

#[test]
fn a_newer_releases_log_and_another_programs_database_are_refused_untouched() {
    let (newer, foreign) = (Dir::new(), Dir::new());
    newer.tick([]);
    newer
        .db()
        .execute("INSERT INTO refinery_schema_history VALUES (99, 'future', '2030-01-01T00:00:00Z', '1')", [])
        .unwrap();
    foreign.db().execute_batch("CREATE TABLE orders (id)").unwrap();
    for (dir, why) in [(newer, "newer release"), (foreign, "another program's database")] {
        let before = std::fs::read(dir.path("assess.db")).unwrap();
        dir.pipe("reconcile -", lines([diverging("A", START)])).exits(2).says(why);
        dir.assess("divergences").exits(2).says(why);
        assert!(std::fs::read(dir.path("assess.db")).unwrap() == before);
    }
}

#[test]
fn reading_a_log_that_is_not_there_names_it_and_makes_none() {
    let dir = Dir::new();
    for command in
        ["divergences", "show A", "readiness", "replay", "metrics", "waiver list", "purge --binding A"]
    {
        dir.assess(&format!("{command} --db gone.db")).exits(2).says("there is no log at gone.db");
    }
    assert!(!dir.path("gone.db").exists());
}

#[test]
fn a_writer_without_a_policy_keeps_what_the_last_policy_said_to_keep() {
    let dir = Dir::new();
    dir.write("loop.toml", "retention.max_age = '90d'");
    dir.pipe("reconcile - --config loop.toml", lines([diverging("A", START)])).ok();
    assert_eq!(dir.tick([diverging("B", START + 80 * DAY)])["pruned"], 0);
    assert_eq!(dir.tick([diverging("B", START + 91 * DAY)])["pruned"], 1);
}

#[test]
fn recorded_surfaces_are_capped_and_cannot_crowd_out_the_assessments_own() {
    let dir = Dir::new();
    dir.record((0..1000).map(|name| with(crate::samples::pair("A", 1, 1), json!({"surface": name}))));
    dir.pipe("record", lines([crate::samples::pair("A", 1, 2)])).exits(2).says("limit of 1000 surfaces");
    assert_eq!(dir.tick([diverging("B", START)])["new_divergences"], 1);
}

/// Each release that adds a migration adds a dump of a log that it wrote. None is ever made again.
#[test]
fn a_log_in_the_first_format_opens_whole() {
    let dir = Dir::new();
    dir.db().execute_batch(include_str!("logs/format-1.sql")).unwrap();
    let commands = ["show ENG-1", "divergences --json", "waiver list", "readiness --format markdown"];
    let printed = commands.map(|command| dir.assess(&format!("{command} --now 2026-06-02")).ok().stdout);
    insta::assert_snapshot!(printed.concat());
    assert_eq!(dir.assess("replay --json").ok().json()["still"], 1);
    assert_eq!(dir.tick([diverging("pruned", START - 30 * DAY), diverging("new", START)])["outdated"], 1);
}

#[test]
fn max_rows_holds_exactly_whatever_was_pruned_or_purged_before() {
    let dir = Dir::with_policy("retention.max_rows = 5");
    let mut expected = 0;
    for (round, added) in [3, 4, 1, 2, 9, 1, 1].into_iter().enumerate() {
        dir.tick((0..added).map(|id| diverging(format!("{round}-{id}"), START + round as u64)));
        expected = (expected + added).min(5);
        if round % 3 == 1 {
            dir.assess(&format!("purge --binding {round}-0")).ok();
            expected -= 1;
        }
        for table in ["assessments", "assessment_details", "assessment_divergences"] {
            assert_eq!(
                dir.number(&format!("SELECT count(*) FROM {table}")),
                expected,
                "{table} in round {round}"
            );
        }
    }
}

#[test]
fn a_divergence_keeps_its_one_row_when_its_binding_is_pruned_and_comes_back() {
    // The names are also the numbers that the log gives to other bindings.
    let dir = Dir::with_policy("retention.max_rows = 3");
    let agreeing = |id: u64, at| worker(format!("other-{id}"), at, "running", "running");
    let listed = |glob: &str| {
        let rows = dir.assess(&format!("divergences --binding {glob} --json")).ok().json();
        let rows = rows.as_array().unwrap().iter();
        rows.map(|row| format!("{} x{} ", row["binding"].as_str().unwrap(), row["count"])).collect::<String>()
    };
    dir.tick([diverging("2", START), diverging("1", START + 1)]);
    dir.tick((0..3).map(|id| agreeing(id, START + 2)));
    assert_eq!(dir.number("SELECT count(*) FROM assessments WHERE binding IN ('1', '2')"), 0);
    assert_eq!([listed("1"), listed("2*")], ["1 x1 ", "2 x1 "]);

    assert_eq!(dir.tick([diverging("2", START)])["new_divergences"], 0);
    assert_eq!(dir.tick([diverging("1", START + 3), diverging("10", START + 4)])["new_divergences"], 1);
    assert_eq!([listed("1*"), listed("2")], ["10 x1 1 x2 ", "2 x1 "]);
    assert_eq!(dir.number("SELECT count(*) FROM facts WHERE json ->> 'id' = '1'"), 1);
}

#[test]
fn a_divergence_that_one_input_has_both_outdated_and_fresh_gets_one_row() {
    let dir = Dir::new();
    dir.tick([
        worker("a", START + 1, "running", "running"),
        diverging("a", START),
        diverging("a", START + 2),
    ]);
    assert_eq!(dir.number("SELECT count(*) FROM assessment_divergences"), 1);
}

#[test]
fn every_row_of_a_tick_is_stored_however_many_there_are() {
    for count in [1, 31, 32, 33, 64, 65] {
        let dir = Dir::new();
        dir.tick((0..count).map(|id| diverging(id, START)));
        let sql = "SELECT count(*) FROM divergences_view JOIN bindings_view USING (binding)
                   WHERE inputs ->> 'id' = binding AND worker NOT NULL";
        assert_eq!(dir.number(sql), count);
    }
}

#[test]
fn the_oldest_pruned_divergence_is_the_first_to_be_merged() {
    let dir = Dir::with_policy("retention.max_rows = 2");
    dir.tick(["z", "a", "m", "n"].into_iter().zip(1..).map(|(id, hour)| diverging(id, START + hour * HOUR)));
    dir.tick([diverging("o", START + 5 * HOUR)]);
    assert_eq!(dir.tick([diverging("a", START + 2 * HOUR)])["new_divergences"], 0);
}

#[test]
fn inputs_that_many_bindings_share_are_stored_once() {
    let dir = Dir::new();
    for ids in [0..40, 40..80] {
        dir.record(ids.map(|id| with(pair(id, 1, 2), json!({"inputs": {"currency": "EUR"}}))));
    }
    assert_eq!(dir.number("SELECT count(*) FROM facts"), 1);
}
