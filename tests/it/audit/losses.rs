//! Ignored files, earlier work, branches, stashes and worktrees: a job destroys none of them.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{FILES, Job, list, paths, rescued, worktree};
use crate::support::{Dir, can_test};

#[test]
fn ignored_files_come_back_beside_a_folder_that_is_over_the_budget() {
    let dir = Dir::repo(&[(".gitignore", ".env\n*.sqlite\nnode_modules/\n")]);
    for number in 0..30_000 {
        dir.write(format!("node_modules/{}/{number}.js", number / 100), "x");
    }
    let database: Vec<u8> = (0..50_000_000_u32 / 4).flat_map(u32::to_le_bytes).collect();
    dir.write("dev.sqlite", &database);
    dir.sh("echo secret >.env; chmod 600 .env; touch -t 202001010000 .env").ok();
    let described = || dir.sh("stat -c '%a %Y' .env; cat .env").ok().stdout;
    let before = described();
    for script in
        ["echo x >.env; echo x | dd of=dev.sqlite seek=9 conv=notrunc status=none", "git clean -qfdx"]
    {
        let ran = dir.sh(&format!("assess run --enforce --writes src -- sh -c 'echo started >&2; {script}'"));
        let said = ran.exits(125).stderr;
        assert!(said.split_once("started").unwrap().0.contains("node_modules/ (30000 files)"), "{said}");
        assert!(said.lines().count() < 12, "{said}");
        assert_eq!(described(), before);
        assert!(std::fs::read(dir.path("dev.sqlite")).unwrap() == database);
    }
}

#[test]
fn denied_loose_and_small_files_get_the_room_first() {
    let sized = |path: &str, kibibytes| format!("head -c {kibibytes}K /dev/zero >{path}");
    let files =
        [("bin/key", 1100), ("small.log", 1100), ("large.log", 1500), ("bin/app", 1050), ("bin/note", 1)];
    let job = Job::new(
        &format!("mkdir bin; {}", files.map(|(path, size)| sized(path, size)).join("; ")),
        "--read-only",
    );
    let said = job.sh("ASSESS_KEEP_IGNORED_MB=3 assess boundary snapshot --read-only --deny bin/key --out $ASIDE/before 2>&1");
    assert!(said.contains("cannot restore them: large.log, bin/app\n"), "{said}");
    job.sh("git clean -qfdx");
    let answer = job.roll_back();
    assert_eq!(paths(&answer["reverted"]), "bin/key bin/note small.log");
    assert_eq!(paths(&answer["not_restored"]), "bin/app large.log");
    job.dir
        .sh("ASSESS_KEEP_IGNORED_MB=lots assess boundary snapshot --read-only")
        .exits(2)
        .says("whole number");
}

#[test]
fn rolling_back_everything_restores_writable_ignored_files_with_the_room_that_is_left() {
    let before = "echo mine | tee src/gone.log >src/edited.log; mkdir bin; echo built >bin/app
        head -c 1500K /dev/zero >outside.log; head -c 900K /dev/zero >src/wide.log";
    let job = Job::new(before, "--read-only");
    let crash =
        "rm outside.log src/gone.log src/wide.log; echo job | tee bin/app >src/edited.log; kill -SEGV $$";
    let run = "ASSESS_KEEP_IGNORED_MB=2 assess run --enforce --writes src --build-output bin/";
    job.dir.sh(&format!("{run} -- sh -c '{crash}'")).exits(125).says("not restored src/wide.log");
    assert_eq!(job.sh("cat src/*.log bin/app; wc -c <outside.log"), "mine\nmine\njob\n1536000\n");
}

#[test]
fn writable_ignored_files_neither_stop_a_run_nor_get_a_warning() {
    let job = Job::new("head -c 3M /dev/zero >src/big.log; git clone -q . bin/lib", "--read-only");
    for limit in ["ulimit -f 5000;", "ASSESS_KEEP_IGNORED_MB=1"] {
        assert_eq!(job.sh(&format!("{limit} assess run --enforce --writes '**' -- echo ran 2>&1")), "ran\n");
    }
}

