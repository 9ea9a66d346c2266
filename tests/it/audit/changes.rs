//! What counts as a change, and what is a build output.

use super::{Job, check, everything, list, paths};

#[test]
fn every_kind_of_write_is_a_change() {
    check(&[
        ("", "echo x >new; mkdir -p d/e; echo x >d/e/f", "d/e/f new"),
        ("", "echo more >>a.txt; echo TWO >b.txt", "a.txt b.txt"),
        ("", "rm a.txt; rm -r docs", "a.txt docs/guide.md"),
        ("", "chmod +x a.txt; chmod 600 b.txt", "a.txt b.txt"),
        ("", "rm a.txt; ln -s b.txt a.txt", "a.txt"),
        ("", "rm a.txt; mkdir a.txt; echo x >a.txt/in", "a.txt a.txt/in"),
        ("", "rm -r docs; echo x >docs", "docs docs/guide.md"),
        ("", "mkfifo pipe; rm a.txt; mkfifo a.txt", "a.txt pipe"),
        ("ln -s a.txt link", "ln -sf b.txt link", "link"),
        ("", "mv a.txt c.txt; git mv docs papers", "a.txt c.txt docs/guide.md papers/guide.md"),
        ("echo old >mine; echo old >a.txt", "echo new >mine; git checkout -q a.txt", "a.txt mine"),
        (
            "echo old >.env; echo x >old.log",
            "echo new >.env; rm old.log; echo x >new.log",
            ".env new.log old.log",
        ),
        ("echo x >old.log", "touch old.log", ""),
    ]);
}

#[test]
fn staging_or_committing_hides_nothing() {
    check(&[
        ("", "echo x >a.txt; git add a.txt", "a.txt"),
        ("", "echo x >a.txt; git rm -q b.txt; git commit -qam x", "a.txt b.txt"),
        ("", "echo x >a.txt; git add a.txt; echo one >a.txt", "a.txt"),
        ("", "echo x >a.txt; git commit -qam x; git checkout -q HEAD~ a.txt", "a.txt"),
        ("", "git rm -q --cached a.txt; git update-index --chmod=+x b.txt", "a.txt b.txt"),
        ("echo secret >.env", "git add -f .env", ".env"),
        ("echo x >a.txt; git commit -qam x", "git reset -q --soft HEAD~", "a.txt"),
        (
            "echo x >a.txt; git commit -qam x; git branch old HEAD~; git pack-refs --all",
            "git symbolic-ref HEAD refs/heads/old",
            "a.txt",
        ),
        (
            "echo x >a.txt; git commit -qam x; git pack-refs --all",
            "git reset -q --soft HEAD~; git pack-refs --all",
            "a.txt",
        ),
    ]);
}

#[test]
fn what_is_as_it_was_is_no_change() {
    check(&[
        (
            "echo x >a.txt; echo y >b.txt; git add b.txt; echo z >mine; rm src/main.rs; echo x >.env",
            "git status",
            "",
        ),
        ("echo x >mine; echo y >b.txt", "touch a.txt b.txt mine", ""),
        ("echo x >mine", "for f in a.txt mine; do cp $f t; mv t $f; done; echo two >b.txt", ""),
        ("", "mv docs d; mv d docs; echo x >t; rm t; mkdir -p empty/folder", ""),
        ("ln -s a.txt link; git add link", "rm link; ln -s a.txt link", ""),
        ("echo x >a.txt", "git stash -q; git stash pop -q", ""),
        ("", "git update-index --assume-unchanged a.txt; git commit -q --allow-empty -m x", ""),
    ]);
}

#[test]
fn no_setting_of_git_hides_a_change() {
    let restored_time = "cp -p a.txt $ASIDE/t; echo ONE >a.txt; touch -r $ASIDE/t a.txt";
    check(&[
        ("", "git update-index --assume-unchanged a.txt; echo x >a.txt", "a.txt"),
        ("git update-index --skip-worktree a.txt", "echo ONE >a.txt", "a.txt"),
        ("git update-index --assume-unchanged a.txt; echo ONE >a.txt", "echo one >a.txt", "a.txt"),
        ("git config core.fileMode false", "chmod +x a.txt", "a.txt"),
        ("git config status.showUntrackedFiles no", "echo x >new", "new"),
        ("git config core.trustctime false", restored_time, "a.txt"),
        ("", "touch -r docs $ASIDE/t; echo x >docs/new; touch -r $ASIDE/t docs", "docs/new"),
    ]);
}

#[test]
fn symlinks_are_never_followed() {
    check(&[
        ("mkdir $ASIDE/out; ln -s $ASIDE/out out", "echo x >out/file", ""),
        ("", "mv docs $ASIDE; ln -s $ASIDE/docs docs", "docs docs/guide.md"),
        ("", "ln -s . loop; ln -s nowhere broken", "broken loop"),
    ]);
}

#[test]
fn any_bytes_may_be_in_a_name() {
    let names = r#"'é ü' "$(printf 'a\nb')" "$(printf 'c\377')" 'c\xff' ':!x' '*' -n"#;
    let job = Job::new(&format!("for f in {names}; do echo old >./\"$f\"; done; git add -A"), "--read-only");
    let staged = job.sh("git ls-files -s");
    job.sh(&format!("for f in {names}; do echo new >./\"$f\"; done; git add -A"));
    let expected = ["*", "-n", ":!x", "a\nb", r"c\x5cxff", r"c\xff", "é ü"];
    assert!(job.run("").stdout.contains(" a\\nb is outside"), "a name cannot start a line of its own");
    assert_eq!(list(&job.roll_back()["reverted"]), expected);
    assert_eq!((job.breaches(), job.sh("git ls-files -s")), (String::new(), staged));
}

