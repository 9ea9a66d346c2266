//! What `Shadow::observe` costs its caller, with a working log and with a locked one.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use assess::Shadow;

use crate::harness::Bench;

pub fn bench(bench: &Bench) -> Result<()> {
    let calls = bench.scale(1000, 100_000);
    let bindings: Vec<_> = (0..10_000).map(|order| format!("order-{order}")).collect();
    for (state, locked) in [("working", false), ("locked", true)] {
        let lock = rusqlite::Connection::open(bench.path("assess.db"))?;
        if locked {
            lock.execute_batch("BEGIN IMMEDIATE")?;
        }
        let shadow = Shadow::new(bench.path("assess.db"));
        let mut costs = Vec::with_capacity(calls);
        for (call, binding) in bindings.iter().cycle().take(calls).enumerate() {
            let started = Instant::now();
            black_box(
                shadow.observe(binding, "price", 1250, move || 1250 + usize::from(call.is_multiple_of(10))),
            );
            costs.push(started.elapsed());
            // The host's own work. Without it the queue fills, and dropping a job is cheaper than queueing one.
            while started.elapsed() < Duration::from_micros(10) {}
        }
        drop(lock);
        costs.sort_unstable();
        let (median, tail, lost) = (costs[calls / 2], costs[calls * 99 / 100], shadow.lost());
        println!(
            "| {calls} calls of `Shadow::observe`, log {state} ({tail:.1?} at the 99th percentile, {lost} lost) | {median:.0?} | | | | | 1µs |"
        );
    }
    Ok(())
}
