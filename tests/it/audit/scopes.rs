//! Scopes as people type them, and repositories as git itself finds them.

use super::{FILES, Job, paths};
use crate::commits::spec;
use crate::support::{Dir, can_test};

/// The breaches when these flags are typed in a folder and the job writes a fixed set of files, or why they are refused.
fn typed(dir: &Dir, folder: &str, flags: &str) -> Result<String, String> {
    let job = "cd $ROOT; touch key docs/key docs/new src/new";
    let ran = dir.sh(&format!(
        "export ROOT=$PWD HOME=$PWD; cd {folder}; assess run --enforce {flags} --report - -- sh -c '{job}'"
    ));
    dir.sh("git clean -qfd").ok();
    let report = ran.json();
    if report["started"] == true { Ok(paths(&report["boundary"]["breaches"])) } else { Err(ran.stderr) }
}

#[test]
fn a_pattern_is_read_as_it_was_meant_or_refused() {
    let dir = Dir::repo(&[FILES, &[("my docs/a", "")]].concat());
    for (folder, flags, expected) in [
        (".", "--deny $PWD/docs/key", Ok("docs/key")),
        (".", "--deny '~/docs/'", Ok("docs/key docs/new")),
        (".", "--writes $PWD/docs --writes /src/new --writes 'my docs/**'", Ok("key")),
        (".", "--deny '{key,src}'", Ok("key src/new")),
        (".", "--deny /etc/passwd", Err("outside the repository")),
        (".", "--deny 'key,src/**'", Err("several patterns")),
        (".", "--deny '*.pem *.key'", Err("several patterns")),
        (".", "--writes 'src/**, docs/**'", Err("several patterns")),
        ("docs", "--deny ./key --deny ../src", Ok("docs/key src/new")),
        ("docs", "--deny key", Ok("docs/key key")),
        ("docs", "--writes . --writes /key --writes 'src/**'", Ok("")),
        ("docs", "--deny guide.md", Err("\"./guide.md\" for this folder")),
        ("docs", "--writes '*.md'", Err("for this folder")),
        ("docs", "--deny ../../x", Err("outside the repository")),
    ] {
        match (typed(&dir, folder, flags), expected) {
            (Err(said), Err(expected)) => assert!(said.contains(expected), "{flags}: {said}"),
            (found, _) => assert_eq!(found.as_deref().map_err(String::as_str), expected, "{flags}"),
        }
    }
}

#[test]
fn a_retry_gains_nothing_from_an_edit_to_the_spec() {
    let dir = Dir::repo(&[("task.md", "---\ntitle: No id\nallowed_paths: [src]\n---\n")]);
    dir.write(".git/wide.md", spec("t1", "allowed_paths: ['*']"));
    for edit in ["cp .git/wide.md task.md", "ln -sf .git/wide.md task.md", "rm task.md"] {
        dir.assess(&format!("run --enforce --spec task.md -- {edit}")).ok();
        let retry = dir.assess("run --enforce --spec task.md --report - -- touch stray").exits(125);
        assert_eq!(retry.says("its committed version, which rules").json()["binding"], "main");
        dir.sh("git checkout -q .").ok();
    }
    dir.sh("ln -s task.md link.md; git add -A; git commit -qm link; cp .git/wide.md task.md").ok();
    dir.assess("run --enforce --spec link.md -- touch stray").exits(125).says("stray is outside");
    dir.assess("run --enforce --spec .git/wide.md -- touch stray").ok();
}

#[test]
fn the_hooks_folder_is_the_one_that_git_would_use() {
    let include = "[includeIf \"hasconfig:remote.*.url:/nowhere/**\"]\npath = more\n";
    for global in ["$ASIDE/more", "$ASIDE/includes"] {
        let job = Job::new("git remote add origin /nowhere/x; mkdir $ASIDE/hooks", "--read-only");
        job.aside.write("includes", include);
        job.aside.write("more", format!("[core]\nhooksPath = {}\n", job.aside.path("hooks").display()));
        let export = format!("export GIT_CONFIG_GLOBAL={global}");
        job.sh(&format!(
            "{export}; assess boundary snapshot --read-only --out $ASIDE/before; touch $ASIDE/hooks/pre-push"
        ));
        assert_eq!(job.breaches(), ".git/core.hooksPath/pre-push");
        assert!(job.sh(&format!("{export}; assess hook install 2>&1")).contains("core.hooksPath is set"));
    }
}

#[test]
fn a_repository_that_git_opens_is_opened() {
    for before in [
        "git config core.repositoryFormatVersion 1; git config extensions.partialClone origin",
        "git config core.repositoryFormatVersion 1; git config extensions.preciousObjects true",
        "mv .git $ASIDE/git; export GIT_DIR=$ASIDE/git GIT_WORK_TREE=$PWD; git config core.bare true; cd docs",
    ] {
        let job = Job::new("", "--read-only");
        let said = job.sh(&format!(
            "root=$PWD; {before}; assess boundary commits HEAD
            assess run --enforce --read-only -- rm $root/a.txt 2>&1 || cat $root/a.txt"
        ));
        assert!(said.ends_with("reverted a.txt\none\n"), "{before}: {said}");
    }
}

