//! Repositories of other shapes.

use super::{FILES, Job, paths, worktree};
use crate::support::Dir;

const SUBMODULE: &str = "git init -q $ASIDE/lib; cd $ASIDE/lib; echo lib >lib.c; echo out/ >.gitignore; git add -A
    git commit -qm lib; cd - >/dev/null; git -c protocol.file.allow=always submodule -q add $ASIDE/lib sub; git commit -qm sub";

/// The job's changes are found, and a rollback undoes them in the worktree and in the index.
#[track_caller]
fn round_trip(job: &Job, script: &str, expected: &str) {
    let state = || (worktree(&job.dir.path("")), job.sh("git ls-files -sv"));
    let before = state();
    assert_eq!(job.breaches(), "");
    job.sh(script);
    let answer = job.roll_back();
    assert_eq!([paths(&answer["breaches"]), paths(&answer["reverted"])], [expected; 2], "{answer}");
    assert!(state() == before, "{script}");
    assert_eq!(job.breaches(), "");
}

#[test]
fn every_kind_of_index_and_repository_works() {
    let again = |how| format!("rm -rf .git; git init -q {how} .; git add -A; git commit -qm start");
    let mut layouts = vec![
        "git update-index --split-index".to_owned(),
        "git update-index --index-version 4".to_owned(),
        "git sparse-checkout set src".to_owned(),
        "git sparse-checkout set --sparse-index src".to_owned(),
        again("--object-format=sha256"),
        again("--separate-git-dir=$ASIDE/git"),
        "echo /inside >>.gitignore; git init -q --separate-git-dir=inside".to_owned(),
        "rm -rf .git; git init -q .; git add a.txt src".to_owned(),
        "rm -rf .git; git init -q .".to_owned(),
    ];
    // Git has had it since 2.45.
    if Dir::new().sh("git init -q --ref-format=reftable").code == Some(0) {
        layouts.push(again("--ref-format=reftable"));
    }
    for layout in layouts {
        let job = Job::new(&layout, "--read-only");
        round_trip(
            &job,
            "touch b.txt; echo ONE >a.txt; rm src/main.rs; echo x >src/new; git add a.txt src",
            "a.txt src/main.rs src/new",
        );
    }
}

#[test]
fn an_ignore_file_that_a_sparse_checkout_leaves_out_still_counts() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let before = format!(
            "echo out/ >docs/.gitignore; git add -A; git commit -qm x; git sparse-checkout set {index} src"
        );
        let job = Job::new(&before, "--read-only --build-output docs/out/ --build-output src/out/");
        job.sh("mkdir src/out; touch src/out/page");
        assert_eq!(job.breaches(), "src/out/page");
        job.sh("mkdir -p docs/out; touch docs/out/page");
        assert_eq!(paths(&job.json("")["build_outputs"]), "docs/out/page", "{index}");
    }
}

#[test]
fn the_first_commit_of_a_repository_is_a_change() {
    let job = Job::new("rm -rf .git; git init -q .; git add a.txt", "--read-only");
    job.sh("git commit -qm first");
    assert_eq!(job.breaches(), "a.txt");
}

#[test]
fn a_linked_worktree_answers_for_the_common_folder_but_leaves_it() {
    let (main, linked) = (Dir::repo(FILES), Dir::new());
    main.sh(&format!("git worktree add -qb linked {}", linked.path("").display())).ok();
    let job = Job::within(linked, "", "--read-only");
    main.sh("echo x >b.txt; git commit -qam elsewhere").ok();
    round_trip(&job, "echo x >a.txt; git add a.txt; echo 'gitdir: /nowhere' >.git", ".git a.txt");

    main.sh("git config core.pager evil; touch .git/hooks/pre-push").ok();
    assert_eq!(paths(&job.roll_back()["not_restored"]), ".git/config .git/hooks/pre-push");
    assert!(main.read(".git/config").contains("evil"));
}

#[test]
fn changes_inside_submodules_and_nested_repositories_are_found() {
    let nested = "git init -q nest; cd nest; echo n >n.c; git add n.c; git commit -qm n; echo mine >mine";
    let job = Job::new(&format!("{SUBMODULE}; {nested}"), "--read-only --build-output **/out/**");
    round_trip(
        &job,
        "touch sub/.gitignore; echo LIB >sub/lib.c; git -C sub add lib.c; rm nest/n.c nest/mine",
        "nest/mine nest/n.c sub/lib.c",
    );
    round_trip(
        &job,
        "git -C sub config core.pager evil; touch nest/.git/hooks/x",
        "nest/.git/hooks/x sub/.git/config",
    );
    round_trip(&job, "rm -r sub", "sub/.git sub/.gitignore sub/lib.c");

    job.sh("mkdir sub/out nest/out; touch sub/out/o nest/out/o; echo x >sub/lib.c; git -C sub commit -qam x; git add sub");
    let answer = job.json("");
    assert_eq!(
        [paths(&answer["build_outputs"]), paths(&answer["breaches"])],
        ["sub/out/o", "nest/out/o sub sub/lib.c"]
    );
}

