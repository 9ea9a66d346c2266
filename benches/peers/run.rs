//! Supervising a command that does nothing, beside the two `git status` calls that a script would put around it.

use std::fs;
use std::process::Stdio;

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
    confining(bench)?;
    keeping_ignored_files(bench)
}

/// In an empty repository, where the fence's cost is not lost in that of the snapshot.
fn confining(bench: &Bench) -> Result<()> {
    anyhow::ensure!(git(bench, "init -q .git/empty").status()?.success(), "cannot make a repository");
    let run = |options: &str| {
        let mut run = bench.assess(&format!("run --enforce {options} --read-only --repo .git/empty -- true"));
        run.stderr(Stdio::null());
        Ok(run)
    };
    let [ours, without] = bench.race(101, [&|| run("--confine"), &|| run("")])?;
    report("Run --enforce --confine of true, no files", ours, Some(("the same, unconfined", without)), None);
    Ok(())
}

/// With ignored files as a Node project has them. The peer is the same run under a scope that needs no copies.
fn keeping_ignored_files(bench: &Bench) -> Result<()> {
    let modules = bench.scale(3_000, 30_000);
    for number in 0..modules {
        let folder = bench.path(&format!("node_modules/package_{}/lib", number / 30));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{number}.js")), "module.exports = {};\n".repeat(50))?;
    }
    for secret in [".env", ".env.local", ".env.test"] {
        fs::write(bench.path(secret), "KEY=value\n")?;
    }
    fs::write(bench.path(".git/info/exclude"), "node_modules/\n.env*\n")?;
    let run = |scope: &str| {
        let mut run = bench.assess(&format!("run --enforce {scope} -- true"));
        run.stderr(Stdio::null());
        Ok(run)
    };
    let [ours, without] = bench.race(21, [&|| run("--read-only"), &|| run("--writes **")])?;
    let work = format!("Run --enforce of true, keeping 3 secrets beside {modules} ignored files");
    report(&work, ours, Some(("the same, keeping none", without)), None);
    Ok(())
}
