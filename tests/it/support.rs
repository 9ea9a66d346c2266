//! A scratch folder in which to run the command.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

pub const BIN: &str = env!("CARGO_BIN_EXE_assess");

/// A file of this project.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// An empty folder outside any repository. Commands run in it, with none of the user's settings.
pub struct Dir(tempfile::TempDir);

pub struct Ran {
    /// `None` if it died of a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Dir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and makes its folders.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Any program, with `assess` first on its `PATH`.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path =
            format!("{}:{}", Path::new(BIN).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let ours = ["ASSESS_", "ORCHESTRA_", "GIT_", "CLICOLOR", "NO_COLOR", "COLUMNS"];
        for (name, _) in std::env::vars_os() {
            if ours.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.0.path()).env("PATH", path).env("USER", "tester");
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "tester")
                .env(format!("GIT_{role}_EMAIL"), "tester@example.com");
        }
        command
    }

    /// `assess` with arguments that are split at spaces.
    pub fn assess_command(&self, arguments: &str) -> Command {
        let mut command = self.command(BIN);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn assess(&self, arguments: &str) -> Ran {
        self.pipe(arguments, "")
    }

    pub fn pipe(&self, arguments: &str, stdin: impl Into<Vec<u8>>) -> Ran {
        run(self.assess_command(arguments), stdin)
    }

    pub fn sh(&self, script: &str) -> Ran {
        let mut command = self.command("sh");
        command.args(["-ec", script]);
        run(command, "")
    }

    /// The default log, opened as any other program would open it.
    pub fn db(&self) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.path("assess.db")).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        connection
    }
}

pub fn run(command: Command, stdin: impl Into<Vec<u8>>) -> Ran {
    let mut command = assert_cmd::Command::from_std(command);
    let output = command.write_stdin(stdin).timeout(Duration::from_secs(300)).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that standard error has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{error} in stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr),
        }
    }
}

/// Waits for something that another process does. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// For tests that need a program besides git.
pub fn is_installed(program: &str) -> bool {
    can_test(Dir::new().sh(&format!("command -v {program}")).code == Some(0), program)
}

/// Whether a test has what it needs. CI provides everything, so there a test fails instead of being skipped.
pub fn can_test(has_it: bool, needed: &str) -> bool {
    if !has_it {
        assert!(std::env::var_os("CI").is_none(), "this test needs {needed}");
        eprintln!("skipped: this test needs {needed}");
    }
    has_it
}
