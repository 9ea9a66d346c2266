//! Real builds pass under a scope of a few flags. `confine` has the same for pytest.

use serde_json::json;

use super::projects::{self, Project};
use super::{HANG, report, run, task};
use crate::support::is_installed;

#[test]
fn npm_ci_with_husky() {
    let Some(Project { dir, job }) = projects::npm() else { return };
    let job = format!("export HOME=$PWD/.git/home; {job}");
    let outputs = "--enforce --read-only --build-output node_modules/ --build-output .husky/_/";
    run(&dir, outputs, &job).exits(125).says("core.hookspath");
    run(&dir, &format!("{outputs} --git-config core.hooksPath"), &job).ok();
    assert_eq!(dir.sh("git config core.hooksPath").ok().stdout, ".husky/_\n");
}

#[test]
fn make_with_object_files_beside_the_sources() {
    let Some(Project { dir, job }) = projects::make() else { return };
    run(&dir, "--enforce --read-only", &job).exits(125);
    run(&dir, "--enforce --read-only --new-ignored", &job).ok();
    assert_eq!(report(&dir)["build_outputs_touched"], json!(["app", "src/main.o", "src/sum.o"]));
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
