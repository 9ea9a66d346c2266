//! How long a coding agent waits for its hook, in a large repository.

use std::fs::{self, File};

use anyhow::Result;
use serde_json::json;

use crate::audit::tree;
use crate::harness::{Bench, report, time};

pub fn bench(bench: &Bench) -> Result<()> {
    let files = tree(bench)?;
    let hook = |mode: &str, event: &str, path: &str| {
        let input = json!({"file_path": bench.path(path), "content": "int unit;\n".repeat(500)});
        let event = json!({
            "hook_event_name": event, "session_id": "bench", "cwd": bench.path(""), "tool_name": "Write", "tool_input": input,
        });
        fs::write(bench.path(".git/event"), event.to_string())?;
        let mut command = bench.assess(&format!("hook agent {mode} --writes src/** --build-output bin/"));
        command.stdin(File::open(bench.path(".git/event"))?);
        Ok(command)
    };
    let start = time(hook("--enforce", "SessionStart", "")?)?;
    report(&format!("Agent hook, {files} files, `SessionStart`"), start, None, None);
    for (work, mode, event, path) in [
        ("`PreToolUse` in scope, shadow", "", "PreToolUse", "src/new.c"),
        ("`PreToolUse` in scope, enforced", "--enforce", "PreToolUse", "src/new.c"),
        ("`PreToolUse` denied and logged", "--enforce", "PreToolUse", "README.md"),
        ("`PreToolUse` of a build output", "--enforce", "PreToolUse", "bin/app"),
        ("`Stop`", "--enforce", "Stop", ""),
    ] {
        let [ours] = bench.race(bench.runs(51, 51), [&|| hook(mode, event, path)])?;
        report(&format!("Agent hook, {files} files, {work}"), ours, None, None);
    }
    Ok(())
}
