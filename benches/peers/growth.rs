//! A fleet that diverges a lot, beside one of a tenth of its size. The ratio should be at most twelve.

use anyhow::Result;

use crate::fleet::{self, binding};
use crate::harness::{Bench, Size, report};
use crate::tick::STOCK_POLICY;

pub fn bench(bench: &Bench) -> Result<()> {
    if bench.size == Size::Small {
        return Ok(());
    }
    let size = bench.scale(0, 100_000);
    std::fs::write(bench.path("assess.toml"), STOCK_POLICY)?;
    for (name, size) in [("tenth", size / 10), ("whole", size)] {
        fleet::write(&bench.path(&format!("{name}.jsonl")), (0..size).map(|index| binding(index, false)))?;
    }
    for (which, fresh) in [("first", true), ("repeated", false)] {
        let tick = |name: &str| {
            bench.remove_log(&format!("{name}.db"), fresh);
            Ok(bench.assess(&format!("reconcile {name}.jsonl --quiet --db {name}.db")))
        };
        let [tenth, whole] = bench.race(7, [&|| tick("tenth"), &|| tick("whole")])?;
        let work = format!("{which} tick of {}, with all ten stock predicates", size / 10);
        report(&work, tenth, Some(("ten times as many", whole)), None);
    }
    Ok(())
}