#[test]
fn a_reviewer_may_build_into_an_ignored_granted_folder() {
    let job = Job::new("mkdir bin; echo x >bin/stale", "--read-only --build-output bin/**");
    job.sh(r#"rm bin/stale; mkdir bin/deep; touch bin/app bin/deep/lib "bin/$(printf '\377')""#);
    let answer = job.json("");
    assert_eq!((&answer["state"], paths(&answer["touched"])), (&"pass".into(), String::new()));
    assert_eq!(paths(&answer["build_outputs"]), r"bin/\xff bin/app bin/deep/lib bin/stale");
    assert_eq!(job.sh("git add -A; git status --porcelain"), "");
}

#[test]
fn an_output_that_git_would_commit_is_a_breach() {
    let tracked = "mkdir bin; echo x >bin/app; git add -f bin; git commit -qm x";
    for (before, script) in [
        ("git rm -q .gitignore", ""),
        (tracked, ""),
        (tracked, "git rm -qf --cached bin/app"),
        (&format!("{tracked}; git rm -q --cached bin/app"), ""),
        (tracked, "git rm -qf --cached bin/app; git commit -qm y"),
        ("", "git add -f bin/app"),
        ("", "git add -f bin/app; git commit -qm x; git rm -q --cached bin/app"),
        ("", "echo '*.log' >.gitignore"),
        ("echo 'bin/*' >.gitignore", "echo '!bin/app' >>.gitignore"),
        ("echo app >.gitignore; mkdir bin; echo '!app' >bin/.gitignore", ""),
    ] {
        let job = Job::new(before, "--writes .gitignore --build-output bin/");
        job.sh(&format!("mkdir -p bin; echo built >bin/app; {script}"));
        let breaches = &job.json("")["breaches"];
        assert_eq!(paths(breaches), "bin/app", "after `{before}`, the job `{script}`");
        assert_eq!(breaches[0]["cause"], "output_not_ignored");
    }
}

#[test]
fn a_force_added_output_is_judged_by_writes() {
    let job = Job::new("", "--writes bin/** --build-output bin/");
    job.sh("mkdir bin; touch bin/app bin/other; git add -f bin/app");
    let answer = job.json("");
    assert_eq!([paths(&answer["touched"]), paths(&answer["build_outputs"])], ["bin/app", "bin/other"]);
}

#[test]
fn git_is_asked_about_odd_outputs_without_giving_up() {
    let job = Job::new("mkdir -p bin/lib :!x/bin; touch bin/lib/old", "--read-only --build-output **/bin/**");
    job.sh("rm -r bin/lib; ln -s ../src bin/lib; touch :!x/bin/app");
    assert_eq!(paths(&job.json("")["build_outputs"]), ":!x/bin/app bin/lib bin/lib/old");
}

#[test]
fn among_thousands_of_outputs_the_one_that_is_not_ignored_is_found() {
    let job = Job::new("printf 'bin/*\\n!bin/keep\\n' >.gitignore", "--read-only --build-output bin/");
    job.sh("mkdir -p bin/many; touch bin/keep bin/app; cd bin/many; seq 1200 | xargs touch");
    let answer = job.json("");
    assert_eq!((paths(&answer["breaches"]), list(&answer["build_outputs"]).len()), ("bin/keep".into(), 1201));
}

#[test]
fn the_scope_is_frozen_in_the_snapshot() {
    let policy =
        "printf '[boundary]\\nbuild_outputs = [\"%s\"]\\n[boundary.roles]\\nbuilder = {writes = [\"%s\"]}'";
    let job = Job::new(&format!("{policy} target/ 'src/**' >assess.toml"), "--role builder");
    job.sh(&format!("{policy} bin/ '**' >assess.toml; mkdir bin; touch bin/app src/new"));
    assert_eq!(job.breaches(), "assess.toml bin/app");
}

#[test]
fn an_audit_changes_no_byte() {
    for before in ["", "git update-index --split-index", "git sparse-checkout set --sparse-index src"] {
        let job = Job::new(before, "--read-only --build-output bin/");
        job.sh(
            "mkdir bin; touch a.txt bin/app; echo x >b.txt; git commit -qam x; echo x >src/new; git add src",
        );
        let all = everything(&job.dir.path(""));
        assert_eq!(job.breaches(), "b.txt src/new");
        job.sh("assess boundary snapshot --read-only --out $ASIDE/again");
        assert!(everything(&job.dir.path("")) == all, "after `{before}`");
    }
}

#[test]
fn a_commit_is_seen_after_the_job_leaves_the_branch() {
    super::check(&[
        ("", "echo x >a.txt; git commit -qam x; git checkout -q --detach HEAD~", "a.txt"),
        ("git branch other", "echo x >a.txt; git commit -qam x; git checkout -q other", "a.txt"),
        ("", "git checkout -qb other; git branch -qD main", ""),
    ]);
}
