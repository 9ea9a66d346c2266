//! Putting things back, and losing nothing.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;

use super::{Job, everything, list, paths, rescued, worktree};
use crate::support::can_test;

#[test]
fn only_breaches_are_reverted_and_what_they_held_is_rescued() {
    let job = Job::new("", "--writes src/** --build-output bin/");
    job.sh("echo job >a.txt; chmod +x b.txt; rm -r docs; mkdir -p bin new/deep; echo made >new/deep/file; touch bin/app src/ok");
    let answer = job.roll_back();
    assert_eq!(
        [paths(&answer["reverted"]), paths(&answer["not_restored"])],
        ["a.txt b.txt docs/guide.md new/deep/file", ""]
    );
    assert_eq!(job.sh("git status --porcelain --ignored; test ! -e new"), "?? src/ok\n!! bin/\n");
    assert_eq!(
        [rescued(&answer, "files/a.txt"), rescued(&answer, "files/new/deep/file")],
        ["job\n", "made\n"]
    );
    assert_eq!(
        Path::new(answer["rescue"].as_str().unwrap()).metadata().unwrap().permissions().mode() & 0o77,
        0
    );
    assert!(job.roll_back()["rescue"].is_null(), "with nothing to save, no folder is made");
}

#[test]
fn earlier_uncommitted_work_comes_back_even_after_gc() {
    let before = "echo staged >a.txt; echo only >b.txt; git add -u; echo unstaged >a.txt; echo mine >mine; chmod 600 mine
        echo soon >soon; git add -N soon; git update-index --assume-unchanged docs/guide.md; rm src/main.rs";
    let job = Job::new(before, "--read-only");
    let state =
        || (worktree(&job.dir.path("")), job.sh("git ls-files -sv; git status --porcelain; git show :a.txt"));
    let before = state();
    job.sh("git update-index --no-assume-unchanged docs/guide.md; git reset -q --hard; git clean -qfd; git gc -q --prune=now
        echo hidden >a.txt; echo x >docs/guide.md; git add -u; echo job >a.txt");
    let answer = job.roll_back();
    assert_eq!(paths(&answer["not_restored"]), "", "{answer}");
    assert_eq!(state(), before);
    assert_eq!([rescued(&answer, "staged/a.txt"), rescued(&answer, "files/a.txt")], ["hidden\n", "job\n"]);
}

#[test]
fn a_conflict_that_the_job_resolved_is_a_conflict_again() {
    let before =
        "git checkout -qb other; echo x >a.txt; git commit -qam x; git checkout -q main; echo y >a.txt
        git commit -qam y; git merge other || true";
    let job = Job::new(before, "--read-only");
    let conflict = job.sh("git ls-files -u; cat a.txt");
    job.sh("echo z >a.txt; git add a.txt");
    assert_eq!(paths(&job.roll_back()["reverted"]), "a.txt");
    assert_eq!(job.sh("git ls-files -u; cat a.txt"), conflict);
}

#[test]
fn a_file_that_the_job_stopped_ignoring_is_not_new() {
    let job = Job::new("echo secret >.env", "--read-only");
    job.sh(": >.gitignore; git add -A");
    assert_eq!(paths(&job.roll_back()["reverted"]), ".env .gitignore");
    assert_eq!(job.sh("git status --porcelain; cat .env"), "secret\n");
}

#[test]
fn what_cannot_be_restored_is_left_and_listed() {
    let before = "echo secret >.env; echo staged >a.txt; git add a.txt; echo unstaged >a.txt";
    let job = Job::keeping_nothing(before, "--writes b.txt/*");
    job.sh("echo job >.env; echo job >a.txt; git commit -qam x; rm b.txt; mkdir b.txt; echo ok >b.txt/in; git add -A");
    let state = || (worktree(&job.dir.path("")), job.sh("git rev-parse HEAD; git ls-files -s"));
    let before = state();
    let answer = job.roll_back();
    assert_eq!([paths(&answer["not_restored"]), paths(&answer["reverted"])], [".env a.txt b.txt", ""]);
    assert_eq!(state(), before);
    assert_eq!(
        ["earlier/a.txt", "earlier-staged/a.txt"].map(|it| rescued(&answer, it)),
        ["unstaged\n", "staged\n"]
    );
    assert!(job.run("--rollback").stdout.contains("not restored a.txt: it is already committed"));
}

#[test]
fn a_rollback_never_writes_through_a_link() {
    let script = "mkdir $ASIDE/out; echo theirs | tee $ASIDE/out/guide.md $ASIDE/out/a >$ASIDE/out/b; rm -r docs a.txt b.txt
        ln -s $ASIDE/out docs; ln -s $ASIDE/out/a a.txt; ln $ASIDE/out/b b.txt";
    for (scope, left) in [("--read-only", ""), ("--deny docs/guide.md --deny *.txt", "docs/guide.md")] {
        let job = Job::new("", scope);
        job.sh(script);
        let outside = everything(&job.aside.path("out"));
        assert_eq!(paths(&job.roll_back()["not_restored"]), left);
        assert_eq!(everything(&job.aside.path("out")), outside);
        assert_eq!(job.sh("cat a.txt b.txt"), "one\ntwo\n");
    }
}

#[test]
fn a_locked_index_is_left_and_a_second_rollback_finishes() {
    let job = Job::new("", "--read-only");
    job.sh("echo staged >a.txt; git add a.txt; echo job >a.txt; echo job >b.txt; touch .git/index.lock");
    let answer = job.roll_back();
    assert_eq!([paths(&answer["not_restored"]), paths(&answer["reverted"])], ["a.txt", "b.txt"]);
    assert!(answer["not_restored_because"]["a.txt"].as_str().unwrap().contains("index.lock"), "{answer}");
    assert_eq!(
        [rescued(&answer, "files/a.txt"), job.sh("git show :a.txt; rm .git/index.lock")],
        ["job\n", "staged\n"]
    );
    assert_eq!(paths(&job.roll_back()["reverted"]), "a.txt");
    assert_eq!(job.sh("git status --porcelain"), "");
}

#[test]
fn without_a_rescue_folder_nothing_is_replaced() {
    let job = Job::new("", "--read-only");
    job.sh("echo job >a.txt; echo job >new; touch .git/assess");
    let before = worktree(&job.dir.path(""));
    assert_eq!(paths(&job.roll_back()["not_restored"]), "a.txt new");
    assert_eq!(worktree(&job.dir.path("")), before);
}

#[test]
fn a_rescue_folder_on_another_file_system_gets_copies() {
    let job = Job::new("", "--read-only");
    let device = |path: &Path| path.metadata().unwrap().dev();
    let far =
        tempfile::tempdir_in("/dev/shm").ok().filter(|it| device(it.path()) != device(&job.dir.path("")));
    if !can_test(far.is_some(), "/dev/shm, on a file system of its own") {
        return;
    }
    let far = far.unwrap();
    job.sh("echo job >a.txt; ln -s b.txt link; git init -q inner");
    let answer = job.json(&format!("--rollback --db {}/log", far.path().display()));
    let rescue = Path::new(answer["rescue"].as_str().unwrap());
    assert!(rescue.starts_with(far.path()) && rescue.join("files/link").is_symlink());
    assert_eq!([rescued(&answer, "files/a.txt"), job.breaches()], ["job\n", ""]);
    assert!(rescued(&answer, "files/inner/.git/HEAD").starts_with("ref:"));
}

#[test]
fn a_damaged_backup_is_never_put_in_place() {
    let job = Job::new("echo precious >mine", "--read-only");
    job.sh("echo job >mine");
    let mut bytes = std::fs::read(job.snapshot()).unwrap();
    let at = bytes.windows(8).position(|word| word == b"precious").unwrap();
    bytes[at] = b'P';
    std::fs::write(job.snapshot(), bytes).unwrap();
    assert_eq!(job.roll_back()["not_restored_because"]["mine"], "its backup is damaged");
    assert_eq!(job.sh("cat mine; git status --porcelain"), "job\n?? mine\n");
}

#[test]
fn a_rollback_that_is_killed_halfway_has_lost_nothing() {
    const FILES: usize = 1500;
    let write = |word| format!("mkdir -p many; for n in $(seq {FILES}); do echo {word} $n >many/$n; done");
    let job = Job::new(&write("mine"), "--read-only");
    let before = worktree(&job.dir.path(""));
    job.sh(&write("job"));
    let mut command =
        job.dir.assess_command(&format!("boundary audit {} --rollback", job.snapshot().display()));
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let is_back = || std::fs::read(job.dir.path("many/1100")).is_ok_and(|text| text.starts_with(b"mine"));
    while !is_back() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();

    let jobs = || {
        everything(&job.dir.path("")).into_values().filter(|(_, bytes)| bytes.starts_with(b"job ")).count()
    };
    assert_eq!(jobs(), FILES);
    assert!(list(&job.roll_back()["not_restored"]).is_empty());
    assert!(worktree(&job.dir.path("")) == before);
    assert_eq!(jobs(), FILES);
}

#[test]
fn a_filter_from_an_ignored_attributes_file_is_heeded() {
    let before = "git config filter.up.clean 'tr a-z A-Z'; mkdir d; echo 'f filter=up' >d/.gitattributes
        echo .gitattributes >>.git/info/exclude; echo lower >d/f; touch -t 202001010000 d/f; sleep 1.1; git add d; git commit -qm x";
    let job = Job::new(before, "--read-only");
    job.sh("touch d/f");
    assert_eq!(job.breaches(), "");
    job.sh("echo job >d/f");
    job.roll_back();
    assert_eq!(job.sh("cat d/f"), "lower\n");
}

#[test]
fn a_rollback_by_root_keeps_the_owner() {
    if !can_test(rustix::process::geteuid().is_root(), "root, to give files away") {
        return;
    }
    let paths = "a.txt b.txt link .env docs/guide.md docs/in docs/in/x .git/info/exclude";
    let before = format!(
        "mkdir docs/in; echo x | tee .env >docs/in/x; ln -s a.txt link
        id=1234; for path in {paths}; do chown -h $id:$((id + 50)) $path; id=$((id + 1)); done"
    );
    let job = Job::new(&before, "--read-only");
    let owners = job.sh(&format!("stat -c %u:%g {paths}"));
    job.sh("echo job >a.txt; chown 7:7 a.txt; rm -r b.txt link .env docs/in .git/info/exclude
        sed -i s/guide/job/ docs/guide.md");
    job.roll_back();
    assert_eq!(job.sh(&format!("stat -c %u:%g {paths}")), owners);
}

const BRANCH: &str = "git checkout -qb other; echo x >a.txt; git commit -qam x; git checkout -q main";

#[test]
fn a_rollback_inside_a_merge_that_the_job_began_warns() {
    let job = Job::new(BRANCH, "--read-only");
    job.sh("git merge -q --no-ff --no-commit other");
    job.run("--rollback").says("git merge --abort");
}

#[test]
fn a_head_that_moved_is_not_called_a_commit() {
    for (before, script) in
        [("", "git checkout -q other"), ("git merge -q other", "git reset -q --hard HEAD~")]
    {
        let job = Job::new(&format!("{BRANCH}\n{before}"), "--read-only");
        job.sh(script);
        let answer = job.roll_back();
        assert!(answer["not_restored_because"]["a.txt"].as_str().unwrap().contains("HEAD moved"), "{answer}");
    }
}

#[test]
fn a_path_in_a_reason_has_no_double_slash() {
    let job = Job::new("", "--read-only");
    job.sh("echo job >a.txt; git add a.txt; touch .git/index.lock");
    let said = job.run("--rollback").stdout;
    assert!(!said.contains("//"), "{said}");
}

#[test]
fn a_large_file_comes_back_from_where_lfs_is_told_to_store_it() {
    let before = r#"git config lfs.storage $ASIDE/lfs; echo large >big; id=$(sha256sum big | cut -c-64)
        at=$ASIDE/lfs/objects/$(echo $id | cut -c-2)/$(echo $id | cut -c3-4); mkdir -p $at; cp big $at/$id
        git config filter.lfs.clean "cat >/dev/null; printf 'version https://git-lfs.github.com/spec/v1\noid sha256:$id\nsize 6\n'"
        echo 'big filter=lfs' >.gitattributes; sleep 1.1; git add -A; git commit -qm x"#;
    let job = Job::new(before, "--read-only");
    job.sh("touch big");
    assert_eq!(job.breaches(), "");
    job.sh("rm big");
    assert_eq!([paths(&job.roll_back()["reverted"]), job.sh("cat big")], ["big", "large\n"]);
}
