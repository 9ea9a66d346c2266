//! Under `--enforce`: what is refused, what is killed and what is rolled back.

use serde_json::json;

use super::{ALLOWED, HANG, STRAY, TASK, changed, command, is_running, report, rescued, run, sample, task};
use crate::manifest::{manifest, refused, sign};
use crate::support::{Dir, Ran, eventually};

const BUILD: &str = "mkdir -p bin; echo built > bin/app";
/// Runs into a CPU limit, which load on the machine cannot bring forward.
const SPIN: &str = "while :; do :; done";

fn enforce(dir: &Dir, script: &str) -> Ran {
    run(dir, &format!("--enforce {TASK}"), script)
}

#[test]
fn it_does_not_start_after_a_failed_preflight() {
    let dir = sample();
    for (changes, message) in refused() {
        dir.write("task.json", manifest(&changes));
        enforce(&dir, "touch .git/ran").exits(125).says(message);
        let report = report(&dir);
        assert_eq!((&report["started"], &report["refusal"]), (&json!(false), &json!("preflight")));
    }
    for (options, message) in [
        ("", "there is no scope"),
        ("--read-only --writes a", "more than one scope"),
        ("--read-only --build-output bin/*.o", "--build-output: the build-output grant \"bin/*.o\""),
        ("--manifest task.json --build-output bin/", "would widen the manifest"),
        ("--role nobody", "unknown role \"nobody\""),
        ("--spec catalog/a.csv", "catalog/a.csv:1: there is no frontmatter"),
    ] {
        run(&dir, &format!("--enforce {options}"), "touch .git/ran").exits(125).says(message);
    }
    assert!(!dir.path(".git/ran").exists());
    assert_eq!(Dir::new().assess("run --enforce --read-only -- echo ran").exits(125).stdout, "");
}

#[test]
fn only_a_manifest_needs_a_clean_worktree() {
    for dirt in ["echo x > catalog/a.csv", "touch catalog/a.tmp", "git rm -q catalog/a.csv"] {
        let dir = sample();
        dir.sh(dirt).ok();
        let before = changed(&dir);
        enforce(&dir, ALLOWED).exits(125).says("the worktree is dirty").says("\"catalog/a.");
        assert_eq!(report(&dir)["refusal"], "dirty_worktree");
        run(&dir, "--enforce --read-only", "true").ok();
        assert_eq!(changed(&dir), before);
    }
}

#[test]
fn a_limit_kills_the_whole_tree_and_rolls_all_back() {
    // Each of the two grandchildren stays under the limit by itself.
    let spin = "(ulimit -t 1; while :; do :; done) & (ulimit -t 1; while :; do :; done) & wait; (ulimit -t 1; while :; do :; done)";
    // The kernel forgets the time of these children, as their parent ignores SIGCHLD.
    let unwaited = r#"perl -e '$SIG{CHLD} = "IGNORE"; for (1..40) { fork or do { 1 until (times)[0] > 0.2; exit }; wait }'"#;
    let hold = format!("{{ head -c 40000000 /dev/zero; {HANG}; }} | tail");
    for (limit, value, script) in [
        ("max_execution_seconds", 3, HANG.to_owned()),
        ("max_cpu_seconds", 1, SPIN.to_owned()),
        ("max_cpu_seconds", 2, format!("({spin}); {HANG}")),
        ("max_cpu_seconds", 1, unwaited.to_owned()),
        ("max_memory_mb", 30, hold.clone()),
        ("max_memory_mb", 64, format!("({hold} & {hold}) & {HANG}")),
    ] {
        let dir = task(&json!({limit: value}));
        let script = format!("{ALLOWED}; {HANG} & echo $! > .git/pid; {script}; touch .git/went-on");
        enforce(&dir, &script).exits(125).says(&format!("passed its {limit}"));
        let report = report(&dir);
        assert_eq!((&report["limits_passed"], &report["signal"]), (&json!([limit]), &json!(9)));
        assert_eq!(report["boundary"]["reverted"], json!(["catalog/prices.json"]));
        assert_eq!((changed(&dir), &*rescued(&dir, &report, "prices.json")), (vec![], "new\n"));
        assert!(!is_running(&dir, ".git/pid") && !dir.path(".git/went-on").exists(), "{script}");
    }
}

#[test]
fn memory_that_processes_share_counts_once() {
    // The CPU limit ends the run only after a measurement, and all the forks are alive by then.
    let dir = task(&json!({"max_memory_mb": 120, "max_cpu_seconds": 2}));
    let forks = format!("for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do ({HANG}; :) & done; touch .git/forked");
    enforce(&dir, &format!("held=$(head -c 20000000 /dev/zero | tr '\\0' x); {forks}; {SPIN}")).exits(125);
    let report = report(&dir);
    assert!(dir.path(".git/forked").exists());
    assert_eq!(report["limits_passed"], json!(["max_cpu_seconds"]));
    assert!(report["used"]["memory_mb"].as_u64().unwrap() >= 19);
}

