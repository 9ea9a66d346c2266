//! What the Python and Node clients cost their callers.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use crate::fleet;
use crate::harness::{Bench, Size, time};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a script that writes the file `seconds`, and also gives the peak memory of it or its `assess` in MB. It compares an integer at the
/// small size, and otherwise the binding's pulls.
fn times<const N: usize>(bench: &Bench, interpreter: &str, script: &str) -> Result<([Duration; N], u64)> {
    let pulls: Vec<_> = (0..bench.scale(1, 10)).map(fleet::pull).collect();
    let (value, burst) =
        if bench.size == Size::Small { (json!(1250), 1000) } else { (json!(pulls), 100 / pulls.len()) };
    let work = json!({"binding": {"id": "ENG-1", "pulls": pulls}, "value": value, "burst": burst});
    std::fs::write(bench.path("work.json"), work.to_string())?;
    let mut command = bench.command(interpreter, "");
    command.arg(format!("{ROOT}/benches/peers/{script}"));
    command.env("PYTHONPATH", format!("{ROOT}/clients/python"));
    command.env("ASSESS_BIN", env!("CARGO_BIN_EXE_assess"));
    let peak = time(command)?.peak_bytes.div_ceil(1_000_000);
    let printed = std::fs::read_to_string(bench.path("seconds"))?;
    let seconds = printed.split_whitespace().map(str::parse);
    let times = seconds.map(|seconds| seconds.map(Duration::from_secs_f64)).collect::<Result<Vec<_>, _>>()?;
    Ok((times.try_into().ok().with_context(|| format!("{script} gave the wrong number of times"))?, peak))
}

pub fn bench(bench: &Bench) -> Result<()> {
    let pulls = bench.scale(1, 10);
    let is_small = bench.size == Size::Small;
    let value = if is_small { "an integer".to_owned() } else { format!("{pulls} pulls") };
    let [twice, of_node, of_answer] = if is_small { ["2x", "5µs", "200µs"] } else { [""; 3] };
    let ([observe, laboratory, answer], peak) = times(bench, &bench.python()?, "clients.py")?;
    let ratio = laboratory.div_duration_f64(observe);
    println!(
        "| Python's `observe` of {value} | {observe:.1?} | {peak} MB | laboratory | {laboratory:.1?} | {ratio:.1}x | {twice} |"
    );
    println!("| Python's `Assessor`, {pulls} pulls | {answer:.1?} | | | | | {of_answer} |");
    let ([observe, answer], peak) = times(bench, "node", "clients.mjs")?;
    println!("| Node's `observe` of {value} | {observe:.1?} | {peak} MB | | | | {of_node} |");
    println!("| Node's `Assessor`, {pulls} pulls | {answer:.1?} | | | | | {of_answer} |");
    Ok(())
}
