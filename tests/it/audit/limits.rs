//! Bounds on time and space.

use std::fs::File;
use std::path::PathBuf;

use super::{FILES, Job};
use crate::support::{Dir, run};

#[test]
fn a_file_that_never_answers_ends_in_unknown() {
    for (before, script) in [
        ("touch $ASIDE/in; git config include.path $ASIDE/in", "rm $ASIDE/in; mkfifo $ASIDE/in"),
        ("", "rm .git/refs/heads/main; mkfifo .git/refs/heads/main"),
        ("", "mkdir bin; touch bin/app; rm .gitignore; mkfifo .gitignore"),
    ] {
        let job = Job::new(before, "--writes ** --build-output bin/");
        job.sh(script);
        let mut audit = job.dir.command("timeout");
        audit.args(["20", "assess", "boundary", "audit"]).arg(job.snapshot()).env("ASSESS_GIT_TIMEOUT", "1s");
        assert!(run(audit, "").exits(2).stdout.starts_with("unknown"), "{script}");
    }
}

#[test]
fn older_snapshots_go_when_they_take_too_much_room() {
    let dir = Dir::repo(FILES);
    let take = || PathBuf::from(dir.assess("boundary snapshot --read-only").ok().stdout.trim());
    let old = [take(), take(), take()];
    for (age, path) in old.iter().rev().enumerate() {
        let file = File::options().write(true).open(path).unwrap();
        file.set_len(3 << 30).unwrap();
        file.set_modified(std::time::SystemTime::now() - std::time::Duration::from_mins(age as u64)).unwrap();
    }
    assert!(take().exists());
    assert_eq!(old.map(|path| path.exists()), [false, false, true]);
}

#[test]
fn a_very_large_snapshot_names_its_largest_file() {
    let dir = Dir::repo(FILES);
    File::create(dir.path("dump.sql")).unwrap().set_len(101 << 20).unwrap();
    dir.assess("boundary snapshot --read-only").ok().says("dump.sql");
}

/// The limit on a file's size kills it in the middle of a copy.
#[test]
fn a_snapshot_or_a_rollback_that_is_killed_leaves_no_copy_of_a_secret() {
    let job = Job::new("yes hunter2 | head -c 100000 >.env", "--read-only");
    let copies = || job.sh("grep -rl hunter2 . || true");
    for out in ["", "--out bin/before"] {
        job.sh(&format!("! (ulimit -f 50; assess boundary snapshot --read-only {out})"));
        assert_eq!(copies(), "./.env\n");
    }
    job.sh("rm .env; ! (ulimit -f 50; assess boundary audit --rollback $ASIDE/before)");
    assert_eq!(copies(), "");
}
