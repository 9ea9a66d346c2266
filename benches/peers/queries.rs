//! Reading a log in which every binding has a divergence, spread over 90 days.

use anyhow::Result;

use crate::fleet::{self, START, binding};
use crate::harness::{Bench, Size, report, time};

const SPAN: usize = 90 * 86_400;

pub fn bench(bench: &Bench) -> Result<()> {
    let (size, runs) = (bench.scale(100, 100_000), bench.runs(21, 5));
    std::fs::write(bench.path("assess.toml"), "retention = { max_age = '100d', max_rows = 1000000 }")?;
    let observed = |index| {
        let mut binding = binding(index, true);
        binding["observed_at"] = (START + SPAN * index / size).into();
        binding
    };
    let now = format!("--now {}", START + SPAN);
    for (log, bindings) in [("tiny.db", 1), ("assess.db", size)] {
        fleet::write(&bench.path("fleet.jsonl"), (0..bindings).map(observed))?;
        time(bench.assess(&format!("reconcile fleet.jsonl --db {log} {now}")))?;
    }
    let run = |arguments: String| move || Ok(bench.assess(&arguments));

    let one = format!("divergences --binding {} --json", fleet::id(0));
    let [ours, tiny] = bench.race(21, [&run(one.clone()), &run(format!("{one} --db tiny.db"))])?;
    report(&format!("`divergences --binding` in {size}"), ours, Some(("the same in a log of 1", tiny)), None);
    for command in ["divergences", "divergences --json", "bindings", "bindings --json", "replay"] {
        let is_first_page = matches!(command, "divergences" | "bindings");
        let [ours] = bench.race(if is_first_page { 21 } else { runs }, [&run(command.to_owned())])?;
        report(&format!("`{command}` of {size}"), ours, None, None);
    }
    fleet::write(&bench.path("one.jsonl"), std::iter::once(binding(0, true)))?;
    let small_ticks = std::cell::Cell::new(START + SPAN);
    let small_tick = || {
        Ok(bench.assess(&format!("reconcile one.jsonl --now {}", small_ticks.replace(small_ticks.get() + 1))))
    };
    let [ours] = bench.race(21, [&small_tick])?;
    report(&format!("tick of 1 into a log of {size}"), ours, None, None);

    fleet::write(&bench.path("fleet.jsonl"), (0..size).map(|index| binding(index, false)))?;
    let [ours, tick] = bench.race(
        runs,
        [&run(format!("readiness {now}")), &run("reconcile fleet.jsonl --db tick.db".to_owned())],
    )?;
    let goal = (bench.size == Size::Usual).then_some(1.0);
    report(&format!("`readiness` of {size}"), ours, Some(("a tick of that fleet", tick)), goal);
    other_commands(bench, size)?;
    small_writes(bench)?;
    many_logs(bench)
}

/// Each runs once, as the later ones change the log.
fn other_commands(bench: &Bench, size: usize) -> Result<()> {
    let (binding, now) = (fleet::id(1), format!("--now {}", START + SPAN + 60));
    for (command, options) in [
        ("show", binding.clone()),
        ("metrics", now.clone()),
        ("waiver add", format!("--surface gate --new unmet:checks_failed --reason known {now}")),
        ("resolve", format!("--surface gate --all {now}")),
        ("purge", format!("--binding {binding}")),
    ] {
        let ours = time(bench.assess(&format!("{command} {options}")))?;
        report(&format!("`{command}` in {size}"), ours, None, None);
    }
    Ok(())
}

fn pair(binding: usize) -> serde_json::Value {
    serde_json::json!({"binding": binding, "surface": "price", "old": 1, "new": 1})
}

/// What a shell host does for each call. A line may cost twice as much in a log that is past `max_rows`.
fn small_writes(bench: &Bench) -> Result<()> {
    let size = bench.scale(200, 200_000);
    std::fs::write(bench.path("assess.toml"), format!("retention.max_rows = {}", size / 2))?;
    for (log, lines) in [("empty.db", 1), ("full.db", size)] {
        fleet::write(&bench.path("pairs.jsonl"), (0..lines).map(pair))?;
        time(bench.assess(&format!("record pairs.jsonl --quiet --db {log}")))?;
    }
    let next = &std::cell::Cell::new(size);
    let one_line = |log: &'static str| {
        move || {
            fleet::write(&bench.path("pairs.jsonl"), std::iter::once(pair(next.replace(next.get() + 1))))?;
            Ok(bench.assess(&format!("record pairs.jsonl --quiet --db {log}")))
        }
    };
    let [full, empty] = bench.race(21, [&one_line("full.db"), &one_line("empty.db")])?;
    let work = format!("`record` of 1 into a full log of {}", size / 2);
    report(&work, full, Some(("the same in a log of 1", empty)), Some(0.5));
    Ok(())
}

/// What the daily report in CI reads. The goal is two seconds for a thousand.
fn many_logs(bench: &Bench) -> Result<()> {
    let logs = bench.scale(10, 1000);
    for log in 0..logs {
        fleet::write(&bench.path("pairs.jsonl"), std::iter::once(pair(log)))?;
        time(bench.assess(&format!("record pairs.jsonl --quiet --db logs/{log}.db")))?;
    }
    let [ours] = bench.race(bench.runs(21, 5), [&|| Ok(bench.assess("readiness --db logs"))])?;
    report(&format!("`readiness` of {logs} small logs"), ours, None, None);
    Ok(())
}
