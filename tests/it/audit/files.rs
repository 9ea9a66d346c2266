//! The files that `assess` keeps, and those that it cannot read.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;

use super::{FILES, Job, paths};
use crate::support::{BIN, Dir, run};

#[test]
fn the_snapshot_goes_beside_the_log_and_only_its_owner_can_read_it() {
    let dir = Dir::repo(FILES);
    let printed = dir.sh("cd docs; assess boundary snapshot --read-only").ok().stdout;
    let path = Path::new(printed.trim_end());
    assert!(path.starts_with(dir.path(".git/assess").canonicalize().unwrap()));
    assert_eq!([path, path.parent().unwrap()].map(|it| it.metadata().unwrap().mode() & 0o77), [0, 0]);
    dir.write("new", "");
    assert!(
        Dir::new().assess(&format!("boundary audit {printed}")).exits(1).stdout.contains("new is outside")
    );
}

#[test]
fn our_own_files_are_no_changes_even_inside_the_worktree() {
    let dir = Dir::repo(FILES);
    for out in ["", "--out docs/before"] {
        let before =
            dir.assess(&format!("boundary snapshot --read-only --db state/log.db {out}")).ok().stdout;
        let audit =
            format!("boundary audit {before} --json --rollback --binding X --legacy pass --db state/log.db");
        dir.write("state/log.db.txt", "the job's");
        assert_eq!(paths(&dir.assess(&audit).exits(1).json()["reverted"]), "state/log.db.txt");
        let open = rusqlite::Connection::open(dir.path("state/log.db")).unwrap();
        open.execute_batch("select * from sqlite_master").unwrap();
        assert!(dir.path("state/log.db-wal").exists());
        dir.sh("git add -A").ok();
        dir.assess(&audit).ok();
        assert!(
            !dir.sh("git ls-files").stdout.contains("assess-"),
            "backups and rescued files are never staged"
        );
        // A file that is tracked at a snapshot is the user's.
        dir.sh("git reset -q").ok();
    }
}