#[test]
fn a_child_that_detaches_itself_cannot_write_later() {
    let dir = sample();
    let daemon = "echo $$ > .git/pid; while test -d .git -a ! -e .git/go; do sleep 0.05; done; touch later";
    let script =
        format!("(setsid sh -c '{daemon}' > /dev/null 2>&1 &); until test -s .git/pid; do sleep 0.05; done");
    enforce(&dir, &format!("{script}; {ALLOWED}")).ok();
    assert!(!is_running(&dir, ".git/pid"));
    assert_eq!(changed(&dir), ["catalog/prices.json"]);
}

#[test]
fn a_process_that_was_ours_before_the_command_is_spared() {
    let dir = sample();
    let helper =
        "(while test -d .git -a ! -e .git/go; do sleep 0.05; done; touch .git/spared) > /dev/null 2>&1 &";
    dir.sh(&format!("{helper} exec assess run --enforce --read-only -- true")).ok();
    dir.write(".git/go", "");
    eventually("it has written", || dir.path(".git/spared").exists());
}

#[test]
fn a_breach_of_a_manifest_rolls_back_the_whole_tree() {
    let dir = sample();
    dir.write("assess.toml", "[boundary]\nbuild_outputs = ['bin/']");
    dir.sh("git add -A; git commit -qm policy").ok();
    let script = format!("{ALLOWED}; {BUILD}; rm deploy/site");
    enforce(&dir, &script).exits(125).says("deploy/site is denied by deploy/*").says("bin/app is outside");
    let report = report(&dir);
    assert_eq!(report["boundary"]["reverted"], json!(["bin/app", "catalog/prices.json", "deploy/site"]));
    assert_eq!((changed(&dir), &*rescued(&dir, &report, "prices.json bin/app")), (vec![], "new\nbuilt\n"));
}

#[test]
fn a_breach_of_another_scope_rolls_back_only_the_breaching_paths() {
    let dir = sample();
    dir.write("deploy/site", "uncommitted");
    let script = format!("{ALLOWED}; {BUILD}; {STRAY}; echo theirs > deploy/site");
    run(&dir, "--enforce --writes catalog --build-output bin/", &script).exits(125).says("reverted stray");
    let report = report(&dir);
    assert_eq!(changed(&dir), ["catalog/prices.json", "deploy/site", "bin/app"]);
    assert_eq!(dir.read("deploy/site"), "uncommitted");
    assert_eq!(report["build_outputs_touched"], json!(["bin/app"]));
    assert_eq!(rescued(&dir, &report, "stray site"), "stray\ntheirs\n");
}

#[test]
fn a_crash_rolls_back_the_whole_tree_and_the_new_build_outputs() {
    let dir = sample();
    dir.write("bin/earlier", "");
    let script = format!("{ALLOWED}; {BUILD}; kill -TERM $$");
    run(&dir, "--enforce --writes catalog --build-output bin/", &script).exits(125).says("crashed");
    let report = report(&dir);
    assert_eq!(changed(&dir), ["bin/earlier"]);
    assert_eq!(report["boundary"]["reverted"], json!(["catalog/prices.json"]));
    assert_eq!(report["build_outputs_touched"], json!(["bin/app"]));
    assert_eq!(rescued(&dir, &report, "prices.json bin/app"), "new\nbuilt\n");
}

#[test]
fn when_a_member_of_a_group_dies_the_outputs_stay() {
    let dir = sample();
    let policy = "[boundary]\nbuild_outputs = ['bin/']\nroles = {a.writes = [], b.writes = []}\ngroups.review = ['a', 'b']";
    dir.write("assess.toml", policy);
    run(&dir, "--enforce --group review", &format!("({BUILD}) & wait; {STRAY}; kill -KILL $$")).exits(125);
    assert_eq!(changed(&dir), ["assess.toml", "bin/app"]);
    assert_eq!(rescued(&dir, &report(&dir), "stray"), "stray\n");
}

