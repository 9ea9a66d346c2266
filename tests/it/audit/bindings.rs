//! Audits in the log: `--binding`, and `worktree` in a binding.

use serde_json::{Value, json};

use super::{FILES, Job, paths};
use crate::support::{Dir, Ran};

/// The boundary that `reconcile` stores for a binding, and what it said.
fn reconciled(mut binding: Value) -> (Value, Ran) {
    let host = Dir::new();
    binding["id"] = "X".into();
    let ran = host.pipe("reconcile -", binding.to_string());
    (stored(&host), ran)
}

fn stored(dir: &Dir) -> Value {
    dir.assess("show X --json").ok().json()["boundary"].clone()
}

#[test]
fn an_audit_is_logged_only_for_a_binding() {
    let job = Job::new("", "--writes src/**");
    job.sh("echo private words >a.txt");
    job.run("").exits(1);
    assert!(!job.dir.path(".git/assess/assess.db").exists());
    job.run("--legacy pass").exits(2).says("--binding");

    job.run("--binding X --legacy breach").exits(1);
    assert_eq!(paths(&stored(&job.dir)["breaches"]), "a.txt");
    assert_eq!(job.dir.assess("divergences --json").ok().stdout.matches("boundary").count(), 0);
    job.run("--binding X --legacy pass").exits(1);
    let logged = job.dir.assess("divergences --json").ok().stdout;
    assert!(logged.contains(r#""boundary""#) && logged.contains("outside_scope"), "{logged}");
    job.sh("! grep -r 'private words' .git/assess");
}

#[test]
fn a_broken_log_hides_no_breach_and_stops_no_rollback() {
    let job = Job::new("echo 'not a database, but long enough' >$ASIDE/log", "--read-only");
    let flags = format!("--rollback --binding X --db {}", job.aside.path("log").display());
    job.sh("echo job >a.txt");
    job.run(&flags).exits(1).says("shadow assessment failed");
    assert!(job.run(&flags).exits(2).stdout.starts_with("pass"));
}

#[test]
fn a_binding_with_a_snapshot_is_judged_by_its_frozen_scope() {
    let job = Job::new("", "--writes src/** --build-output bin/");
    job.sh("mkdir bin; touch bin/app src/new new");
    let (boundary, _) =
        reconciled(json!({"scope": {"writes": ["**"]}, "worktree": {"snapshot": job.snapshot()}}));
    assert_eq!(boundary, job.json(""));
    assert_eq!(paths(&boundary["breaches"]), "new");
}

#[test]
fn a_binding_with_a_base_has_all_that_differs_from_the_merge_base() {
    let dir = Dir::repo(FILES);
    dir.sh("echo '*.md text eol=crlf' >.gitattributes; ln -s a.txt link; git add -A; git commit -qm x; rm docs/*; git checkout -q .
        git branch topic; echo x >theirs; git add -A; git commit -qm later; git checkout -q topic
        echo x >committed; git add -A; git commit -qm x; echo x >staged; git add -A; echo x >untracked; rm b.txt
        git update-index --assume-unchanged a.txt; echo ONE >a.txt; chmod +x src/main.rs; touch -h docs/guide.md link .gitignore
        mkdir bin; touch bin/app .env; git init -q nest; touch nest/file").ok();
    let scope = json!({"writes": [], "build_outputs": ["bin/"]});
    let (boundary, _) =
        reconciled(json!({"scope": scope, "worktree": {"path": dir.path(""), "base": "main"}}));
    assert_eq!(paths(&boundary["breaches"]), ".env a.txt b.txt committed nest/ src/main.rs staged untracked");
    assert_eq!(paths(&boundary["build_outputs"]), "bin/app");
}

#[test]
fn a_worktree_that_cannot_be_read_is_unknown() {
    let job = Job::new("git checkout -q --orphan apart; git commit -qm apart", "--writes **");
    job.sh(&format!("mkdir -p {}", "d/".repeat(200)));
    let path = job.dir.path("");
    for (worktree, message) in [
        (json!({"snapshot": "missing"}), "cannot read missing"),
        (json!({"snapshot": job.snapshot()}), "folders deep"),
        (json!({"path": path, "base": "HEAD"}), "folders deep"),
        (json!({"path": path, "base": "nowhere"}), "is no commit"),
        (json!({"path": path, "base": "main"}), "no merge base"),
        (json!({"path": job.aside.path(""), "base": "main"}), "not in a git repository"),
        (json!({"path": path}), "both `path` and `base`"),
    ] {
        let (boundary, ran) = reconciled(json!({"scope": {}, "worktree": worktree}));
        ran.says(message);
        assert_eq!(boundary["state"], "unknown", "{worktree}");
    }
}

#[test]
fn a_base_sees_a_deletion_behind_skip_worktree_unless_the_checkout_is_sparse() {
    for (script, expected) in
        [("git update-index --skip-worktree a.txt; rm a.txt", "a.txt"), ("git sparse-checkout set src", "")]
    {
        let dir = Dir::repo(FILES);
        dir.sh(script).ok();
        let (boundary, _) =
            reconciled(json!({"scope": {"writes": []}, "worktree": {"path": dir.path(""), "base": "main"}}));
        assert_eq!(paths(&boundary["breaches"]), expected);
    }
}

#[test]
fn a_known_breach_outranks_a_doubt_with_a_base_too() {
    let dir = Dir::repo(FILES);
    dir.sh(&format!("echo job >a.txt; mkdir -p {}", "d/".repeat(200))).ok();
    let (boundary, _) = reconciled(
        json!({"scope": {"writes": ["src/**"]}, "worktree": {"path": dir.path(""), "base": "main"}}),
    );
    assert_eq!(paths(&boundary["breaches"]), "a.txt");
}