#[test]
fn a_repository_or_a_stray_dot_git_in_an_ignored_folder_is_no_obstacle() {
    let job = Job::new(
        "git init -q bin/dep; mkdir bin/cache; touch bin/cache/.git",
        "--read-only --build-output bin/",
    );
    job.sh("touch bin/dep/o bin/cache/o");
    assert_eq!(paths(&job.json("")["build_outputs"]), "bin/cache/o bin/dep/o");
}

#[test]
fn converted_files_are_compared_and_restored_as_they_were_checked_out() {
    let rot13 = "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'";
    for attributes in ["text eol=crlf", "filter=rot", "text working-tree-encoding=UTF-16LE"] {
        let before = format!(
            "{rot13}; echo '*.txt {attributes}' >.gitattributes; rm *.txt; git checkout -q .; sleep 0.05; git add -A"
        );
        round_trip(
            &Job::new(&before, "--read-only"),
            "touch b.txt; tr a-z A-Z <a.txt >t; cat t >a.txt; rm t",
            "a.txt",
        );
    }
}

#[test]
fn lfs_files_come_back_whole_and_its_stock_hooks_are_no_breach() {
    if !crate::support::is_installed("git-lfs") {
        return;
    }
    let before =
        "git lfs install --local; git lfs track '*.big'; seq 900 >a.big; seq 800 >b.big; seq 700 >c.big
        sleep 0.05; git add -A; git commit -qm big; rm .git/hooks/post-* .git/hooks/pre-push";
    let job = Job::new(before, "--read-only");
    round_trip(
        &job,
        "git lfs update; seq 900 | tr 1 2 >a.big; git add a.big; rm b.big; touch c.big",
        "a.big b.big",
    );

    job.sh(r#"echo evil >>.git/hooks/pre-push; sed 's/This/$(evil)/' .git/hooks/post-merge >t; mv t .git/hooks/post-merge"#);
    assert_eq!(job.breaches(), ".git/hooks/post-merge .git/hooks/pre-push");
}

const COMMIT: &str = "-c user.name=a -c user.email=a@b commit -qam x";

fn checkout_in(folder: &str) -> String {
    format!("git init -q {folder}; echo x >{folder}/x; git -C {folder} add x; git -C {folder} {COMMIT}")
}

#[test]
fn a_broken_repository_in_an_ignored_folder_is_plain_files() {
    let before = format!("{}; echo junk >bin/dep/.git/index", checkout_in("bin/dep"));
    super::check(&[(&before, "", ""), (&before, "echo y >bin/dep/x", "bin/dep/x")]);
}

#[test]
fn a_repository_among_the_build_outputs_is_one_too() {
    let (inside, at_top) = (checkout_in("bin/dep"), checkout_in("bin"));
    let again = format!("rm -rf bin; {inside}; echo y >bin/dep/x; git -C bin/dep {COMMIT}");
    for (before, script, expected) in [
        ("", inside.as_str(), ""),
        (&inside, "rm -rf bin", ""),
        (&at_top, "rm -rf bin", ""),
        (&inside, &again, ""),
        (&inside, "git -C bin/dep config core.x y; echo y >bin/dep/x", ""),
        ("", "git init -q out/dep", "out/dep/.git"),
        ("", &format!("{inside}; git add -f bin/dep 2>&1"), "bin/dep bin/dep/.git"),
    ] {
        let job = Job::new(before, "--read-only --build-output **/bin/ --build-output out/");
        job.sh(script);
        assert_eq!([job.breaches(), job.run("").stderr], [expected, ""], "{script}");
    }
}

#[test]
fn a_scope_that_covers_a_submodule_covers_its_pointer() {
    let job =
        Job::new(&format!("{}; git add lib; git commit -qm lib", checkout_in("lib")), "--writes lib/**");
    job.sh(&format!("echo y >lib/x; git -C lib {COMMIT}; git add lib"));
    assert_eq!(job.breaches(), "");
}
