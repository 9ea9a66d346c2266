//! Under `--shadow`, nothing about the command changes.

use serde_json::json;

use super::{ALLOWED, STRAY, TASK, changed, command, is_running, report, run, sample, task};
use crate::hook::{assert_not_logged, divergences, losses, rows};
use crate::support::{Dir, eventually};

#[test]
fn the_command_runs_as_it_would_whatever_is_broken() {
    let script = "cat; echo err >&2; echo \"$PWD\" > made; exit 42";
    for (breakage, options) in [
        ("echo '{' > task.json", TASK),
        ("rm task.json", TASK),
        ("echo junk > task.json.sig", TASK),
        ("mkdir .git/assess; echo junk > .git/assess/assess.db", TASK),
        ("touch .git/assess", TASK),
        ("mkdir .git/report.json", TASK),
        ("echo junk > .git/index", TASK),
        ("echo '[' > assess.toml", "--read-only"),
        ("", "--writes ../x"),
        ("", "--role nobody"),
        ("", "--spec catalog/a.csv"),
        ("", "--read-only --role a --role b"),
        ("", "--manifest= --binding= --repo="),
        ("", "--read-only --repo absent"),
        ("", ""),
    ] {
        let dir = sample();
        dir.sh(breakage).ok();
        let ran = crate::support::run(command(&dir, &format!("--shadow {options}"), script), "in").exits(42);
        let (ours, theirs): (Vec<_>, Vec<_>) =
            ran.stderr.lines().partition(|line| line.starts_with("error: shadow assessment failed: "));
        assert!(!ours.is_empty(), "{breakage} {options}");
        assert_eq!((&*ran.stdout, theirs), ("in", vec!["err"]), "{breakage} {options}");
        assert_eq!(dir.read("made"), dir.sh("pwd").stdout);
        assert!(!dir.path("absent").exists());
    }
}

#[test]
fn without_a_repository_it_leaves_no_file_but_in_a_log_that_was_named() {
    let dir = Dir::new();
    dir.assess("run --shadow --read-only -- touch made").ok().says("shadow assessment failed");
    assert_eq!(dir.sh("ls -A").stdout, "made\n");
    dir.assess("run --shadow --read-only --db assess.db -- false").exits(1);
    let new: String =
        dir.db().query_row("SELECT new FROM assessment_divergences", [], |row| row.get(0)).unwrap();
    assert_eq!(new, "breach:preflight");
}

#[test]
fn the_status_stands_if_the_command_removes_the_repository_or_files_may_not_grow() {
    let dir = sample();
    dir.sh("ulimit -f 0; assess run --shadow --read-only -- sh -c 'exit 9'").exits(9);
    dir.sh("assess run --shadow --read-only -- sh -c 'rm -rf .git; exit 9'").exits(9);
    assert!(!dir.path(".git").exists(), "the log brought it back");
}

#[test]
fn the_log_says_what_enforcement_would_have_done() {
    let big = "head -c 200000000 /dev/zero | tail | wc -c";
    for (changes, before, script, expected) in [
        (json!({}), "", STRAY, "outside_scope"),
        (json!({}), "", "echo x > deploy/site", "denied"),
        (json!({}), "touch dirt", ":", "dirty_worktree"),
        (json!({"allowed_inputs": ["/confidential"]}), "", ":", "preflight"),
        (json!({"max_execution_seconds": 1}), "", "sleep 1.2", "wall_limit"),
        (json!({"max_memory_mb": 30}), "", big, "memory_limit"),
    ] {
        let dir = task(&changes);
        dir.sh(before).ok();
        run(&dir, &format!("--shadow {TASK}"), &format!("{script}; {ALLOWED} # confidential")).ok();
        assert_eq!(dir.read("catalog/prices.json"), "new\n");
        assert_eq!(divergences(&dir), [format!("refresh-prices run pass breach:{expected}")]);
        assert_eq!(report(&dir)["allowed"], false);
        assert_not_logged(&dir, "confidential");
    }
}

#[test]
fn a_breach_is_left_in_place_and_adds_nothing_to_captured_output() {
    let dir = sample();
    assert_eq!(run(&dir, "--shadow --read-only", STRAY).ok().stderr, "");
    assert_eq!(changed(&dir), ["stray"]);
}

