//! Finding the causes in a log, and writing the policy that fits.

use anyhow::Result;
use serde_json::{Value, json};

use crate::fleet::{self, scramble};
use crate::harness::{Bench, Size, report, time};

/// The old gate disregards `lint`, refuses one label and one team, and errs at random on one binding in a hundred.
fn binding(index: usize) -> Value {
    let luck = |salt: usize, among: usize| scramble(8 * index + salt) % among;
    let mut binding = fleet::binding(index, false);
    let (label, team) = (luck(1, 12), luck(2, 20));
    let pull = &mut binding["pulls"][0];
    pull["labels"] = json!([{"name": format!("label-{label}")}]);
    pull["statusCheckRollup"][0]["conclusion"] = if luck(3, 10) == 0 { "FAILURE" } else { "SUCCESS" }.into();
    let is_met = pull["statusCheckRollup"][1]["conclusion"] == "SUCCESS" && label != 0 && team != 0;
    binding["tags"] = json!({"team": format!("team-{team}"), "shard": luck(4, 100)});
    binding["legacy"]["gate"] = (is_met != (luck(5, 100) == 0)).into();
    binding
}

pub fn bench(bench: &Bench) -> Result<()> {
    let size = if bench.size == Size::Small { 10_000 } else { bench.scale(0, 100_000) };
    std::fs::write(bench.path("assess.toml"), "retention.max_rows = 1000000")?;
    fleet::write(&bench.path("fleet.jsonl"), (0..size).map(binding))?;
    time(bench.assess("reconcile fleet.jsonl"))?;
    let runs = bench.runs(11, 5);
    for command in ["why", "why --write new.toml"] {
        let run = || {
            bench.remove_log("new.toml", true);
            Ok(bench.assess(command))
        };
        let [ours] = bench.race(runs, [&run])?;
        report(&format!("`{command}` of {size}"), ours, None, None);
    }
    let tick = || {
        bench.remove_log("tick.db", true);
        Ok(bench.assess("reconcile fleet.jsonl --db tick.db"))
    };
    let [ours, tick] = bench.race(runs, [&|| Ok(bench.assess("readiness")), &tick])?;
    let goal = (bench.size == Size::Usual).then_some(1.0);
    report(&format!("`readiness` of {size}, with causes"), ours, Some(("a tick of that fleet", tick)), goal);
    Ok(())
}
