//! `run --shadow --suggest`, and the same advice from `assess why`.

use serde_json::{Value, json};

use super::projects::{self, Project, UNRELATED};
use super::{ALLOWED, REPORT, STRAY, TASK, run, sample, task};
use crate::support::{Dir, Ran};

const SUGGEST: &str = "--shadow --suggest new.json";

fn suggested(dir: &Dir) -> Value {
    serde_json::from_str(&dir.read("new.json")).unwrap()
}

fn flags(ran: &Ran) -> &str {
    ran.stderr.split_once("root: ").unwrap().1.lines().next().unwrap()
}

/// Checks that the manifest lets the job pass in a new clone and holds it there, and returns what it grants.
fn learn(project: Option<Project>) -> Option<Value> {
    let Project { dir, job } = project?;
    let job = format!("export HOME=$PWD/.git/home; {job}");
    run(&dir, SUGGEST, &job).ok().says("wrote new.json");
    dir.sh("git add new.json; git commit -qm manifest").ok();
    let clone = Dir::new();
    clone.sh(&format!("git clone -q '{}' .", dir.path("").display())).ok();
    run(&clone, "--enforce --manifest new.json", &job).ok();
    // This one also finds the job's outputs there.
    run(&clone, "--enforce --manifest new.json", &format!("echo >>{UNRELATED}"))
        .exits(125)
        .says("is outside");
    let mut manifest = suggested(&dir);
    manifest.as_object_mut()?.retain(|_, value| value.as_array().is_some_and(|list| !list.is_empty()));
    Some(manifest)
}

#[test]
fn make() {
    let Some(grants) = learn(projects::make()) else { return };
    assert_eq!(grants, json!({"designated_outputs": ["app", "src/*.o"]}));
}

#[test]
fn npm_ci_with_tests() {
    let Some(grants) = learn(projects::npm()) else { return };
    assert_eq!(
        grants,
        json!({"build_outputs": [".husky/**", "node_modules/**"], "git_config": ["core.hookspath"]})
    );
}

#[test]
fn pytest_in_a_new_virtual_environment() {
    let Some(grants) = learn(projects::pytest()) else { return };
    assert_eq!(grants, json!({"build_outputs": ["**/__pycache__/**", ".pytest_cache/**", ".venv/**"]}));
}

#[test]
fn the_manifest_and_the_flags_cover_names_that_change() {
    let dir = sample();
    let job = "touch catalog/run-$(date +%Y-%m-%dT%H%M%S.%N).log; mktemp -p . >/dev/null; git init -q bin/dependency";
    let ran = run(&dir, SUGGEST, job).ok();
    let expected = json!({
        "task_id": "new", "authority_level": "sandboxed-read-write", "allowed_inputs": [], "denied_paths": [],
        "designated_outputs": ["catalog/run-*.log", "tmp.*"], "build_outputs": ["bin/**"],
        "max_execution_seconds": 60, "max_cpu_seconds": 60, "max_memory_mb": 1024,
    });
    assert_eq!(suggested(&dir), expected);
    assert!(!dir.path(".git/assess/assess.db").exists(), "a run without a scope is no evidence");
    dir.sh(&format!("rm -r bin; assess run --enforce {} -- sh -c '{job}'", flags(&ran))).ok();
    dir.sh("mv new.json .git; git clean -qffdx").ok();
    run(&dir, "--enforce --manifest .git/new.json", job).ok();
}

#[test]
fn a_job_that_writes_nothing_is_read_only_and_keeps_its_status() {
    let dir = sample();
    let ran = run(&dir, &format!("{SUGGEST} --binding ENG-1"), "exit 7").exits(7).says("may need more");
    assert_eq!(flags(&ran), "--read-only");
    assert_eq!([&suggested(&dir)["authority_level"], &suggested(&dir)["task_id"]], ["read-only", "ENG-1"]);
    assert_eq!(run(&dir, "--shadow --suggest -", "true").ok().json()["task_id"], "main");
    run(&dir, "--enforce --suggest other.json", "true").exits(2);
}

#[test]
fn it_widens_a_manifest_and_keeps_the_rest_of_it() {
    let dir = task(&json!({"allowed_outside": ["~/.npm/"]}));
    let mut expected: Value = serde_json::from_str(&dir.read("task.json")).unwrap();
    let job = format!("{ALLOWED}; {STRAY}; touch key.pem");
    run(&dir, &format!("{SUGGEST} {TASK}"), &job).ok().says("does not pass").says("key.pem is denied");
    expected["designated_outputs"] = json!(["catalog/prices.json", "stray"]);
    assert_eq!(suggested(&dir), expected);

    run(&dir, "--shadow --suggest new.json --manifest new.json", "touch more").ok();
    assert_eq!(suggested(&dir)["designated_outputs"], json!(["catalog/prices.json", "stray", "more"]));
}

#[test]
fn it_replaces_no_other_file() {
    let dir = sample();
    for (before, job) in [("echo mine >new.json", "true"), ("rm new.json", "echo mine >new.json")] {
        dir.sh(before).ok();
        run(&dir, &format!("{SUGGEST} {TASK}"), job).ok().says("already there").says("--writes");
        assert_eq!(dir.read("new.json"), "mine\n");
    }
}

#[test]
fn gits_files_are_granted_loudly_and_workflows_never() {
    let dir = sample();
    let job = "git config alias.x y; touch .git/hooks/pre-commit; mkdir -p .github/workflows; touch .github/workflows/ci.yml";
    run(&dir, SUGGEST, job)
        .ok()
        .says("warning: this grants the git setting alias.x")
        .says("warning: this grants the git hook pre-commit")
        .says("warning: the run does not pass");
    let manifest = suggested(&dir);
    let granted = ["git_config", "git_hooks", "designated_outputs"].map(|key| manifest[key].clone());
    assert_eq!(granted, [json!(["alias.x"]), json!(["pre-commit"]), json!([])]);
}

#[test]
fn why_offers_the_same_from_logged_runs() {
    let dir = sample();
    let job = format!("{ALLOWED}; mkdir bin; cd bin; seq 100 | xargs touch");
    run(&dir, &format!("{SUGGEST} {TASK} --db .git/logs/one.db"), &job).ok();
    assert_eq!(suggested(&dir)["build_outputs"], json!(["bin/**"]));
    dir.sh(&format!("rm {REPORT}; git checkout -q .")).ok();
    run(&dir, &format!("--shadow {TASK} --db .git/logs/two.db"), STRAY).ok();
    let advice = json!([{
        "binding": "refresh-prices",
        "add": {"designated_outputs": ["stray"], "build_outputs": ["bin/**"]},
        "flags": ["--writes stray", "--build-output 'bin/**'"],
    }]);
    assert_eq!(dir.assess("why --db .git/logs --json").ok().json()["scopes"], advice);
    assert!(dir.assess("why --db .git/logs").ok().stdout.contains("--writes stray --build-output 'bin/**'"));
    assert_eq!(dir.assess("why --db .git/logs --surface gate --json").ok().json()["scopes"], Value::Null);
}