#[test]
fn a_crash_is_passed_on_as_one_and_nothing_is_undone() {
    use std::os::unix::process::ExitStatusExt;
    let dir = sample();
    let status =
        command(&dir, &format!("--shadow {TASK}"), &format!("{ALLOWED}; kill -USR1 $$")).status().unwrap();
    assert_eq!(status.signal(), Some(libc::SIGUSR1));
    assert_eq!(changed(&dir), ["catalog/prices.json"]);
    assert_eq!(divergences(&dir), ["refresh-prices run pass breach:crash"]);
}

#[test]
fn what_the_command_leaves_running_is_neither_awaited_nor_killed() {
    let dir = sample();
    let later = "while test -d .git -a ! -e .git/go; do sleep 0.05; done; touch later";
    run(&dir, "--shadow --read-only", &format!("({later}) > /dev/null 2>&1 & echo $! > .git/pid")).ok();
    assert!(is_running(&dir, ".git/pid"));
    dir.write(".git/go", "");
    eventually("it has written", || dir.path("later").exists());
}

#[test]
fn readiness_reports_on_the_surface_run() {
    let dir = sample();
    run(&dir, "--shadow --read-only", "exit 1").exits(1);
    run(&dir, "--shadow --read-only --binding other", STRAY).ok();
    assert_eq!(rows(&dir, "SELECT concat(sum(agreed), sum(diverged)) FROM tallies"), ["11"]);
    let readiness = dir.assess("readiness --surface run").ok().stdout;
    assert!(readiness.contains("diverging") && readiness.contains("breach:outside_scope"), "{readiness}");
}

#[test]
fn a_mistyped_option_stops_the_command_only_under_enforce() {
    let dir = sample();
    assert_eq!(
        run(&dir, "--shadow --read-onyl", "echo ran; exit 3").exits(3).says("--read-onyl").stdout,
        "ran\n"
    );
    assert_eq!(run(&dir, "--enforce --read-onyl", "echo ran").exits(2).stdout, "");
    assert_eq!(losses(&dir), 1);
}

#[test]
fn a_mistyped_run_is_a_loss_in_the_log_that_it_names_and_leaves_no_stray_file() {
    let (dir, elsewhere) = (sample(), Dir::new());
    let (repo, log) = (dir.path(""), dir.path(".git/assess/assess.db"));
    let (repo, log) = (repo.display(), log.display());
    for place in
        [format!("--repo {repo}"), format!("--repo={repo}"), format!("--db={log}"), "--db".to_owned()]
    {
        elsewhere.assess(&format!("run {place} --shadow --read-onyl -- true")).ok();
    }
    assert_eq!((losses(&dir), &*elsewhere.sh("ls -A").stdout), (3, ""));
    dir.assess("run --shadow --read-only --repo absent -- true").ok();
    assert_eq!(losses(&dir), 4);
    dir.assess("run --shadow --read-only --db .git/logs/b.db -- true").ok();
    dir.assess("run --shadow --read-onyl --db .git/logs/a.db -- true").ok();
    let report = dir.assess("readiness --json --db .git/logs").ok().json();
    assert_eq!(report["surfaces"][0]["lost_observations"]["count"], 1);
}

/// Nothing ever opens the other end of the pipe, which is read before the command or written after it.
#[test]
fn a_shadow_that_hangs_steps_aside_and_notes_one_loss() {
    for (options, timeout) in [("--config .git/pipe", "50ms"), ("--format github", "2s")] {
        let dir = sample();
        dir.sh("mkfifo .git/pipe").ok();
        let mut hanging = command(&dir, &format!("--shadow --read-only {options}"), "echo ran; exit 3");
        hanging.env("ASSESS_SHADOW_TIMEOUT", timeout).env("GITHUB_STEP_SUMMARY", ".git/pipe");
        assert_eq!(crate::support::run(hanging, "").exits(3).says("it took too long").stdout, "ran\n");
        assert_eq!(losses(&dir), 1, "{options}");
    }
}

#[test]
fn purging_a_task_takes_its_runs_and_no_other_binding() {
    let dir = sample();
    let repeat = "for job in true true 'touch stray'; do assess run --shadow --manifest .git/payroll.json -- $job; done";
    dir.write(".git/payroll.json", crate::manifest::manifest(&json!({"task_id": "payroll"})));
    dir.sh(repeat).ok();
    assert_eq!(dir.assess("purge --binding payroll").ok().stdout, "purged 3 bindings and 1 divergence\n");
    assert_not_logged(&dir, "payroll");
    for id in ["a@home", "a@1780272000"] {
        dir.assess(&format!("run --shadow --read-only --binding {id} -- true")).ok();
    }
    assert_eq!(dir.assess("purge --binding a").ok().stdout, "purged 0 bindings and 0 divergences\n");
}
