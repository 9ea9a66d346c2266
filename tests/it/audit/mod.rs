//! `assess boundary snapshot` and `audit`, on real repositories.

mod bindings;
mod changes;
mod commits;
mod databases;
mod files;
mod grants;
mod layouts;
mod limits;
mod losses;
mod metadata;
mod moves;
mod random;
mod rollback;
mod scopes;
mod text;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Dir, Ran, run};

const FILES: &[(&str, &str)] = &[
    (".gitignore", "bin/\n*.log\n.env\n"),
    ("a.txt", "one\n"),
    ("b.txt", "two\n"),
    ("docs/guide.md", "guide\n"),
    ("src/main.rs", "main\n"),
];

/// A repository with a snapshot, which is kept outside it.
struct Job {
    dir: Dir,
    aside: Dir,
}

impl Job {
    /// `before` is a script that runs ahead of the snapshot.
    fn new(before: &str, scope: &str) -> Self {
        Self::within(Dir::repo(FILES), before, scope)
    }

    fn within(dir: Dir, before: &str, scope: &str) -> Self {
        let job = Self { dir, aside: Dir::new() };
        job.sh(before);
        // Stamps this old are trusted, which is the usual case. `random` tries newer ones too.
        std::thread::sleep(std::time::Duration::from_millis(50));
        job.dir.assess(&format!("boundary snapshot {scope} --out {}", job.snapshot().display())).ok();
        job
    }

    /// Its snapshot has no room for a copy of any ignored file.
    fn keeping_nothing(before: &str, scope: &str) -> Self {
        let job = Self::new(before, scope);
        job.sh(&format!(
            "set -f; ASSESS_KEEP_IGNORED_MB=0 assess boundary snapshot {scope} --out $ASIDE/before"
        ));
        job
    }

    fn snapshot(&self) -> PathBuf {
        self.aside.path("before")
    }

    /// `$ASIDE` is a folder outside the repository.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut command = self.dir.command("sh");
        command.args(["-ec", script]).env("ASIDE", self.aside.path(""));
        run(command, "").ok().stdout
    }

    fn run(&self, flags: &str) -> Ran {
        self.dir.assess(&format!("boundary audit {} {flags}", self.snapshot().display()))
    }

    /// The audit's JSON. Its exit code must be the state's.
    #[track_caller]
    fn json(&self, flags: &str) -> Value {
        let ran = self.run(&format!("--json {flags}"));
        let answer = ran.json();
        ran.exits(
            ["pass", "breach", "unknown"].iter().position(|state| answer["state"] == *state).unwrap() as i32
        );
        answer
    }

    /// The breaching paths, with a space between each two. Under a read-only scope, these are all the changes.
    #[track_caller]
    fn breaches(&self) -> String {
        let answer = self.json("");
        assert_ne!(answer["state"], "unknown", "{answer}");
        paths(&answer["breaches"])
    }

    #[track_caller]
    fn roll_back(&self) -> Value {
        self.json("--rollback")
    }
}

fn list(paths: &Value) -> Vec<&str> {
    paths.as_array().unwrap().iter().map(|it| it.as_str().or(it["path"].as_str()).unwrap()).collect()
}

fn paths(paths: &Value) -> String {
    list(paths).join(" ")
}

fn rescued(answer: &Value, path: &str) -> String {
    fs::read_to_string(Path::new(answer["rescue"].as_str().unwrap()).join(path)).unwrap()
}

/// Each row is a script before the snapshot, the job's script, and the paths that it changed.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    for (before, script, expected) in cases {
        let job = Job::new(before, "--read-only");
        job.sh(script);
        assert_eq!(job.breaches(), *expected, "after `{before}`, the job `{script}`");
    }
}

/// The mode and the bytes of every file, or a symlink's target.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn everything(root: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let found = path.symlink_metadata().unwrap();
            if found.is_dir() {
                folders.push(path);
                continue;
            }
            let bytes =
                path.read_link().map(|to| to.into_os_string().into_vec()).or_else(|_| fs::read(&path));
            tree.insert(path.strip_prefix(root).unwrap().to_owned(), (found.mode(), bytes.unwrap()));
        }
    }
    tree
}

/// Without git's own files.
fn worktree(root: &Path) -> Tree {
    everything(root)
        .into_iter()
        .filter(|(path, _)| !path.iter().any(|name| name == ".git" || name == "inside"))
        .collect()
}