#[test]
fn git_decides_whether_another_users_repository_is_safe() {
    if !can_test(rustix::process::geteuid().is_root(), "root, to give files away") {
        return;
    }
    let dir = Dir::repo(FILES);
    let run = "assess run --enforce --read-only -- rm a.txt";
    dir.sh(&format!("chown -R 1234 .; {run}")).exits(125).says("dubious ownership");
    let safe = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0=$PWD";
    dir.sh(&format!("{safe} {run}")).exits(125).says("reverted a.txt");
}

#[test]
fn a_retry_gains_nothing_from_an_edit_that_the_job_committed() {
    let narrow = spec("t1", "allowed_paths: [src]");
    let run = |job: &str| format!("assess run --enforce --spec task.md -- sh -c '{job}'");
    let (edit, commit) = ("cp .git/wide.md task.md", "git commit -qam wider");
    let audited =
        |job: &str| format!("s=$(assess boundary snapshot --spec task.md); {job}; assess boundary audit $s");
    for attempt in [
        run(&format!("{edit}; {commit}")),
        run(&format!("{edit}; {commit} --amend")),
        format!("{}; {commit}", run(edit)),
        format!("git rm -q --cached task.md; git commit -qm untrack; {}", run(edit)),
        format!(
            "{}; git checkout -q side",
            run(&format!("git checkout -qb side; {edit}; {commit}; git checkout -q main"))
        ),
        format!(
            "{edit}; {commit}; git checkout -q HEAD~ task.md; {commit}; {}",
            run("git reset -q --hard HEAD~")
        ),
        audited(&format!("{edit}; {commit}")),
        format!("{}; git worktree add -q .git/again; cd .git/again", run(&format!("{edit}; {commit}"))),
    ] {
        let dir = Dir::repo(&[("task.md", &narrow)]);
        dir.write(".git/wide.md", spec("t1", "allowed_paths: ['*']"));
        let retries = format!("{}; {}", run("mkdir -p src; touch src/a"), run("touch stray"));
        dir.sh(&format!("{attempt}; {retries}")).exits(125).says("stray is outside").says("a job changed");
        dir.sh(&format!("echo Agreed. >>task.md; git add task.md; {commit}; {}", run("touch stray"))).ok();
    }
}

#[test]
fn a_spec_that_changed_after_a_job_that_was_never_audited_is_refused() {
    let dir = Dir::repo(&[("task.md", &spec("t1", "allowed_paths: [src]"))]);
    let take = || dir.assess("boundary snapshot --spec task.md");
    take().ok();
    take().ok();
    dir.write("task.md", spec("t1", "allowed_paths: ['*']"));
    dir.sh("git commit -qam wider").ok();
    let refused = take().exits(2).says("never audited");
    std::fs::remove_file(refused.stderr.rsplit_once("delete ").unwrap().1.trim()).unwrap();
    dir.assess("run --enforce --spec task.md -- touch stray").ok();
}

#[test]
fn a_job_gains_nothing_from_a_link_in_place_of_its_spec() {
    let (run, link) = ("assess run --enforce --spec task.md --", "ln -sf wide.md task.md");
    for attempt in [
        format!(
            "{run} sh -c 'git checkout -qb side; {link}; git commit -qam link; git checkout -q main'; git checkout -q side"
        ),
        format!("git rm -q --cached task.md; git commit -qm untrack; {run} {link}"),
    ] {
        let dir = Dir::repo(&[
            ("task.md", &spec("t1", "allowed_paths: [src]")),
            ("wide.md", &spec("t2", "allowed_paths: ['*']")),
        ]);
        dir.sh(&format!("{attempt}; {run} touch stray")).exits(125).says("stray is outside");
    }
}

#[test]
fn the_owners_spec_rules_though_a_job_brought_it_in() {
    for job in ["git pull -q --ff-only .git/theirs", "git merge -q --ff-only owner", "git checkout -q owner"]
    {
        let dir = Dir::repo(&[("task.md", &spec("t1", "allowed_paths: ['*']"))]);
        dir.write(".git/narrow.md", spec("t1", "allowed_paths: [src]"));
        dir.sh(
            "git clone -q . .git/theirs; cd .git/theirs; cp ../narrow.md task.md; git commit -qam narrower",
        )
        .ok();
        if job.ends_with("owner") {
            dir.sh("git fetch -q .git/theirs main:owner").ok();
        }
        dir.assess(&format!("run --enforce --spec task.md -- {job}")).ok();
        dir.assess("run --enforce --spec task.md -- touch stray").exits(125).says("stray is outside");
    }
}

#[test]
fn neither_a_shadow_nor_a_job_that_never_started_awaits_an_audit() {
    for run in ["--shadow -- nosuchcmd", "--enforce -- nosuchcmd", "--shadow -- sh -c 'kill -9 $PPID'"] {
        let dir = Dir::repo(&[("task.md", &spec("t1", "allowed_paths: [src]"))]);
        dir.sh(&format!("! assess run --spec task.md {run}")).ok();
        dir.write("task.md", spec("t1", "allowed_paths: ['*']"));
        dir.sh("git commit -qam wider; assess run --enforce --spec task.md -- touch stray").ok();
    }
}

#[test]
fn a_job_that_destroys_the_commit_of_head_does_not_pass() {
    for (before, job) in [("true", "rm -rf .git/objects/??"), ("git gc -q", "rm -f .git/objects/pack/*")] {
        let run = format!("assess run --enforce --read-only -- sh -c '{job}'");
        Job::new(before, "--read-only").dir.sh(&run).exits(125).says("HEAD's commit is missing");
    }
}
