//! `assess run`, with real processes.

mod confine;
mod deleted_log;
mod enforce;
mod everyday;
mod projects;
mod shadow;
mod signals;
mod suggest;

use std::process::Command;

use serde_json::{Value, json};

use crate::manifest::{catalog, manifest};
use crate::samples::{lines, pair};
use crate::support::{Dir, Ran};

const REPORT: &str = ".git/report.json";
const TASK: &str = "--manifest task.json";
/// Under the sample manifest, the first write is allowed and the second is not.
const ALLOWED: &str = "echo new > catalog/prices.json";
const STRAY: &str = "echo stray > stray";
/// Ends only when it is killed, or long after the test has failed.
const HANG: &str = "sleep 200";

/// The catalog, with `bin/` ignored and the sample manifest with these changes in `task.json`.
fn task(changes: &Value) -> Dir {
    let dir = catalog();
    dir.sh("echo /bin/ >> .git/info/exclude").ok();
    dir.write("task.json", manifest(changes));
    dir
}

fn sample() -> Dir {
    task(&json!({}))
}

fn command(dir: &Dir, options: &str, script: &str) -> Command {
    let mut command = dir.assess_command(&format!("run {options} --report {REPORT} -- sh -c"));
    command.arg(script);
    command
}

fn run(dir: &Dir, options: &str, script: &str) -> Ran {
    crate::support::run(command(dir, options, script), "")
}

/// Takes the report, so that the next run has to write its own.
fn report(dir: &Dir) -> Value {
    let report = serde_json::from_str(&dir.read(REPORT)).unwrap();
    std::fs::remove_file(dir.path(REPORT)).unwrap();
    report
}

/// What differs from HEAD, ignored files included.
fn changed(dir: &Dir) -> Vec<String> {
    let listed = dir.sh("git status --porcelain -uall --ignored").ok().stdout;
    listed.lines().map(|line| line[3..].to_owned()).filter(|path| !path.starts_with("task.json")).collect()
}

/// The contents of every file that was rescued, sorted.
fn rescued(dir: &Dir, report: &Value, paths: &str) -> String {
    let folder = report["boundary"]["rescue"].as_str().unwrap();
    dir.sh(&format!("for path in {paths}; do find '{folder}' -path \"*/$path\" -exec cat {{}} +; done"))
        .ok()
        .stdout
}

/// Whether the process whose id is in this file is still running.
fn is_running(dir: &Dir, pid_file: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", dir.read(pid_file).trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn the_mode_has_no_default() {
    let dir = sample();
    run(&dir, TASK, STRAY).exits(2).says("--shadow|--enforce");
    run(&dir, "--shadow --enforce --read-only", STRAY).exits(2);
    assert_eq!(changed(&dir), [""; 0]);
}

#[test]
fn a_clean_run_is_the_same_in_both_modes() {
    for mode in ["shadow", "enforce"] {
        let dir = sample();
        let script = format!("cat; echo err >&2; {ALLOWED}; exit 7");
        let ran = crate::support::run(command(&dir, &format!("--{mode} {TASK}"), &script), "in").exits(7);
        assert_eq!((&*ran.stdout, &*ran.stderr), ("in", "err\n"));
        let mut report = report(&dir);
        let used = report.as_object_mut().unwrap().remove("used").unwrap();
        assert!(
            ["wall_seconds", "cpu_seconds", "memory_mb"].iter().all(|key| used[key].is_number()),
            "{used}"
        );
        let expected = json!({
            "mode": mode, "binding": "refresh-prices", "allowed": true, "refusal": null, "reasons": [],
            "started": true, "exit_code": 7, "signal": null, "interrupted": false, "limits_passed": [],
            "inputs": {"catalog/a.csv": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
            "build_outputs_touched": [],
            "boundary": {
                "state": "pass", "touched": ["catalog/prices.json"], "build_outputs": [], "breaches": [],
                "reverted": [], "not_restored": [], "rescue": null, "unknown_because": null,
            },
        });
        assert_eq!(report, expected);
    }
}

#[test]
fn a_command_that_cannot_start_has_a_shells_status() {
    let dir = sample();
    for mode in ["--shadow", "--enforce"] {
        for (program, status) in [("./no-such-program", 127), ("catalog/a.csv", 126)] {
            dir.assess(&format!("run {mode} {TASK} --report {REPORT} -- {program}"))
                .exits(status)
                .says(program);
            assert_eq!(report(&dir)["started"], false);
        }
    }
}

#[test]
fn every_kind_of_scope_works_and_names_the_binding() {
    let dir = sample();
    dir.write("assess.toml", "[boundary.roles]\nbuilder.writes = ['catalog']\nreviewer.writes = []\n[boundary.groups]\nreview = ['reviewer']");
    dir.write("docs/spec.md", crate::commits::spec("t1", "title: T\nallowed_paths: ['*.json']"));
    dir.sh("git add -A; git commit -qm more").ok();
    for (scope, binding, breaches) in [
        ("--writes catalog/* --writes stray", "main", json!(["docs/spec.md"])),
        ("--read-only --binding ENG-1", "ENG-1", json!(["catalog/prices.json", "docs/spec.md", "stray"])),
        ("--deny *.json", "main", json!(["catalog/prices.json"])),
        ("--role Builder", "main", json!(["docs/spec.md", "stray"])),
        ("--group review", "main", json!(["catalog/prices.json", "docs/spec.md", "stray"])),
        ("--spec docs/spec.md", "t1", json!(["stray"])),
        (TASK, "refresh-prices", json!(["docs/spec.md", "stray"])),
    ] {
        run(&dir, &format!("--shadow {scope}"), &format!("{ALLOWED}; {STRAY}; echo >> docs/spec.md")).ok();
        let report = report(&dir);
        let found: Vec<_> =
            report["boundary"]["breaches"].as_array().unwrap().iter().map(|it| &it["path"]).collect();
        assert_eq!((&report["binding"], json!(found)), (&json!(binding), breaches), "{scope}");
        dir.sh("git checkout -q .; rm stray").ok();
    }
}

#[test]
fn the_report_never_replaces_a_log() {
    let dir = sample();
    dir.pipe("record --db .git/other", lines([pair("A", 1, 2)])).ok();
    dir.assess("run --shadow --read-only --report .git/other -- true").ok().says("it may be a log");
    assert_eq!(dir.assess("divergences --db .git/other --json").ok().json()[0]["binding"], "A");
    dir.assess("run --shadow --read-only --db .git/new --report .git/new -- touch stray")
        .ok()
        .says("it is to be the log");
    assert_eq!(dir.assess("divergences --db .git/new --json").ok().json()[0]["surface"], "run");
    for command in
        ["run --shadow --suggest .git/new-wal -- true", "boundary snapshot --read-only --out .git/new-wal"]
    {
        dir.assess(command).says("a part of a log");
        assert!(!dir.path(".git/new-wal").exists());
    }
}

#[test]
fn the_report_is_no_change_and_follows_no_link_of_the_commands() {
    let dir = sample();
    for _ in 0..2 {
        dir.assess(&format!("run --enforce {TASK} --report report.json -- true")).ok();
    }
    dir.assess("run --shadow --read-only --report report.json -- ln -sf catalog/a.csv report.json").ok();
    assert_eq!(changed(&dir), ["report.json"]);
    dir.sh("{ assess run --shadow --read-only --report /dev/stdout -- echo first; echo last; } > .git/out")
        .ok();
    assert!(dir.read(".git/out").starts_with("first\n{") && dir.read(".git/out").ends_with("}\nlast\n"));
}
