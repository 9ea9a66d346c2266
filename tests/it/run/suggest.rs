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

#[test]
fn ignored_files_that_the_job_left_alone_are_covered_only_with_a_warning() {
    let dir = Dir::repo(&[(".gitignore", "*.db\nvar/\n")]);
    dir.sh("mkdir var; touch prod.db var/dev.sqlite var/a.log").ok();
    let ran = run(&dir, "--shadow --suggest -", "touch t1.db t2.db var/pid; echo >>var/a.log").ok();
    assert_eq!(
        flags(&ran),
        "--writes t1.db --writes t2.db --writes var/a.log --writes var/pid --deny .github/workflows"
    );
    assert!(!ran.stderr.contains("left alone"));
    let warning = r#"left alone, such as "prod.db""#;
    run(&dir, "--shadow --read-only --suggest -", "seq -f u%g.db 12 | xargs touch").ok().says(warning);
    assert!(dir.assess("why").ok().stdout.contains(warning));
}

#[test]
fn why_warns_of_workflows() {
    for files in [&[("a", "")][..], &[(".github/workflows/old.yml", "")]] {
        let dir = Dir::repo(files);
        run(&dir, "--shadow --read-only", "mkdir -p .github/workflows; touch .github/workflows/new.yml").ok();
        assert!(dir.assess("why").ok().stdout.contains("may change what CI runs"));
        assert!(dir.assess("why --json").ok().json()["scopes"][0]["warnings"][0].is_string());
    }
}

#[test]
fn a_manifest_keeps_its_mode_and_the_jobs_edit_and_is_never_granted() {
    let dir = sample();
    let in_place = format!("--shadow {TASK} --suggest task.json");
    dir.sh("chmod 640 task.json").ok();
    run(&dir, &in_place, "touch a.json b.json").ok().says("--writes a.json --writes b.json");
    assert_eq!(dir.sh("stat -c %a task.json").ok().stdout, "640\n");
    dir.sh("git clean -qf").ok();
    let ran =
        run(&dir, &in_place, "sed -i s/refresh-prices/edited/ task.json").ok().says("changed during the run");
    assert!(dir.read("task.json").contains("edited"));
    assert!(!flags(&ran).contains("task.json"));
    run(&dir, &in_place, "seq -f n%g.json 12 | xargs touch")
        .ok()
        .says("--writes '*.json'")
        .says("--deny task.json");
}

#[test]
fn it_warns_of_a_manifest_that_a_run_would_refuse() {
    let dir = Dir::repo(&[("a", "")]);
    run(&dir, SUGGEST, "mkdir venv; ln -s ../.. venv/out")
        .ok()
        .says("would refuse new.json: designated_outputs[0]");
}

#[test]
fn a_built_checkout_gets_a_warning_and_a_rewritten_folder_is_an_output() {
    let dir = Dir::repo(&[(".gitignore", "deps/\n")]);
    let job = "rm -rf deps; mkdir -p deps/a; touch deps/a/b.js deps/c.js; ln -s c.js deps/link";
    assert!(!run(&dir, "--shadow --suggest -", job).ok().stderr.contains("warning"));
    let ran = run(&dir, "--shadow --suggest -", job).ok().says("learn from a clean checkout");
    assert_eq!(flags(&ran), "--read-only --build-output 'deps/**' --deny .github/workflows");
}

#[test]
fn a_given_scope_is_kept() {
    let dir =
        Dir::repo(&[("spec.md", "---\ntask_id: t\ntitle: t\nallowed_paths: ['*.css', 'site/*']\n---\n")]);
    run(&dir, "--shadow --suggest - --writes docs/ --new-ignored --git-hook pre-push", "touch a")
        .ok()
        .says("--writes a --writes docs/ --git-hook pre-push --new-ignored");
    run(&dir, "--shadow --suggest - --spec spec.md", "true")
        .ok()
        .says("--writes '**/*.css' --writes 'site/**'");
}

#[test]
fn a_long_list_gets_a_warning_and_no_flags() {
    let dir = Dir::repo(&[("a", "")]);
    let ran =
        run(&dir, SUGGEST, "seq -f f%g 999 | xargs touch").ok().says("grants 999 paths").says("too long");
    assert!(!ran.stderr.contains("--writes"));
}