#[test]
fn old_snapshots_make_way_but_rescue_folders_stay() {
    let job = Job::new("", "--read-only");
    job.sh("echo job >a.txt");
    job.roll_back();
    let left = job.sh(r#"first=$(assess boundary snapshot --read-only); cd $(dirname $first)
        for n in $(seq 60); do touch ${first%-*}-$n.snapshot; done
        touch -t 200001010000 other-old.snapshot notes ../assess-rescue/*; touch other-new.snapshot
        cd - >/dev/null; test -s $(assess boundary snapshot --read-only); ls $(dirname $first)"#);
    let (others, its): (Vec<_>, Vec<_>) = left.lines().partition(|name| name.starts_with(['n', 'o']));
    assert_eq!((others, its.len()), (vec!["notes", "other-new.snapshot"], 50));
    assert_eq!(job.sh("cat .git/assess/assess-rescue/*/files/a.txt"), "job\n");
}

#[test]
fn a_snapshot_replaces_only_a_snapshot() {
    let dir = Dir::repo(FILES);
    dir.assess("boundary snapshot --read-only --out a.txt")
        .exits(2)
        .says("a.txt exists and is not a snapshot");
    assert_eq!(dir.read("a.txt"), "one\n");
    dir.sh("touch empty; for n in 1 2; do assess boundary snapshot --read-only --out empty; done").ok();
}

#[test]
fn without_a_worktree_there_is_an_error_and_no_litter() {
    let dir = Dir::new();
    dir.assess("boundary snapshot --read-only").exits(2).says("is not in a git repository");
    assert_eq!(dir.sh("ls -A").stdout, "");
    dir.sh("git init -q --bare .; assess boundary snapshot --read-only").exits(2).says("bare repository");

    let job = Job::new("", "--read-only");
    let audit = format!("boundary audit {}", job.snapshot().display());
    drop(job.dir);
    dir.assess(&audit).exits(2).says("is gone");
}

#[test]
fn a_damaged_snapshot_is_an_error() {
    let job = Job::new("", "--read-only");
    let good = fs::read(job.snapshot()).unwrap();
    let with = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    for (bytes, message) in [
        (Vec::new(), "not a snapshot"),
        (b"{\"state\": \"pass\", \"touched\": []}".to_vec(), "not a snapshot"),
        (with(16, b"999"), "another version"),
        (good[..20].to_vec(), "cut short"),
        (good[..good.len() - 1].to_vec(), "cut short"),
        (with(good.len() - 40, b"flip"), "damaged"),
        (with(good.len() - 16, &[0xff; 8]), "damaged"),
    ] {
        fs::write(job.snapshot(), bytes).unwrap();
        job.run("--rollback").exits(2).says(message);
    }
}

#[test]
fn a_forged_snapshot_cannot_name_a_path_outside_the_worktree() {
    let job = Job::new("", "--read-only");
    let mut bytes = fs::read(job.snapshot()).unwrap();
    let (at, end) = (bytes.windows(10).rposition(|name| name == b".gitignore").unwrap(), bytes.len() - 16);
    bytes[at..at + 10].copy_from_slice(b".h/../../x");
    let length = u64::from_le_bytes(bytes[end..end + 8].try_into().unwrap()) as usize;
    let hash = xxhash_rust::xxh3::xxh3_64(&bytes[end - length..end]);
    bytes[end + 8..].copy_from_slice(&hash.to_le_bytes());
    fs::write(job.snapshot(), bytes).unwrap();
    job.run("--rollback").exits(2).says("damaged");
}

#[test]
fn what_cannot_be_read_is_unknown_and_is_never_taken_for_new() {
    const NOBODY: u32 = 65534;
    let dir = Dir::repo(FILES);
    // Root can read anything, so it has another user do this.
    let is_root = dir.path("").metadata().unwrap().uid() == 0;
    let tools = Dir::new();
    if is_root {
        fs::copy(BIN, tools.path("assess")).unwrap();
        fs::set_permissions(tools.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        dir.sh(&format!("chown -R {NOBODY} .")).ok();
    }
    let sh = |script: &str| {
        let mut command = dir.command("sh");
        command.args(["-c", &format!("PATH={}:$PATH; {script}", tools.path("").display())]);
        if is_root {
            command.uid(NOBODY).gid(NOBODY).env("HOME", tools.path("")).env_remove("XDG_CONFIG_HOME");
        }
        run(command, "")
    };
    let (snapshot, audit) =
        ("assess boundary snapshot --out .git/s", "assess boundary audit .git/s --rollback");
    sh(&format!("{snapshot} --writes '**'; chmod 0 docs; {audit}"))
        .exits(2)
        .says("cannot read ./docs/: Permission denied");
    sh(&format!("{snapshot} --read-only; chmod 755 docs; {audit}")).exits(2).says("at the snapshot");
    assert_eq!(dir.read("docs/guide.md"), "guide\n");
    sh(&format!("{snapshot} --read-only; mkdir -m 0 new; {audit}")).exits(2).says("cannot read ./new/");
    sh(&format!("touch other; {audit}; status=$?; chmod 755 new; exit $status"))
        .exits(1)
        .says("cannot read ./new/");
}

#[test]
fn a_tree_that_is_too_deep_to_read_is_unknown() {
    let job = Job::new("", "--writes **");
    job.sh(&format!("mkdir -p {}", "d/".repeat(300)));
    job.run("").exits(2).says("folders deep");
}

#[test]
fn naming_a_tracked_file_as_the_log_does_not_hide_it() {
    let job = Job::new("", "--read-only");
    job.sh("echo job >a.txt");
    job.run("--db a.txt").exits(1);
}

#[test]
fn a_worktree_that_is_gone_comes_with_a_way_out() {
    let job = Job::new("git clone -q . $ASIDE/clone", "--read-only");
    job.sh("cd $ASIDE; assess boundary snapshot --repo clone --read-only --out before; rm -rf clone");
    job.run("").exits(2).says("move it back");
}

/// The file was written by release 0.1, in a folder whose long name leaves room for any other.
#[test]
fn a_snapshot_of_format_2_is_still_audited_and_rolled_back() {
    let job = Job { dir: Dir::new(), aside: Dir::new() };
    let old_root = format!("/tmp/{}", "x".repeat(145));
    let root = format!("{:x<150}", job.dir.path("").canonicalize().unwrap().join("x").display());
    let bytes = include_bytes!("format-2.snapshot");
    let mut bytes = bstr::ByteSlice::replace(&bytes[..], old_root, &root);
    let end = bytes.len() - 16;
    let length = u64::from_le_bytes(bytes[end..end + 8].try_into().unwrap()) as usize;
    let sum = xxhash_rust::xxh3::xxh3_64(&bytes[end - length..end]);
    bytes[end + 8..].copy_from_slice(&sum.to_le_bytes());
    job.aside.write("before", bytes);

    job.sh(&format!(
        "mkdir {root}; cd {root}; umask 022; git init -q -b main --template=; echo one >a.txt; echo two >b.txt; git add -A
        GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' git commit -qm start
        git rev-parse HEAD >.git/shallow; echo job | tee a.txt >b.txt"
    ));
    let answer = job.roll_back();
    // This `.git` is another folder than the one that the snapshot saw.
    assert_eq!(
        ["touched", "reverted", "not_restored"].map(|key| paths(&answer[key])),
        ["b.txt", "a.txt notes", ".git"]
    );
    assert_eq!(job.sh(&format!("cat {root}/a.txt {root}/notes")), "one\nmine\n");
}
