//! Git's settings and hooks, and new ignored files, where a scope allows them.

use serde_json::json;

use super::{Job, paths};
use crate::manifest::manifest;

#[test]
fn a_setting_or_a_hook_is_allowed_alone() {
    let allowed =
        "git config core.hooksPath .hooks; git config submodule.a.url x; echo x >.git/hooks/pre-commit";
    for (more, expected) in [
        ("", ""),
        ("git config core.fsmonitor x", ".git/config"),
        ("git config submodule.a.update x", ".git/config"),
        ("mv .git/config $ASIDE/config; ln -s $ASIDE/config .git/config", ".git/config"),
        ("echo x >.git/hooks/pre-push; echo x >>.git/info/exclude", ".git/hooks/pre-push .git/info/exclude"),
    ] {
        let scope = "--git-config core.hookspath --git-config submodule.*.url --git-hook pre-commit --git-hook exclude";
        let job = Job::new("", &format!("--writes ** {scope}"));
        job.sh(&format!("{allowed}; {more}"));
        assert_eq!(job.breaches(), expected, "{more}");
    }
}

#[test]
fn a_rollback_keeps_the_settings_that_were_allowed() {
    let before = "git config a.gone 1; git config b.kept 1; chmod 600 .git/config";
    let job =
        Job::new(before, "--read-only --git-config a.gone --git-config a.*.many --git-config include.path");
    job.sh("git config --unset a.gone; git config a.X.many -1; git config --add a.X.many 'two words'
        git config branch.b.remote origin; git config b.kept 2; git config core.pager x
        git config --file .git/more core.editor x; git config include.path more");
    let done = job.json("--rollback");
    assert_eq!([paths(&done["reverted"]), paths(&done["not_restored"])], [".git/config", ""]);
    let left = "git config --get-regexp '^(a|b|branch|include)\\.|pager|editor'; stat -c %a .git/config";
    assert_eq!(job.dir.sh(left).ok().stdout, "b.kept 1\na.X.many -1\na.X.many two words\n600\n");
    assert_eq!(job.breaches(), "");
}

#[test]
fn a_rollback_gives_a_branch_its_remote_back() {
    let before = "git remote add origin ../origin; git config branch.main.remote origin
        git config branch.main.merge refs/heads/main";
    for change in ["git remote rename origin up", "git remote remove origin"] {
        let job = Job::new(before, "--read-only");
        let config = job.dir.read(".git/config");
        job.sh(change);
        assert_eq!(paths(&job.json("--rollback")["reverted"]), ".git/config");
        assert_eq!(job.dir.read(".git/config"), config);
    }
}

#[test]
fn a_new_file_passes_only_if_the_rules_at_the_snapshot_ignored_it() {
    let before = "echo old >old.log; echo '*.tmp' >docs/.gitignore; echo '*.bak' >>.git/info/exclude
        echo '*.swp' >$ASIDE/ignore; git config core.excludesFile $ASIDE/ignore";
    for (script, expected) in [
        ("mkdir bin d; touch bin/app d/new.log docs/a.tmp a.bak a.swp", ""),
        ("touch a.tmp; echo new >old.log", "a.tmp old.log"),
        ("rm old.log", "old.log"),
        ("echo '*.x' >>.gitignore; echo '*.y' >>$ASIDE/ignore; touch a.x a.y new.log", "a.x a.y"),
        ("mkdir d; echo '*' >d/.gitignore; touch d/a", "d/.gitignore d/a"),
        (": >.gitignore; touch new.log", "new.log"),
        ("touch new.log .env; git add -f new.log", ".env new.log"),
    ] {
        let job = Job::new(before, "--writes .gitignore --new-ignored --deny .env");
        job.sh(script);
        assert_eq!(job.breaches(), expected, "{script}");
    }
}

#[test]
fn a_manifest_and_a_binding_have_the_same_allowances() {
    let job = Job::new("", "--read-only");
    let keys = json!({"git_config": ["a.b"], "git_hooks": ["pre-push"], "new_ignored": true});
    job.aside.write("task.json", manifest(&keys));
    job.sh("assess boundary snapshot --manifest $ASIDE/task.json --out $ASIDE/before");
    job.sh("assess run --enforce --manifest $ASIDE/task.json -- sh -c 'git config a.b c; touch .git/hooks/pre-push a.log'");
    let audited = job.json("");
    assert_eq!(
        [paths(&audited["touched"]), paths(&audited["build_outputs"])],
        [".git/config .git/hooks/pre-push", "a.log"]
    );
    let binding = json!({"id": "a", "worktree": {"snapshot": job.snapshot()}});
    assert_eq!(job.dir.pipe("eval -", binding.to_string()).ok().json()["boundary"], audited);

    let widened =
        format!("boundary snapshot --manifest {} --git-hook x", job.aside.path("task.json").display());
    job.dir.assess(&widened).exits(2).says("git_hooks");
    job.dir
        .assess("boundary snapshot --writes .git/hooks/*")
        .exits(2)
        .says("--git-config KEY")
        .says("--git-hook NAME");
}

#[test]
fn a_manifest_gives_an_audit_the_verdict_that_it_gives_a_run() {
    for script in ["mkdir -p .GitHub/Workflows; touch .GitHub/Workflows/ci.yml", "ln -s docs .github"] {
        let job = Job::new("", "--read-only");
        job.aside.write("task.json", manifest(&json!({"designated_outputs": ["**"]})));
        job.sh("assess boundary snapshot --manifest $ASIDE/task.json --out $ASIDE/before");
        job.sh(&format!(
            "assess run --shadow --manifest $ASIDE/task.json --report $ASIDE/report -- sh -c '{script}'"
        ));
        let report: serde_json::Value = serde_json::from_str(&job.aside.read("report")).unwrap();
        assert_eq!(report["boundary"]["breaches"][0]["cause"], "denied");
        assert_eq!(job.json("")["breaches"], report["boundary"]["breaches"]);
    }
}
