//! A command that deletes the log takes no evidence with it.

use super::sample;
use crate::samples::{lines, pair};
use crate::support::Dir;

const DEFAULT_LOG: &str = ".git/assess/assess.db";

/// A log with the divergence of `A`, and a note of seven losses.
fn logged(log: &str) -> Dir {
    let dir = sample();
    dir.pipe(&format!("record --db {log}"), lines([pair("A", 1, 2)])).ok();
    dir.write(format!("{log}.lost/record-7-abc"), "");
    dir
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
fn it_goes_to_the_temporary_folder_if_its_place_is_gone_or_taken() {
    for (script, stays) in
        [("rm -rf .git", None), ("rm -r .git/assess; mkdir .git/assess; : >$LOG", Some(true))]
    {
        let (dir, aside) = (logged(DEFAULT_LOG), Dir::new());
        let temporary = aside.path("").display().to_string();
        let run =
            format!("TMPDIR={temporary} LOG={DEFAULT_LOG} assess run --shadow --read-only --binding the-run");
        let ran = dir.sh(&format!("{run} -- sh -c '{script}; exit 9'")).exits(9);
        let saved = aside.sh("ls").ok().stdout;
        ran.says(&format!("saved as {temporary}{saved}"));
        assert_whole(&aside, saved.trim());
        assert_eq!(has_run(&aside, saved.trim()), stays.is_none());
        assert_eq!(dir.path(".git").exists().then(|| has_run(&dir, DEFAULT_LOG)), stays);
    }
}

#[test]
fn what_was_still_in_the_wal_comes_back_too() {
    let dir = logged("assess.db");
    let reader = dir.db();
    reader.execute_batch("SELECT 1 FROM assessments").unwrap();
    dir.pipe("record --db assess.db", lines([pair("B", 1, 2)])).ok();
    assert!(dir.path("assess.db-wal").metadata().unwrap().len() > 0);
    dir.assess("run --shadow --read-only --db assess.db -- git clean -qfdx").ok();
    assert!(dir.assess("divergences --db assess.db --json").ok().stdout.contains(r#""B""#));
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
