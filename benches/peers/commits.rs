//! Judging commits, beside git merely listing their paths.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;

use crate::harness::{Bench, Size, report, time};

/// Half of the tasks have their spec at the base, and the others bring it along.
const COMMITS_PER_TASK: usize = 20;

pub fn bench(bench: &Bench) -> Result<()> {
    let (commits, files) = (bench.scale(20, 2000), bench.scale(500, 60_000).min(60_000));
    write_history(File::create(bench.path("history"))?, commits, files)?;
    time(bench.command("git", "init -q -b work"))?;
    let mut import = bench.command("git", "fast-import --quiet");
    import.stdin(File::open(bench.path("history"))?);
    time(import)?;
    time(bench.command("git", "repack -adfq"))?;

    let [ours, git] = bench.race(
        21,
        [&|| Ok(bench.assess("boundary commits main..work --json")), &|| {
            Ok(bench.command("git", "log --name-only --no-renames main..work"))
        }],
    )?;
    let goal = (bench.size != Size::Small).then_some(0.5);
    report(&format!("Judge {commits} commits"), ours, Some(("git log --name-only", git)), goal);
    Ok(())
}

/// A script for `git fast-import`.
fn write_history(script: File, commits: usize, files: usize) -> Result<()> {
    let file = |path: String, text: String| format!("M 644 inline {path}\ndata {}\n{text}\n", text.len());
    let source =
        |number: usize, text| file(format!("area{}/part{}/{number}.c", number % 25, number % 1500), text);
    let spec = |task: usize| {
        let text =
            format!("---\ntask_id: {task:06}\ntitle: Task\nallowed_paths: [area{}/**/*.c]\n---\n", task % 25);
        file(format!("docs/planning/specs/{task}.md"), text)
    };
    let head = |branch: &str, second: usize, message: String| {
        let who = format!("committer A <a@example.com> {} +0000", 1_700_000_000 + second);
        format!("commit refs/heads/{branch}\n{who}\ndata {}\n{message}\n", message.len())
    };
    let mut script = BufWriter::new(script);
    let mut add = |text: String| script.write_all(text.as_bytes());
    add(head("main", 0, "Start".to_owned()))?;
    (0..files).try_for_each(|number| add(source(number, number.to_string())))?;
    (0..=commits / COMMITS_PER_TASK).step_by(2).map(spec).try_for_each(&mut add)?;
    for commit in 0..commits {
        let task = commit / COMMITS_PER_TASK;
        add(head("work", commit + 1, format!("Change three files\n\n[task:{task:06}]")))?;
        if commit == 0 {
            add("from refs/heads/main\n".to_owned())?;
        }
        if commit % COMMITS_PER_TASK == 0 {
            add(spec(task))?;
        }
        let number = |step: usize| (commit * 7919 + step * 104_729) % (files / 25) * 25 + task % 25;
        (0..3).try_for_each(|step| add(source(number(step), format!("{commit} {step}"))))?;
    }
    Ok(script.flush()?)
}
