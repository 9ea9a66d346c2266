//! Losses that the log could not be told of: who leaves a note of them, and who counts it.

use std::time::Duration;

use assess::Shadow;
use rustix::process::Signal;
use serde_json::json;

use crate::background::Background;
use crate::commits::commit;
use crate::hook;
use crate::readiness::{POLICY, clean_run};
use crate::samples::{lines, pair};
use crate::support::{Dir, eventually};

/// What readiness holds against the first surface.
pub fn lost(dir: &Dir, logs: &str) -> u64 {
    let report = dir.at(3, &format!("readiness --json --db {logs}")).ok().json();
    report["surfaces"][0]["lost_observations"]["count"].as_u64().unwrap()
}

/// The names of the notes, without their random ends.
fn notes(dir: &Dir) -> String {
    dir.sh("ls assess.db.lost | cut -d- -f1,2").stdout
}

#[test]
fn a_note_keeps_a_surface_from_being_ready_before_any_writer_has_seen_it() {
    let dir = Dir::with_policy(POLICY);
    dir.tick(clean_run(0));
    dir.at(3, "readiness --check").ok();
    dir.sh("mkdir assess.db.lost; touch assess.db.lost/reconcile-12-a assess.db.lost/README; ln -s assess.db link").ok();
    dir.at(3, "readiness --check").exits(1);
    assert_eq!([lost(&dir, "assess.db"), lost(&dir, "link")], [12, 12]);

    dir.pipe("reconcile - --db link", "").ok();
    assert_eq!((notes(&dir).as_str(), lost(&dir, "assess.db")), ("README\n", 12));
}

#[test]
fn a_folder_counts_a_copied_note_once_and_those_of_a_log_that_was_never_made() {
    let dir = Dir::with_policy(POLICY);
    dir.pipe("reconcile - --db logs/a/assess.db", lines(clean_run(0))).ok();
    dir.sh("cd logs; cp -r a b; mkdir b/assess.db.lost; touch b/assess.db.lost/reconcile-12-a; cp -r b c")
        .ok();
    assert_eq!(lost(&dir, "logs"), 12);
    dir.sh("cd logs; mkdir -p d/assess.db.lost other.lost; touch d/assess.db.lost/reconcile-5-a").ok();
    assert_eq!(lost(&dir, "logs"), 17);
    assert_eq!(dir.at(3, "readiness --db logs --check").exits(1).stderr, "");
}

#[test]
fn a_pipe_that_could_not_be_stored_leaves_a_note_unless_a_client_has_kept_it() {
    let dir = Dir::new();
    dir.write("assess.db", "not a database ".repeat(1000));
    let inputs = [("record", lines([pair("A", 1, 2), pair("B", 1, 2)])), ("reconcile", lines(clean_run(0)))];
    for (command, input) in inputs {
        dir.pipe(&format!("{command} - --quiet --acknowledge"), input.clone()).exits(2);
        dir.pipe(&format!("{command} -"), input).exits(2);
    }
    assert_eq!(notes(&dir), "reconcile-4\nrecord-2\n");
}

#[test]
fn a_tick_that_could_not_be_stored_is_a_loss_until_its_file_is_loaded_again() {
    let dir = Dir::new();
    dir.write("assess.db", "not a database ".repeat(1000));
    dir.write("pairs.jsonl", lines([pair("A", 1, 2), pair("B", 1, 2)]));
    dir.write("fleet.jsonl", lines(clean_run(0)));
    for _ in 0..2 {
        dir.assess("record pairs.jsonl").exits(2);
        dir.assess("reconcile fleet.jsonl").exits(2);
    }
    dir.sh("assess reconcile --source 'head -1 fleet.jsonl'").exits(2);
    assert_eq!(notes(&dir), "reconcile-1\nreconcile-4\nrecord-2\n");
    dir.sh("rm assess.db; assess reconcile fleet.jsonl --now 2026-06-01T03:00Z").ok();
    assert_eq!(lost(&dir, "assess.db"), 1);
}

#[test]
fn a_files_note_stands_until_a_retry_has_stored_the_file() {
    let inputs = [
        ("record", lines([pair("A", 1, 2), pair("B", 1, 2)]), "record-2\n"),
        ("reconcile", lines(clean_run(0)), "reconcile-4\n"),
    ];
    for (command, input, note) in inputs {
        let dir = Dir::new();
        let load = format!("{command} input.jsonl");
        dir.write("input.jsonl", input);
        dir.write("assess.db", "not a database ".repeat(1000));
        dir.assess(&load).exits(2);
        dir.sh("rm assess.db; mv assess.db.lost away").ok();
        dir.tick([]);
        dir.sh("mv away assess.db.lost").ok();

        let lock = dir.db();
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        let mut retry = Background::start(dir.assess_command(&load));
        eventually("it waits for the log", || retry.has_open("assess.db"));
        retry.signal(Signal::KILL);
        retry.finish();
        assert_eq!(notes(&dir), note);
        drop(lock);

        dir.assess(&load).ok();
        assert_eq!((notes(&dir).as_str(), dir.number("SELECT count(*) FROM losses")), ("", 0));
    }
}

#[test]
fn a_counter_that_a_crash_left_behind_its_note_is_not_believed() {
    let dir = Dir::with_policy(POLICY);
    dir.tick(clean_run(0));
    let counter = tempfile::Builder::new().prefix("assess-").tempfile_in("/tmp").unwrap();
    std::fs::write(&counter, 7_u64.to_ne_bytes()).unwrap();
    let id = counter.path().to_str().unwrap().strip_prefix("/tmp/assess-").unwrap();
    for (noted, expected) in [(5, 7), (100, 100)] {
        let note = format!("assess.db.lost/reconcile-{noted}-{id}-host1.1.earlier.1");
        dir.sh(&format!("rm -rf assess.db.lost; mkdir assess.db.lost; touch {note}")).ok();
        assert_eq!(lost(&dir, "assess.db"), expected);
    }
}

