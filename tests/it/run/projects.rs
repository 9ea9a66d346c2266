//! Real projects, each with its everyday job and a tracked file that the job leaves alone.

use crate::support::{Dir, is_installed};
use crate::tools::{husky_project, path_with, tool};

pub const UNRELATED: &str = "src/notes.txt";
const NPM: &str = "npm --offline --no-audit --no-fund --no-update-notifier";

pub struct Project {
    pub dir: Dir,
    /// A shell script. It needs a `HOME` of its own.
    pub job: String,
}

fn project(files: &[(&str, &str)], setup: &str, job: &str) -> Project {
    let dir = Dir::repo(&[files, &[(UNRELATED, "notes\n")]].concat());
    dir.sh(&format!("{setup}\ngit add -A; git commit -q --allow-empty -m setup")).ok();
    Project { dir, job: job.to_owned() }
}

/// With object files beside the sources.
pub fn make() -> Option<Project> {
    let files = [
        ("src/main.c", "int sum(void); int main(void) { return sum(); }\n"),
        ("src/sum.c", "int sum(void) { return 0; }\n"),
        ("Makefile", "app: src/main.o src/sum.o\n\tcc -o $@ $^\n"),
        (".gitignore", "*.o\n/app\n"),
    ];
    (is_installed("make") && is_installed("cc")).then(|| project(&files, "", "make && ./app"))
}

/// With husky and a test.
pub fn npm() -> Option<Project> {
    path_with(&[])?;
    let files = [("src/sum.test.js", "require('node:assert').equal(1 + 1, 2)\n")];
    let setup = format!(
        "{}; export npm_config_cache=.git/npm; {NPM} pkg set scripts.test='node --test'
        {NPM} install --package-lock-only --ignore-scripts",
        husky_project()
    );
    Some(project(&files, &setup, &format!("{NPM} ci && {NPM} test")))
}

/// In a new virtual environment.
pub fn pytest() -> Option<Project> {
    path_with(&[])?;
    let files = [
        ("src/total.py", "TOTAL = 2\n"),
        ("tests/test_sum.py", "from src.total import TOTAL\ndef test_sum():\n    assert 1 + 1 == TOTAL\n"),
        (".gitignore", ".venv/\n__pycache__/\n"),
    ];
    let job = "unset PYTHONDONTWRITEBYTECODE; python3 -m venv .venv &&
        .venv/bin/pip install -q --disable-pip-version-check --no-compile --no-index -f wheels pytest &&
        .venv/bin/python -m pytest -q";
    Some(project(&files, &format!("cp -r '{}' wheels", tool("wheels").display()), job))
}
