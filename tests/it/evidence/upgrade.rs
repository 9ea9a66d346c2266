//! Logs that release 0.1.0 wrote.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::background::Background;
use crate::samples::{START, diverging};
use crate::support::{Dir, eventually};

fn old_log() -> Dir {
    let dir = Dir::with_policy("gate.ignored_checks = ['coverage']");
    dir.db().execute_batch(include_str!("../logs/format-1-triaged.sql")).unwrap();
    dir
}

/// Asserts that every key of `then` has the same value in `now`.
#[track_caller]
fn assert_kept(then: &Value, now: &Value) {
    assert_eq!(then.as_array().unwrap().len(), now.as_array().unwrap().len());
    for (then, now) in then.as_array().unwrap().iter().zip(now.as_array().unwrap()) {
        for (key, value) in then.as_object().unwrap() {
            assert_eq!(value, &now[key], "{key} of {then}");
        }
    }
}

fn assert_whole(dir: &Dir) {
    // What 0.1.0 printed for the same three commands.
    let printed: Vec<Value> =
        include_str!("../logs/format-1-triaged.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert_kept(&printed[0], &dir.at(24, "divergences --json --surface ?*e").ok().json());
    assert_kept(&printed[1], &dir.at(24, "waiver list --json").ok().json());
    for then in printed[2]["surfaces"].as_array().unwrap() {
        let now = &dir
            .at(24, &format!("readiness --json --surface {}", then["surface"].as_str().unwrap()))
            .json()["surfaces"][0];
        let sightings = |surface: &Value| {
            surface["classes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|class| class["count"].as_u64().unwrap())
                .sum::<u64>()
        };
        assert_eq!((&then["verdict"], sightings(then)), (&now["verdict"], sightings(now)));
        assert_kept(&json!([then["comparisons"]]), &json!([now["comparisons"]]));
    }
}

#[test]
fn a_reader_sees_it_whole_and_leaves_it_for_the_old_release() {
    let dir = old_log();
    let before = std::fs::read(dir.path("assess.db")).unwrap();
    assert_whole(&dir);
    assert!(std::fs::read(dir.path("assess.db")).unwrap() == before);
    dir.tick([]);
    assert_eq!(dir.number("SELECT max(version) FROM refinery_schema_history"), 2);
    assert_whole(&dir);
}

#[test]
fn old_rows_get_their_traits_from_their_facts_and_their_values_leave_the_classes() {
    let dir = old_log();
    assert_eq!(
        dir.statuses("--when check.failed=e2e --when path=src/** --when phase=review"),
        ["moved-on open"]
    );
    assert_eq!(dir.statuses("--when check.failed=coverage"), [""; 0]);
    assert_eq!(
        dir.sh("assess divergences --json --when 'label=needs care' --limit 1")
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(dir.statuses("--when differs=/a --when change=order"), ["order-2 open"]);
    assert_eq!(dir.assess("bindings --json --undecided gate").json()[0]["binding"], "unknown");
    // One of the two agreements rested on a review that says nothing of write access.
    assert_eq!(dir.assess("replay --json").ok().json()["agreements_tried"], 1);
    assert!(dir.assess("replay").ok().stdout.contains("the new answer is unknown"));
    dir.assess("purge --binding order-1").ok();
    assert!(!dir.log_holds("1249"));
    let sql = "SELECT count(*) FROM pruned_divergences JOIN classes ON classes.id = class_id
               WHERE binding = '' AND (pruned_divergences.old, pruned_divergences.new) != (classes.old, classes.new)";
    assert_eq!(dir.number(sql), 0, "values that no purge could take");
}

#[test]
fn a_kill_during_the_migration_loses_nothing() {
    let dir = old_log();
    let more = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO assessment_divergences SELECT NULL, 'copy-' || i, 'worker', 'running', 'none', 'changed', 'legacy', 1, first_seen, last_seen, inputs
        FROM n, assessment_divergences WHERE binding = 'failing';
        INSERT INTO surfaces VALUES (9, 'worker', 'worker');
        INSERT INTO classes SELECT 99, 9, 'running', 'none', 'changed', 5000, first_seen, last_seen FROM assessment_divergences WHERE binding = 'failing';";
    dir.db().execute_batch(more).unwrap();
    dir.db().execute_batch("PRAGMA journal_mode = WAL").unwrap();
    let is_half_done = || dir.number("SELECT count(*) FROM sqlite_schema WHERE name = 'v1_classes'") == 1;
    for delay in [0, 0, 3, 10] {
        let mut tick = Background::start(dir.assess_command("purge --binding nobody"));
        if delay > 0 {
            eventually("the tables are set aside", is_half_done);
        }
        std::thread::sleep(Duration::from_millis(delay));
        tick.signal(Signal::KILL);
        tick.finish();
    }
    assert!(is_half_done(), "the kills came too late");
    assert_whole(&dir);
    dir.tick([diverging("new", START)]);
    assert_whole(&dir);
    assert_eq!(
        (is_half_done(), dir.number("SELECT sum(count) FROM divergences_view WHERE surface = 'worker'")),
        (false, 5001)
    );
}
