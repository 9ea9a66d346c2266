//! Supervising a command that does nothing, beside the two `git status` calls that a script would put around it.

use std::fs;

use anyhow::Result;

use crate::audit::{STATUS, git, tree};
use crate::harness::{Bench, Size, Timing, report};

const MANIFEST: &str = include_str!("../../fixtures/tasks/refresh-prices.json");

pub fn bench(bench: &Bench) -> Result<()> {
    let files = tree(bench)?;
    fs::write(bench.path(".git/task.json"), MANIFEST.replace("catalog/*.csv", ".gitignore"))?;
    let goal = (bench.size != Size::Small).then_some(1.0);
    for mode in ["--shadow", "--enforce"] {
        let run = || Ok(bench.assess(&format!("run {mode} --manifest .git/task.json -- true")));
        let [ours, once] = bench.race(21, [&run, &|| Ok(git(bench, STATUS))])?;
        let twice = Timing { time: once.time * 2, ..once };
        report(&format!("Run {mode} of true, {files} files"), ours, Some(("git status, twice", twice)), goal);
    }
    Ok(())
}
