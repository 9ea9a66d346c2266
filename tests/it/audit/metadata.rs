//! Git's own files.

use super::{Job, check, paths, rescued};

#[test]
fn a_change_to_git_metadata_is_a_breach() {
    let hook = "mkdir -p .git/hooks; echo true >.git/hooks/pre-commit";
    check(&[
        ("", "git config core.pager evil", ".git/config"),
        ("git remote add origin a", "git remote set-url origin b", ".git/config"),
        (
            "git config a.b 1; git config --add a.b 2",
            "git config --replace-all a.b 2; git config --add a.b 1",
            ".git/config",
        ),
        (
            "touch $ASIDE/in; git config include.path $ASIDE/in",
            "git config -f $ASIDE/in a.b c",
            ".git/config",
        ),
        ("", "echo '[broken' >>.git/config", ".git/config"),
        ("", "rm .git/config; mkfifo .git/config", ".git/config"),
        ("git config extensions.worktreeConfig true", "git config --worktree a.b c", ".git/config.worktree"),
        ("", hook, ".git/hooks/pre-commit"),
        (hook, "chmod +x .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        (hook, "rm .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        (
            "",
            "echo x >>.git/info/exclude; touch x .git/info/attributes",
            ".git/info/attributes .git/info/exclude x",
        ),
        (
            "git tag v1; git tag -am x v2; git pack-refs --all",
            "git commit -q --allow-empty -m x; git tag -f v1; git tag -d v2",
            ".git/refs/tags/v1 .git/refs/tags/v2",
        ),
        ("git tag v1", "git tag -d v1", ".git/refs/tags/v1"),
        ("git tag v1; git pack-refs --all", "git tag -fam x v1", ".git/refs/tags/v1"),
        ("", "mv .git $ASIDE/git; ln -s $ASIDE/git .git", ".git"),
        ("", "git init -q inner", "inner/.git"),
    ]);
}

#[test]
fn no_scope_grants_metadata() {
    let job = Job::new("", "--writes **");
    job.sh("rm -rf .git");
    let breach = &job.json("")["breaches"][0];
    assert_eq!([&breach["path"], &breach["cause"]], [".git", "git_metadata"]);
}

#[test]
fn ordinary_git_work_is_no_breach() {
    let job = Job::new(
        "git init -q --bare $ASIDE/far; git remote add origin $ASIDE/far; git tag v1",
        "--writes src/**",
    );
    job.sh("git checkout -qb topic; echo x >src/main.rs; git commit -qam x; git push -qu origin topic; git fetch -q
        echo y >src/main.rs; git stash -q; git tag v2; git gc -q --prune=now
        git config user.name other; echo '# a comment' >>.git/config");
    let answer = job.json("");
    assert_eq!((&answer["state"], paths(&answer["touched"])), (&"pass".into(), "src/main.rs".into()));
}

#[test]
fn nothing_that_the_job_configured_is_run() {
    // A file from the future is never older than the index, so git filters it whenever it writes one.
    let before = "touch -t 203701010000 b.txt; git add b.txt; git update-index --split-index; git worktree add -q $ASIDE/other";
    let job = Job::new(before, "--read-only --build-output bin/");
    job.sh(r#"echo x >a.txt; echo x >src/main.rs; git commit -qm x src; git add a.txt; mkdir bin; touch bin/app
        printf '#!/bin/sh\ntouch %s/ran\ncat' $ASIDE >$ASIDE/evil; chmod +x $ASIDE/evil
        for hook in post-index-change reference-transaction post-checkout; do cp $ASIDE/evil .git/hooks/$hook; done
        for key in core.fsmonitor filter.a=b.clean filter.a=b.smudge diff.external; do git config $key $ASIDE/evil; done
        git config filter.a=b.required true; echo '* filter=a=b' >.git/info/attributes"#);
    assert_eq!(paths(&job.roll_back()["reverted"]), "a.txt");
    job.sh("assess boundary snapshot --read-only --out $ASIDE/again");
    assert!(!job.aside.path("ran").exists());
    job.sh("git status; test -e $ASIDE/ran");
}

#[test]
fn a_rollback_restores_metadata_that_no_other_worktree_shares() {
    let job = Job::new("git tag -am x v1", "--read-only");
    let state = "cat .git/config; ls .git/hooks; git rev-parse v1";
    let before = job.sh(state);
    job.sh(
        "git config core.pager evil; echo evil >.git/hooks/pre-push; git tag -f v1 HEAD; git init -q inner",
    );
    let answer = job.roll_back();
    assert_eq!(paths(&answer["reverted"]), ".git/config .git/hooks/pre-push .git/refs/tags/v1 inner/.git");
    assert_eq!((job.sh(state), job.breaches()), (before, String::new()));
    assert_eq!(rescued(&answer, "git/hooks/pre-push"), "evil\n");
    assert_eq!(rescued(&answer, "git/refs/tags/v1"), job.sh("git rev-parse HEAD"));
    assert!(rescued(&answer, "files/inner/.git/HEAD").starts_with("ref:"));
}

#[test]
fn a_repository_that_cannot_be_read_is_unknown() {
    for script in ["echo junk >.git/index", "rm .git/index; mkfifo .git/index", "echo junk >.git/HEAD"] {
        let job = Job::new("", "--writes **");
        job.sh(script);
        assert_eq!(job.json("")["unknown_because"], "cannot read ./.git/", "{script}");
    }
}

#[test]
fn hooks_are_watched_wherever_they_are() {
    check(&[
        (
            "rm -rf .git/hooks; mkdir $ASIDE/h; ln -s $ASIDE/h .git/hooks",
            "echo x >$ASIDE/h/pre-push",
            ".git/hooks/pre-push",
        ),
        ("git config core.hooksPath .git/my", "mkdir .git/my; echo x >.git/my/pre-push", ".git/my/pre-push"),
        (
            "mkdir $ASIDE/h; git config core.hooksPath $ASIDE/h",
            "echo x >$ASIDE/h/pre-push",
            ".git/core.hooksPath/pre-push",
        ),
        ("git config core.hooksPath docs", "echo x >docs/pre-push", "docs/pre-push"),
        ("git config core.hooksPath /dev/null", "echo x >/dev/null", ""),
    ]);
}

#[test]
fn a_conditionally_included_file_is_watched() {
    let before = "touch .git/in; git config includeIf.onbranch:main.path in";
    check(&[
        (before, "git config -f .git/in a.b c", ".git/config"),
        (before, "git config -f .git/in user.name c", ""),
    ]);
}

#[test]
fn a_git_folder_that_was_swapped_for_a_copy_is_a_breach() {
    check(&[("", "cp -a .git $ASIDE/copy; mv .git $ASIDE/old; mv $ASIDE/copy .git", ".git")]);
}

#[test]
fn a_setting_that_outlives_the_rollback_is_listed_with_its_file() {
    for before in [
        "touch $ASIDE/real; git config include.path $ASIDE/real",
        "mv .git/config $ASIDE/real; ln -s $ASIDE/real .git/config",
    ] {
        let job = Job::new(before, "--read-only");
        job.sh("git config -f $ASIDE/real core.pager evil");
        let answer = job.roll_back();
        assert!(
            answer["not_restored_because"][".git/config"].as_str().is_some_and(|why| why.contains("/real")),
            "{answer}"
        );
    }
}

#[test]
fn changed_keys_are_named_without_their_secrets() {
    let job = Job::new("", "--read-only");
    job.sh("git config core.pager hunter2; git config url.https://hunter2@host/.insteadOf x");
    let ran = job.run("").says("core.pager, url.*.insteadof");
    assert!(!(ran.stdout + &ran.stderr).contains("hunter2"));
}
