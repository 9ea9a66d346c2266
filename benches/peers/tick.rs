//! `reconcile` beside a Python script and a DuckDB query, which both do far less.

use std::process::Command;

use anyhow::Result;

use crate::fleet::{self, binding};
use crate::harness::{Bench, Size, report};

const PYTHON: (&str, &str) = ("Python", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/tick.py"));
pub const DUCKDB: (&str, &str) =
    ("DuckDB", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/tick_duckdb.py"));

/// All ten stock predicates, and room for every row.
pub const STOCK_POLICY: &str = "retention.max_rows = 10000000\nlegacy.stock = ['*']";

/// A peer in Python.
pub fn script(bench: &Bench, path: &str, input: &str, fresh: bool) -> Result<Command> {
    bench.remove_log("peer.db", fresh);
    let mut command = bench.command(&bench.python()?, "");
    command.args([path, input, "peer.db"]);
    Ok(command)
}

pub fn bench(bench: &Bench) -> Result<()> {
    let (size, runs) = (bench.scale(1, 100_000), bench.runs(21, 9));
    let goal = (bench.size == Size::Usual).then_some(2.0);
    // So that ten times the fleet is ten times the work for both, and neither prunes.
    std::fs::write(bench.path("assess.toml"), "retention.max_rows = 10000000")?;
    let race = |work: &str,
                (name, path): (&str, &str),
                input: &str,
                options: &str,
                fresh: bool,
                goal|
     -> Result<()> {
        let ours = || {
            bench.remove_log("assess.db", fresh);
            Ok(bench.assess(&format!("reconcile {input} --quiet {options}")))
        };
        let peer = || script(bench, path, input, fresh);
        let [ours, peer] = bench.race(runs, [&ours, &peer])?;
        report(&format!("tick of {size}, {work}"), ours, Some((name, peer)), goal);
        Ok(())
    };

    fleet::write(&bench.path("fleet.jsonl"), (0..size).map(|index| binding(index, false)))?;
    race("JSON Lines, new log", PYTHON, "fleet.jsonl", "", true, goal)?;
    race("JSON Lines, again", PYTHON, "fleet.jsonl", "", false, goal)?;
    race("JSON Lines, new log", DUCKDB, "fleet.jsonl", "", true, goal)?;
    race("JSON Lines, again", DUCKDB, "fleet.jsonl", "", false, goal)?;
    let [eval] = bench.race(runs, [&|| Ok(bench.assess("eval fleet.jsonl"))])?;
    report(&format!("`eval` of {size}, which stores nothing"), eval, None, None);
    std::fs::write(bench.path("stock.toml"), STOCK_POLICY)?;
    race(
        "all ten stock predicates too",
        PYTHON,
        "fleet.jsonl",
        "--config stock.toml",
        true,
        goal.and(Some(1.0)),
    )?;
    race("the same, again", PYTHON, "fleet.jsonl", "--config stock.toml", false, None)?;
    std::fs::write(bench.path("stock.toml"), format!("retention.max_rows = {size}\nlegacy.stock = ['*']"))?;
    race(
        "the same in a new log, pruning three rows in five",
        PYTHON,
        "fleet.jsonl",
        "--config stock.toml",
        true,
        None,
    )?;
    race("the same pruning, again", PYTHON, "fleet.jsonl", "--config stock.toml", false, None)?;
    std::fs::remove_file(bench.path("fleet.jsonl"))?;

    fleet::write(&bench.path("fleet.json"), (0..size).map(|index| binding(index, false)))?;
    race("one array", PYTHON, "fleet.json", "", true, goal)?;
    fleet::write(&bench.path("fleet.json"), (0..size).map(fleet::pull))?;
    race("`gh` output", PYTHON, "fleet.json", "--from gh", true, goal)
}
