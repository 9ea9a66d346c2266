//! A command that deletes the log takes no evidence with it.

use super::sample;
use crate::samples::{lines, pair};
use crate::support::{Dir, eventually};

const DEFAULT_LOG: &str = ".git/assess/assess.db";

/// A log with the divergence of `A`, and a note of seven losses.
fn logged(log: &str) -> Dir {
    let dir = sample();
    diverge(&dir, log, "A");
    dir
}

/// Only the losses since the last divergence count.
fn diverge(dir: &Dir, log: &str, binding: &str) {
    dir.pipe(&format!("record --db {log}"), lines([pair(binding, 1, 2)])).ok();
    dir.write(format!("{log}.lost/record-7-of{}", binding.len()), "");
}

#[track_caller]
fn assert_whole(dir: &Dir, log: &str) {
    let divergences = dir.assess(&format!("divergences --db {log} --binding A --json")).ok().json();
    assert_eq!(divergences.as_array().unwrap().len(), 1);
    let report = dir.assess(&format!("readiness --db {log} --surface price --json")).json();
    assert_eq!(report["surfaces"][0]["lost_observations"]["count"], 7);
    assert_eq!(dir.sh(&format!("stat -c %a {log}")).ok().stdout, "600\n");
}

fn has_run(dir: &Dir, log: &str) -> bool {
    dir.assess(&format!("bindings --db {log} --json")).ok().stdout.contains("the-run")
}

#[test]
fn it_is_put_back() {
    for (log, script) in [
        (DEFAULT_LOG, "rm -rf .git; git init -q"),
        (DEFAULT_LOG, "rm -rf .git/assess"),
        ("assess.db", "git clean -qfdx"),
        ("bin/assess.db", "git clean -qfdx"),
    ] {
        for mode in ["--shadow --read-only", "--enforce --read-only", "--shadow --suggest -"] {
            let dir = logged(log);
            dir.sh(&format!("assess run {mode} --binding the-run --db {log} -- sh -c '{script}'"))
                .says("was deleted during the run");
            assert_whole(&dir, log);
            assert_eq!(has_run(&dir, log), !mode.contains("--suggest"));
        }
    }
}

#[test]
fn it_goes_to_the_temporary_folder_if_its_place_is_gone() {
    for (log, removed) in [(DEFAULT_LOG, ".git"), ("assess.db", "")] {
        let (dir, aside) = (logged(log), Dir::new());
        let (temporary, removed) = (aside.path("").display().to_string(), dir.path(removed));
        let run = format!("TMPDIR={temporary} assess run --shadow --read-only --binding the-run --db {log}");
        let ran = dir.sh(&format!("{run} -- sh -c 'rm -rf {}; exit 9'", removed.display())).exits(9);
        let saved = aside.sh("ls").ok().stdout;
        ran.says(&format!("--db {temporary}{saved}"));
        assert_whole(&aside, saved.trim());
        assert!(has_run(&aside, saved.trim()) && !removed.exists());
    }
}

#[test]
fn it_goes_to_the_rescue_folder_if_a_new_log_has_taken_its_place() {
    let dir = logged(DEFAULT_LOG);
    let script = "rm -r .git/assess; assess run --shadow --read-only -- true";
    dir.sh(&format!("TMPDIR=gone assess run --shadow --read-only --binding the-run -- sh -c '{script}'"))
        .ok();
    assert_whole(&dir, dir.sh("ls .git/assess/assess-rescue/*.db").ok().stdout.trim());
    assert!(has_run(&dir, DEFAULT_LOG));
}

#[test]
fn it_is_saved_if_an_earlier_copy_replaces_it() {
    let dir = logged(DEFAULT_LOG);
    dir.assess("backup .git/earlier").ok();
    dir.record([pair("B", 1, 2)]);
    dir.assess(&format!("run --shadow --read-only -- mv .git/earlier {DEFAULT_LOG}"))
        .ok()
        .says("reach its copy");
    assert!(
        dir.sh("assess divergences --db .git/assess/assess-rescue/*.db --json")
            .ok()
            .stdout
            .contains(r#""B""#)
    );
}

#[test]
fn no_second_copy_keeps_what_was_purged_after_another_run_put_it_back() {
    let dir = logged(DEFAULT_LOG);
    diverge(&dir, DEFAULT_LOG, "SECRET");
    let script = "assess run --shadow --read-only -- rm -r .git/assess; assess purge --binding SECRET";
    dir.sh(&format!("TMPDIR=$PWD/.git assess run --shadow --read-only -- sh -ec '{script}'")).ok();
    dir.sh("! grep -rqa SECRET .git").ok();
    assert_whole(&dir, DEFAULT_LOG);
}

#[test]
fn what_was_still_in_the_wal_comes_back_too() {
    for begin in ["", "BEGIN;"] {
        let dir = logged("assess.db");
        let reader = dir.db();
        reader.execute_batch(&format!("{begin} SELECT 1 FROM assessments")).unwrap();
        diverge(&dir, "assess.db", "LATER");
        dir.assess("run --shadow --read-only --db assess.db -- git clean -qfdx").ok();
        assert!(dir.assess("divergences --db assess.db --json").ok().stdout.contains("LATER"), "{begin}");
        assert_whole(&dir, "assess.db");
    }
}

#[test]
fn what_was_written_after_a_reader_let_go_comes_back_too() {
    let dir = logged(DEFAULT_LOG);
    let reader = rusqlite::Connection::open(dir.path(DEFAULT_LOG)).unwrap();
    reader.execute_batch("BEGIN; SELECT 1 FROM assessments").unwrap();
    diverge(&dir, DEFAULT_LOG, "SECRET");
    let script = "touch .git/began; until test -e .git/go; do sleep 0.02; done
        assess purge --binding SECRET; rm -r .git/assess";
    std::thread::scope(|threads| {
        threads.spawn(|| {
            dir.sh(&format!("assess run --shadow --read-only -- sh -ec '{script}'")).ok().says("is back")
        });
        eventually("the command has begun", || dir.path(".git/began").exists());
        drop(reader);
        dir.write(".git/go", "");
    });
    dir.sh("! grep -rqa SECRET .git").ok();
}

#[test]
fn the_command_inherits_no_blocked_signal_from_a_log_that_is_in_use() {
    let dir = logged("assess.db");
    let reader = dir.db();
    reader.execute_batch("SELECT 1 FROM assessments").unwrap();
    let blocked = "grep SigBlk /proc/self/status";
    let watched = dir.sh(&format!("assess run --shadow --read-only --db assess.db -- {blocked}")).ok();
    assert_eq!(watched.stdout, dir.sh(blocked).ok().stdout);
}

#[test]
fn a_log_in_the_first_format_keeps_its_notes() {
    let dir = sample();
    dir.db().execute_batch(include_str!("../logs/format-1.sql")).unwrap();
    dir.write("assess.db.lost/record-7-abc", "");
    dir.assess("run --shadow --read-only --db assess.db -- git clean -qfdx").ok().says("is back");
    assert_eq!(dir.number("SELECT sum(made) FROM senders"), 7);
}

#[test]
fn a_log_that_stays_or_is_only_moved_gets_no_copy_and_no_side_files() {
    let dir = logged("assess.db");
    let ran = dir.sh(
        "assess run --shadow --read-only --db assess.db -- sh -c 'ls -d assess.*; mv assess.db .git/old'",
    );
    assert_eq!((&*ran.stdout, &*ran.stderr), ("assess.db\nassess.db.lost\n", ""));
    assert!(!dir.assess("divergences --db assess.db --json").ok().stdout.contains(r#""A""#));
}
