//! Losses that the log could not be told of: who leaves a note of them, and who counts it.

use std::time::Duration;

use assess::Shadow;
use rustix::process::Signal;
use serde_json::json;

use crate::background::Background;
use crate::readiness::{POLICY, clean_run};
use crate::samples::{lines, pair};
use crate::support::{Dir, eventually};

/// What readiness holds against the first surface.
fn lost(dir: &Dir, logs: &str) -> u64 {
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
fn a_pipe_that_could_not_be_stored_leaves_a_note_and_a_file_does_not() {
    let dir = Dir::new();
    dir.write("assess.db", "not a database ".repeat(1000));
    let inputs = [("record", lines([pair("A", 1, 2), pair("B", 1, 2)])), ("reconcile", lines(clean_run(0)))];
    for (command, input) in inputs {
        dir.write("input.jsonl", &input);
        dir.assess(&format!("{command} input.jsonl")).exits(2);
        dir.pipe(&format!("{command} - --quiet --acknowledge"), input.clone()).exits(2);
        dir.pipe(&format!("{command} -"), input).exits(2);
    }
    assert_eq!(notes(&dir), "reconcile-4\nrecord-2\n");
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

#[cfg(target_os = "linux")]
#[test]
fn a_standing_note_is_a_loss_once_its_host_is_gone_or_has_not_renewed_it() {
    let dir = Dir::with_policy(POLICY);
    dir.tick(clean_run(0));
    let mut ended = dir.command("true").spawn().unwrap();
    let (alive, gone) = (std::process::id(), ended.id());
    eventually("it ends", || dir.sh(&format!("cat /proc/{gone}/status")).stdout.contains("zombie"));
    dir.sh(&format!(
        "mkdir assess.db.lost; cd assess.db.lost; now=$(date +%s); here=$(stat -Lc %i /proc/self/ns/pid)
         touch reconcile-1-a-at${{now}}000-in$here-host{alive} reconcile-2-a-at${{now}}000-in$here-host{gone}
         touch reconcile-4-a-at$((now - 86401))000-in$here-host{alive} reconcile-32-a-at$((now - 61))000-in$here-host{alive}
         touch reconcile-8-a-at${{now}}000-in1-host{gone} reconcile-16-a-at$((now - 61))000-in1-host{gone}"
    ))
    .ok();
    assert_eq!(lost(&dir, "assess.db"), 2 + 4 + 16);
    ended.wait().unwrap();
    dir.tick([]);
    assert_eq!(notes(&dir), "reconcile-1\nreconcile-32\nreconcile-8\n");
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
