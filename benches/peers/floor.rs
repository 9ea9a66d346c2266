//! How fast a tick could be at best, beside DuckDB.

use anyhow::Result;

use crate::bare_tick::{COMMAND, PARSERS};
use crate::fleet::{self, binding};
use crate::harness::{Bench, Size, report};
use crate::tick::{DUCKDB, script};

pub fn bench(bench: &Bench) -> Result<()> {
    if bench.size == Size::Small {
        return Ok(());
    }
    let size = bench.scale(1, 100_000);
    fleet::write(&bench.path("fleet.jsonl"), (0..size).map(|index| binding(index, false)))?;
    for (log, fresh) in [("new log", true), ("again", false)] {
        let bare = PARSERS.map(|parser| {
            move || {
                bench.remove_log("bare.db", fresh);
                let program = std::env::current_exe()?;
                Ok(bench
                    .command(&program.to_string_lossy(), &format!("{COMMAND} {parser} fleet.jsonl bare.db")))
            }
        });
        let peer = || script(bench, DUCKDB.1, "fleet.jsonl", fresh);
        let [peer, bare @ ..] =
            bench.race(bench.runs(0, 9), [&peer, &bare[0], &bare[1], &bare[2], &bare[3]])?;
        for (parser, bare) in PARSERS.iter().zip(bare) {
            report(&format!("bare tick of {size} with {parser}, {log}"), bare, Some((DUCKDB.0, peer)), None);
        }
    }
    Ok(())
}
