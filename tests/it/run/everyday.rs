//! Real builds pass under a scope of a few flags.

use serde_json::json;

use super::{HANG, report, run, task};
use crate::support::{Dir, is_installed};
use crate::tools::{husky_project, path_with, tool};

#[test]
fn npm_ci_with_husky() {
    if path_with(&[]).is_none() {
        return;
    }
    let dir = Dir::repo(&[]);
    let npm = "npm --offline --no-audit --no-fund --no-update-notifier --cache .git/npm";
    dir.sh(&format!(
        "{}; {npm} install --package-lock-only --ignore-scripts; git add -A; git commit -qm x",
        husky_project()
    ))
    .ok();
    let outputs = "--enforce --read-only --build-output node_modules/ --build-output .husky/_/";
    run(&dir, outputs, &format!("{npm} ci")).exits(125).says("core.hookspath");
    run(&dir, &format!("{outputs} --git-config core.hooksPath"), &format!("{npm} ci")).ok();
    assert_eq!(dir.sh("git config core.hooksPath").ok().stdout, ".husky/_\n");
}

#[test]
fn make_with_object_files_beside_the_sources() {
    if !is_installed("make") || !is_installed("cc") {
        return;
    }
    let sources =
        [("src/main.c", "int main(void) { return 0; }\n"), ("Makefile", "app: src/main.o\n\tcc -o $@ $^\n")];
    let dir = Dir::repo(&[&sources[..], &[(".gitignore", "*.o\n/app\n")]].concat());
    run(&dir, "--enforce --read-only", "make").exits(125);
    run(&dir, "--enforce --read-only --new-ignored", "make && ./app").ok();
    assert_eq!(report(&dir)["build_outputs_touched"], json!(["app", "src/main.o"]));
}

#[test]
fn pytest_in_a_new_virtual_environment() {
    if path_with(&[]).is_none() {
        return;
    }
    let test = ("tests/test_sum.py", "def test_sum():\n    assert 1 + 1 == 2\n");
    let dir = Dir::repo(&[test, (".gitignore", ".venv/\n__pycache__/\n")]);
    let (pip, wheels) = (tool("python/bin/pip"), tool("wheels"));
    let script = format!(
        "python3 -m venv --without-pip .venv && '{}' --python .venv/bin/python install -q --no-compile --no-index -f '{}' pytest \
         && .venv/bin/pytest -q",
        pip.display(),
        wheels.display()
    );
    let ran = run(&dir, "--enforce --read-only --new-ignored --build-output .pytest_cache/", &script).ok();
    assert!(ran.stdout.contains("1 passed"), "{}", ran.stdout);
}

#[test]
fn the_memory_limit_sees_a_process_whose_first_thread_has_exited() {
    if !is_installed("cc") {
        return;
    }
    let dir = task(&json!({"max_memory_mb": 30, "max_execution_seconds": 30}));
    let source = "#include <pthread.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
        pthread_t first;
        void *hold(void *none) { pthread_join(first, 0); memset(malloc(60 << 20), 1, 60 << 20); pause(); return none; }
        int main(void) { pthread_t other; first = pthread_self(); pthread_create(&other, 0, hold, 0); pthread_exit(0); }";
    dir.write(".git/hold.c", source);
    dir.sh("cc -O0 -fno-builtin -pthread -o .git/hold .git/hold.c").ok();
    run(&dir, "--enforce --manifest task.json", &format!(".git/hold & {HANG}")).exits(125);
    assert_eq!(report(&dir)["limits_passed"], json!(["max_memory_mb"]));
}
