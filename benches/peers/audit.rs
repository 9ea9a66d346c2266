//! An audit, and a snapshot, beside `git status` on the same tree.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::harness::{Bench, Size, report, time};

pub const STATUS: &str = "status --porcelain=v2 -uall --ignored=matching";
/// As in Linux's tree.
const FILES_PER_FOLDER: usize = 15;

/// Makes the scratch folder a clean repository, and gives the number of its files. Git ignores `bin/`.
pub fn tree(bench: &Bench) -> Result<usize> {
    let files = bench.scale(500, 60_000);
    for number in 0..files {
        let path = bench.path(&file(number));
        if number % FILES_PER_FOLDER == 0 {
            path.parent().map(fs::create_dir_all).transpose()?;
        }
        // Few distinct contents, or making the objects would take most of the run.
        fs::write(path, format!("int unit_{};\n", number % 500).repeat(20))?;
    }
    fs::write(bench.path(".gitignore"), "bin/\n*.o\n")?;
    // Git rereads every file that is from the same second as its index.
    std::thread::sleep(Duration::from_millis(1100));
    for arguments in ["init -q", "add -A", "-c gc.auto=0 commit -q -m start", "repack -adq"] {
        time(git(bench, arguments))?;
    }
    Ok(files)
}

pub fn git(bench: &Bench, arguments: &str) -> Command {
    bench.command("git", &format!("-c user.name=bench -c user.email=bench@example.com {arguments}"))
}

fn file(number: usize) -> String {
    let folder = number / FILES_PER_FOLDER;
    format!("src/area_{}/part_{}/module_{folder}/unit_{number}.c", folder / 256, folder / 16 % 16)
}

pub fn bench(bench: &Bench) -> Result<()> {
    let files = tree(bench)?;
    let (runs, goal) = if bench.size == Size::Small { (101, 1.0) } else { (21, 2.0) };
    let status = || Ok(git(bench, STATUS));
    let snapshot =
        || Ok(bench.assess("boundary snapshot --writes src/** --build-output bin/ --out .git/before"));
    let [ours, theirs] = bench.race(runs, [&snapshot, &status])?;
    report(&format!("Snapshot of {files} files"), ours, Some(("git status", theirs)), None);

    let race = |work: &str, goal| {
        let [ours, theirs] =
            bench.race(runs, [&|| Ok(bench.assess("boundary audit .git/before")), &status])?;
        report(&format!("Audit of {files} files, {work}"), ours, Some(("git status", theirs)), goal);
        anyhow::Ok(())
    };
    for change in 0..20 {
        let path = bench.path(&file(change * (files / 20)));
        match change % 4 {
            0 => fs::remove_file(path)?,
            1 => fs::write(path.with_extension("h"), "new\n")?,
            2 => fs::write(path, "edited\n")?,
            _ => fs::write(&path, fs::read(&path)?.to_ascii_uppercase())?,
        }
    }
    race("20 changes", Some(goal))?;
    fs::create_dir(bench.path("bin"))?;
    fs::write(bench.path("bin/app"), "built\n")?;
    time(git(bench, "add -u"))?;
    race("20 changes, some staged, and a build output", None)
}
