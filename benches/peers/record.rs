//! `record` beside GitHub's Scientist, on 10,000 bindings and four surfaces with 10% mismatches.

use anyhow::Result;
use serde_json::{Value, json};

use crate::fleet::{self, scramble};
use crate::harness::{Bench, Size, report};

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/record.rb");

fn line(index: usize) -> Value {
    let (order, differs) = (scramble(index) % 10_000, scramble(!index).is_multiple_of(10));
    let value = |shift: usize| match index % 4 {
        0 => json!(1000 + order % 200 + shift),
        1 => json!(["standard", "express", "pickup"][(order + shift) % 3]),
        2 => json!((order + shift).is_multiple_of(2)),
        _ => json!({"rate": 19 + shift, "region": order % 16}),
    };
    let surface = ["price", "shipping", "eligible", "tax"][index % 4];
    json!({"binding": format!("order-{order}"), "surface": surface, "old": value(0), "new": value(differs.into())})
}

pub fn bench(bench: &Bench) -> Result<()> {
    let size = bench.scale(10, 1_000_000);
    fleet::write(&bench.path("pairs.jsonl"), (0..size).map(line))?;
    let ours = || {
        bench.remove_log("assess.db", true);
        Ok(bench.assess("record pairs.jsonl --quiet"))
    };
    let scientist = || {
        bench.remove_log("peer.db", true);
        let mut command = bench.command("ruby", "");
        command.args([PEER, "pairs.jsonl", "peer.db"]);
        Ok(command)
    };
    let [ours, scientist] = bench.race(bench.runs(21, 5), [&ours, &scientist])?;
    let goal = (bench.size == Size::Usual).then_some(20.0);
    report(&format!("`record` of {size} lines"), ours, Some(("Scientist", scientist)), goal);
    Ok(())
}