#[test]
fn the_copies_are_private_and_only_of_what_may_not_be_written() {
    let before = "echo secret-one >.env; mkdir bin; echo secret-two | tee bin/app >src/a.log";
    let job = Job::new(before, "--writes src --build-output bin/");
    assert_eq!(job.sh("grep -ao 'secret-...' $ASIDE/before"), "secret-one\n");
    assert_eq!(job.snapshot().metadata().unwrap().permissions().mode() & 0o77, 0);

    let copies = "for open in /proc/$PPID/fd/*; do test -f $open && grep -qa secret-one $open && stat -Lc %a $open; done; true";
    let seen = |mode| job.sh(&format!("assess run {mode} --read-only -- sh -c '{copies}'"));
    assert_eq!([seen("--enforce"), seen("--shadow")], ["600\n", ""]);
    assert_eq!(job.sh("grep -rla secret-one ."), "./.env\n");
}

#[test]
fn a_full_disk_refuses_the_run_and_harms_nothing() {
    let job = Job::new("head -c 3M /dev/urandom >big.log; echo secret >.env", "--read-only");
    if !can_test(job.dir.sh("unshare -rm true").code == Some(0), "a mount namespace, for a small disk") {
        return;
    }
    let before = worktree(&job.dir.path(""));
    let said = job.sh(r#"mkdir $ASIDE/disk; unshare -rm sh -c 'mount -t tmpfs -o size=1m none $ASIDE/disk
        assess run --enforce --read-only --db $ASIDE/disk/log -- git clean -fdx; echo "status $?"
        assess boundary snapshot --read-only --out $ASIDE/disk/out; echo "status $?"; ls -A $ASIDE/disk | grep -v ^log' 2>&1 || :"#);
    assert!(
        said.contains("big.log; make room") && said.contains("status 125\n") && said.ends_with("status 2\n"),
        "{said}"
    );
    assert!(worktree(&job.dir.path("")) == before);
}

#[test]
fn a_job_that_fills_the_disk_is_still_rolled_back() {
    let job = Job::new("head -c 600K /dev/urandom >big.log; echo secret >.env", "--read-only");
    if !can_test(job.dir.sh("unshare -rm true").code == Some(0), "a mount namespace, for a small disk") {
        return;
    }
    job.sh(r#"mkdir $ASIDE/disk; unshare -rm sh -ec 'mount -t tmpfs -o size=4m none $ASIDE/disk; cp -R . $ASIDE/disk; cd $ASIDE/disk
        ! assess run --enforce --read-only -- sh -c "rm .env big.log; cat /dev/zero >junk"
        cmp .env $OLDPWD/.env; cmp big.log $OLDPWD/big.log'"#);
}

#[test]
fn a_snapshot_that_a_commit_could_pick_up_holds_no_secret() {
    let job = Job::new("echo secret-one >.env", "--read-only");
    job.dir
        .assess("boundary snapshot --read-only --out taken")
        .ok()
        .says("restore them: .env")
        .says("could pick up taken");
    job.sh("! grep -qa secret-one taken");
    for out in ["taken.log", ".git/taken"] {
        job.sh(&format!(
            "assess boundary snapshot --read-only --out {out}; grep -qa secret-one {out}; rm {out}"
        ));
    }
}

#[test]
fn a_secret_comes_back_into_a_folder_as_private_as_before() {
    let job = Job::new("mkdir -m 700 bin; echo secret >bin/key", "--read-only");
    job.sh("rm -r bin; mkdir -m 755 bin");
    job.roll_back();
    assert_eq!(job.sh("stat -c %a bin; cat bin/key"), "700\nsecret\n");
}

#[test]
fn an_ignored_repository_is_named_as_not_kept() {
    let job = Job::new("git clone -q . bin/lib", "--read-only");
    job.dir.assess("run --enforce --read-only -- true").ok().says("bin/lib/ (a repository)");
    assert_eq!(job.dir.assess("run --enforce --read-only --build-output bin/ -- true").ok().stderr, "");
}

#[test]
fn earlier_work_outlives_the_git_folder() {
    let job = Job::new(WORK, "--writes src");
    let script = "TMPDIR=$ASIDE assess run --enforce --writes src -- rm -rf .git src || :
        stat -c %a $ASIDE/assess-rescue-*; cat $ASIDE/assess-rescue-*/earlier/src/notes";
    assert_eq!(job.sh(script), "700\nnotes\n");
}

#[test]
fn work_that_git_put_back_before_an_edit_is_rescued() {
    for (work, earlier) in [("echo mine >>a.txt", "one\nmine\n"), (": >a.txt", "")] {
        for script in
            ["git checkout -q .; echo job >>a.txt", "git restore .; echo job >>a.txt; git commit -qam job"]
        {
            let job = Job::new(work, "--writes a.txt");
            job.sh(script);
            assert_eq!(rescued(&job.roll_back(), "earlier/a.txt"), earlier, "{script}");
        }
        let job = Job::new(work, "--writes a.txt");
        job.sh("echo job >>a.txt; git commit -qam job");
        assert!(job.roll_back()["rescue"].is_null());
    }
}

#[test]
fn commits_that_a_branch_or_a_worktree_no_longer_has_are_kept() {
    let before = "git checkout -qb topic; echo topic >a.txt; git commit -qam topic --date 2020-01-01T00:00; git checkout -q main
        git worktree add -q --detach $ASIDE/other; git -C $ASIDE/other commit -q --allow-empty -m detached";
    let commit = "echo job >b.txt; git commit -qam job";
    for (script, expected) in [
        (format!("git checkout -qB topic; {commit}"), "topic\n"),
        (format!("git checkout -q topic; git reset -q --hard main; {commit}"), "topic\n"),
        ("git fetch -q . +main:topic".into(), "topic\n"),
        ("git rebase -q --onto main topic topic".into(), "topic\n"),
        ("git worktree remove $ASIDE/other".into(), "detached\n"),
        (format!("{commit}; git rebase -q main topic; git commit -q --amend -m renamed"), ""),
    ] {
        let job = Job::new(before, "--writes a.txt --writes b.txt");
        job.sh(&script);
        job.roll_back();
        assert_eq!(job.sh("git for-each-ref --format='%(subject)' refs/assess"), expected, "{script}");
    }
}

const WORK: &str = "echo mine >>src/main.rs; echo notes >src/notes; echo staged >src/new; git add src/new";

#[test]
fn earlier_work_that_is_wiped_inside_the_scope_is_rescued() {
    for more in ["", "echo job >>src/main.rs"] {
        let job = Job::new(WORK, "--writes src");
        let script = format!("git reset -q --hard; git clean -qfd; {more}");
        let ran =
            job.dir.sh(&format!("assess run --enforce --writes src --report - -- sh -c '{script}'")).ok();
        let answer =
            &ran.says("wiped earlier uncommitted work in src/main.rs, src/new, src/notes").json()["boundary"];
        let saved = ["earlier/src/main.rs", "earlier/src/notes", "earlier-staged/src/new"]
            .map(|it| rescued(answer, it));
        assert_eq!(saved, ["main\nmine\n", "notes\n", "staged\n"]);

        job.run("").ok().says("--rollback saves it");
        assert_eq!(paths(&job.roll_back()["rescued_work"]), "src/main.rs src/new src/notes");
    }
}

#[test]
fn a_version_that_only_the_index_had_is_rescued() {
    let job = Job::new("echo staged >a.txt; git add a.txt; echo later >a.txt", "--writes a.txt");
    job.sh("git reset -q");
    assert_eq!(rescued(&job.roll_back(), "earlier-staged/a.txt"), "staged\n");
}

#[test]
fn work_that_is_carried_on_gets_no_warning() {
    for script in [
        "echo more | tee -a src/main.rs src/notes >>src/new",
        "sed -i s/mine/ours/ src/main.rs; echo other >src/notes",
        "echo more >>src/new; git add -A; git commit -qm all",
        "git stash -q; git stash pop -q; echo more >>src/main.rs",
    ] {
        let job = Job::new(WORK, "--writes src");
        let ran = job.dir.sh(&format!("assess run --enforce --writes src -- sh -c '{script}'")).ok();
        assert_eq!(ran.stderr, "", "{script}");
        assert!(!job.dir.path(".git/assess/assess-rescue").exists());
    }
}

#[test]
fn a_deleted_branch_and_a_dropped_stash_are_kept_even_after_gc() {
    let before = "git branch merged; git checkout -qb topic; echo topic >a.txt; git commit -qam topic; git checkout -q main
        git branch moved $(git commit-tree -p main -m moved main^{tree})
        echo one >>b.txt; git stash -q; echo two >>b.txt; git stash -q";
    for more in ["", "git reflog expire --expire=now main HEAD moved; git gc -q --prune=now"] {
        let job = Job::new(before, "--read-only");
        let old = job.sh("git rev-parse topic moved stash@{1}");
        let script = format!(
            "git branch -qD topic merged; git branch -qf moved main; git stash drop -q stash@{{1}}; {more}"
        );
        let ran =
            job.dir.sh(&format!("assess run --enforce --read-only --report - -- sh -c '{script}'")).ok();
        let report =
            ran.says("removed the branch topic").says("removed stash@{1}").says("`git branch topic ").json();
        let dropped = report["boundary"]["dropped_commits"].as_array().unwrap();
        assert_eq!(dropped.len(), 3, "{report}");

        job.sh("git gc -q --prune=now");
        for commit in dropped {
            job.sh(commit["restore"].as_str().unwrap());
        }
        assert_eq!(job.sh("git rev-parse topic --branches='moved-*' stash"), old);
        assert_eq!(job.sh("git fsck --no-dangling; git show topic:a.txt stash:b.txt"), "topic\ntwo\none\n");
    }
}

#[test]
fn an_audit_names_a_deleted_branch_and_writes_nothing() {
    let job = Job::new("git branch topic $(git commit-tree -p main -m x main^{tree})", "--read-only");
    job.sh("git branch -qD topic");
    job.run("").ok().says("`git branch topic ");
    assert_eq!(job.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main\n");
}

#[test]
fn a_worktree_that_is_rolled_back_goes_whole() {
    for (scope, place) in [("--read-only", "new/tree"), ("--writes src", "src/tree")] {
        let job = Job::new("", scope);
        job.sh(&format!(
            "git worktree add -q -b side {place}; echo job >{place}/made; echo x >.git/hooks/pre-push"
        ));
        let answer = job.roll_back();
        assert_eq!(paths(&answer["not_restored"]), "", "{answer}");
        assert!(list(&answer["reverted"]).contains(&&*format!("{place}/made")));
        assert_eq!(rescued(&answer, &format!("files/{place}/made")), "job\n");
        let left = format!(
            "test ! -e {place}; git worktree list | wc -l; git status --porcelain; git checkout -q side"
        );
        assert_eq!([job.sh(&left), job.breaches()], ["1\n", ""]);
    }
}

#[test]
fn each_breach_says_what_happened_to_its_path() {
    let job = Job::within(Dir::repo(FILES), "git tag v1", "--read-only");
    job.sh("echo x >a.txt; rm b.txt; echo x >new; git rm -q --cached src/main.rs; git tag -d v1; git config a.b c
        echo x >.git/hooks/pre-push; git checkout -qb side; echo x >side; git add side; git commit -qm x side; git checkout -q main");
    let answer = job.json("");
    let breaches = answer["breaches"].as_array().unwrap();
    let found: Vec<_> = breaches.iter().map(|it| json!([it["path"], it["change"]])).collect();
    let expected = json!([
        [".git/config", "modified"],
        [".git/hooks/pre-push", "created"],
        [".git/refs/tags/v1", "deleted"],
        ["a.txt", "modified"],
        ["b.txt", "deleted"],
        ["new", "created"],
        ["side", "created"],
        ["src/main.rs", "deleted"],
    ]);
    assert_eq!(json!(found), expected);
}

#[test]
fn an_earlier_worktree_that_the_job_removed_works_again() {
    let before =
        "git worktree add -q -b side bin/tree; cd bin/tree; echo own >own; git add own; git commit -qm own
        echo staged >>a.txt; git add a.txt; echo edited >>b.txt; echo new >new";
    let state =
        "cd bin/tree; git rev-parse --show-toplevel HEAD; git status --porcelain; git diff HEAD; git diff";
    for (script, branch) in [
        ("git worktree remove -f bin/tree", "side\n"),
        ("git clean -qffdx; git worktree prune", "side\n"),
        ("rm -r .git/worktrees", "side\n"),
        ("git worktree remove -f bin/tree; git branch -qD side; git gc -q --prune=now", ""),
    ] {
        let job = Job::new(before, "--read-only");
        let earlier = job.sh(state);
        job.sh(script);
        let answer = job.roll_back();
        assert_eq!(paths(&answer["not_restored"]), "", "{script}: {answer}");
        assert_eq!(job.sh(&format!("git worktree prune; {state}")), earlier, "{script}");
        assert_eq!(job.sh("git -C bin/tree branch --show-current"), branch);
    }
}