#[test]
fn what_a_pipe_brings_under_a_bad_policy_is_noted_as_it_comes() {
    let dir = Dir::with_policy("not a policy");
    dir.write("input.jsonl", lines([pair("A", 1, 2), pair("B", 1, 2)]) + "\n\n");
    dir.write("input.json", format!("{:#}", json!([{"id": 1}, {"id": 2}, {"id": 3}])));
    dir.sh("assess record < input.jsonl").exits(2);
    dir.sh("assess reconcile - < input.json").exits(2);
    dir.sh("cat input.jsonl | assess record --exit-zero").ok();
    dir.sh("cat input.json | assess reconcile -").exits(2);
    assert_eq!(notes(&dir), "reconcile-3\nrecord-2\n");

    dir.sh("rm -r assess.db.lost").ok();
    let mut open_pipe = Background::start(dir.assess_command("reconcile -"));
    for total in 1..=2 {
        open_pipe.send("{\"id\": 1}\n");
        eventually("it is noted", || notes(&dir) == format!("reconcile-{total}\n"));
    }
}

#[test]
fn a_clients_loss_is_the_same_in_its_note_in_its_row_in_copies_and_once_it_is_long_gone() {
    let dir = Dir::with_policy(POLICY);
    dir.pipe("reconcile - --quiet --acknowledge --sender 00000000000000aa", lines(clean_run(0))).ok();
    let note = |made: u32, host: &str| {
        // However slow this test is, a host that is elsewhere must not have fallen silent.
        let at = if host.is_empty() { "$(date +%s)" } else { "$(date +%s -d '1 minute')" };
        let name = format!("reconcile-{made}-00000000000000aa-at{at}000-host{host}");
        dir.sh(&format!("mkdir -p assess.db.lost; touch assess.db.lost/{name}")).ok();
    };
    note(104, "1.1.elsewhere.1");
    dir.tick([]);
    assert_eq!((notes(&dir).as_str(), lost(&dir, "assess.db")), ("reconcile-104\n", 100));
    dir.sh("mkdir -p logs/a logs/b; cp -r assess.db* logs/a; rm assess.db.lost/*").ok();
    for _ in 0..2 {
        note(10, "");
        assert_eq!(lost(&dir, "assess.db"), 6);
        dir.tick([]);
        assert_eq!((notes(&dir).as_str(), lost(&dir, "assess.db")), ("", 6));
    }
    dir.db().execute("UPDATE senders SET seen = seen - 86401000000", []).unwrap();
    dir.tick([]);
    assert_eq!((dir.number("SELECT count(*) FROM senders"), lost(&dir, "assess.db")), (0, 6));
    // The earlier copy has aged too.
    let aged = "reconcile-104-00000000000000aa-at$(date +%s -d '2 days ago')000-host1.1.elsewhere.1";
    dir.sh(&format!("cp -r assess.db* logs/b; cd logs/a/assess.db.lost; mv * {aged}")).ok();
    assert_eq!(lost(&dir, "logs"), 6);
}

#[test]
fn each_verdict_on_a_repository_that_is_not_logged_is_a_loss() {
    let dir = hook::clone();
    dir.assess("hook install").ok();
    commit(&dir, "[task:t1]", "src/a");
    hook::push(&dir, "").ok();
    let snapshot = dir.assess("boundary snapshot --read-only").ok().stdout;
    dir.write("good.toml", "");
    let lost = || {
        dir.assess("readiness --json --config good.toml").ok().json()["surfaces"][0]["lost_observations"]["count"].clone()
    };
    assert_eq!(lost(), 0);

    commit(&dir, "[task:t1]", "stray");
    let too_long = vec!["x".repeat(200); 6].join("/");
    dir.sh(&format!("git push -q origin work:refs/heads/{too_long} work:short")).ok();
    assert!(dir.assess("bindings --json").ok().stdout.contains("short"));
    commit(&dir, "[task:t1]", "another");
    dir.write("assess.toml", "not toml");
    let mut expected = 1;
    for (command, status, verdicts) in [
        ("git push -q origin work work:other", 0, 2),
        ("echo garbled | assess hook pre-push --config good.toml -- origin", 0, 1),
        ("assess run --shadow --read-only -- touch more", 0, 1),
        (&format!("assess boundary audit {} --binding b --legacy pass", snapshot.trim()), 1, 1),
    ] {
        dir.sh(command).exits(status).says("shadow assessment failed");
        expected += verdicts;
        assert_eq!(lost(), expected, "{command}");
    }
}

#[test]
fn a_record_that_is_stopped_while_its_log_is_broken_leaves_a_note() {
    let dir = Dir::new();
    dir.write("assess.db", "not a database ".repeat(1000));
    let mut record = Background::start(dir.assess_command("record"));
    record.send(&lines([pair("A", 1, 2)]));
    record.wait_until_it_says("1 comparison waiting");
    record.signal(Signal::TERM);
    eventually("it is noted", || notes(&dir) == "record-1\n");
}

#[test]
fn a_shadow_that_is_dropped_while_its_log_is_locked_leaves_notes() {
    let dir = Dir::new();
    dir.tick([]);
    let lock = dir.db();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let builder = Shadow::builder(dir.path("assess.db")).flush_timeout(Duration::from_secs(3));
    let shadow = builder.on_failure(|_| {}).start();
    for call in 0..3 {
        shadow.observe("A", "price", call, || 7);
    }
    shadow.reconcile(json!({"id": "A"}));
    drop(shadow);
    eventually("both are noted", || notes(&dir) == "reconcile-1\nrecord-3\n");
}