#[test]
fn only_a_signed_administrative_task_writes_workflows() {
    let script = "mkdir -p .github/workflows; touch .github/workflows/ci.yml";
    let dir = task(&json!({"designated_outputs": [".github/**"]}));
    enforce(&dir, script).exits(125).says("denied by .github/workflows");
    dir.write(
        "task.json",
        manifest(&json!({"designated_outputs": [".github/**"], "authority_level": "administrative"})),
    );
    let key = sign(&dir, 1);
    enforce(&dir, script).exits(125).says("no key is trusted");
    assert_eq!(changed(&dir), [""; 0]);

    let mut signed = command(&dir, &format!("--enforce {TASK}"), script);
    signed.env("ASSESS_TRUSTED_KEYS", key);
    crate::support::run(signed, "").ok();
    assert_eq!(changed(&dir), [".github/workflows/ci.yml"]);
}

#[test]
fn a_command_cannot_widen_its_scope_or_escape_the_audit() {
    let dir = sample();
    dir.write("assess.toml", "[boundary.roles]\nbuilder.writes = ['assess.toml']");
    let widen = format!("echo '[boundary.roles.builder]' > assess.toml; {STRAY}");
    run(&dir, "--enforce --role builder", &widen).exits(125).says("reverted stray");
    dir.sh("mkdir inner; git init -q inner; assess run --enforce --repo inner --writes '*' -- rm -rf inner")
        .exits(125);
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let dir = sample();
    let run = format!("assess run --enforce {TASK} -- sh -c '{ALLOWED}; exec yes'");
    dir.sh(&format!("{{ {run} || echo $? > .git/status; }} | head -1")).ok();
    assert_eq!(dir.read(".git/status"), "141\n");
    assert_eq!(changed(&dir), ["catalog/prices.json"]);
}

#[test]
fn the_files_behind_its_output_streams_are_no_change() {
    let dir = sample();
    for scope in ["--read-only", TASK] {
        dir.sh(&format!("assess run --enforce {scope} -- sh -c 'echo hi; echo ho >&2' > out.log 2> err.log"))
            .ok();
        assert_eq!(dir.read("out.log") + &dir.read("err.log"), "hi\nho\n");
    }
}

#[test]
fn an_index_lock_that_a_killed_command_left_is_moved_aside() {
    let dir = task(&json!({"max_cpu_seconds": 1}));
    let script = format!("{ALLOWED}; git add -u; GIT_EDITOR='{SPIN}; :' git commit -a");
    enforce(&dir, &script).exits(125).says("index.lock; it was moved to");
    dir.sh("test ! -e .git/index.lock; test -s .git/index.lock.*").ok();
    assert_eq!(changed(&dir), [""; 0]);
}

#[test]
fn an_index_lock_that_may_be_someone_elses_stays() {
    let dir = sample();
    enforce(&dir, "touch .git/index.lock").ok().says("index.lock appeared");
    enforce(&dir, "kill -KILL $$").exits(125);
    assert!(dir.path(".git/index.lock").exists());
}

#[test]
fn a_report_that_no_one_reads_does_not_hang_the_run() {
    let dir = sample();
    dir.sh(
        "mkfifo .git/pipe; timeout -s KILL 40 assess run --enforce --read-only --report .git/pipe -- true",
    )
    .exits(125)
    .says("nothing is reading it");
}

#[test]
fn no_link_or_letter_case_gets_a_sandboxed_task_into_the_workflows() {
    let write = |folder: &str| format!("mkdir -p {folder}; touch {folder}/ci.yml");
    for (before, script) in [
        ("true", write(".GitHub/Workflows")),
        ("true", write("ci/workflows") + "; ln -s ci .github"),
        ("ln -s ci .github", write("ci/workflows")),
    ] {
        let dir = Dir::repo(&[]);
        dir.write("task.json", manifest(&json!({"designated_outputs": ["**"]})));
        dir.sh(&format!("{before}; git add -A; git commit -qm more")).ok();
        enforce(&dir, &script).exits(125).says("is denied by");
        assert_eq!(changed(&dir), [""; 0]);
        enforce(&dir, &write("ci/templates")).ok();
    }
}

#[test]
fn a_log_that_fails_is_no_failure_of_a_shadow() {
    let dir = sample();
    dir.write(".git/assess/assess.db", "junk");
    let ran = run(&dir, "--enforce --read-only", "true").ok().says("error: ").says("assess.db");
    assert!(!ran.stderr.contains("shadow"), "{}", ran.stderr);
}

#[test]
fn a_job_does_not_start_if_its_edits_to_its_spec_could_not_be_noted() {
    let dir = sample();
    dir.write("spec.md", crate::commits::spec("t1", "title: T\nallowed_paths: ['*.json']"));
    dir.sh("git add -A; git commit -qm spec; mkdir .git/assess; touch .git/assess/specs").ok();
    let ran =
        run(&dir, "--enforce --spec spec.md", "echo ran").exits(125).says("edit to spec.md from ruling");
    assert_eq!(ran.stdout, "");
}
