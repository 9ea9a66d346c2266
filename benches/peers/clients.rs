//! What the Python and Node clients cost their callers.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::fleet;
use crate::harness::{Bench, Size};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a script that prints seconds.
fn times<const N: usize>(bench: &Bench, interpreter: &str, script: &str) -> Result<[Duration; N]> {
    let mut command = bench.command(interpreter, "");
    command.arg(format!("{ROOT}/benches/peers/{script}"));
    command.arg(serde_json::json!({"id": "ENG-1", "pulls": [fleet::pull(1)]}).to_string());
    command.env("PYTHONPATH", format!("{ROOT}/clients/python"));
    let output = command.env("ASSESS_BIN", env!("CARGO_BIN_EXE_assess")).output()?;
    ensure!(output.status.success(), "{script} failed: {}", String::from_utf8_lossy(&output.stderr));
    let seconds = str::from_utf8(&output.stdout)?.split_whitespace().map(str::parse);
    let times = seconds.map(|seconds| seconds.map(Duration::from_secs_f64)).collect::<Result<Vec<_>, _>>()?;
    times.try_into().ok().with_context(|| format!("{script} printed the wrong number of times"))
}

pub fn bench(bench: &Bench) -> Result<()> {
    if bench.size != Size::Usual {
        return Ok(());
    }
    let [observe, laboratory, answer] = times(bench, &bench.python()?, "clients.py")?;
    let ratio = laboratory.div_duration_f64(observe);
    println!("| Python's `observe` | {observe:.1?} | | laboratory | {laboratory:.1?} | {ratio:.1}x | 2x |");
    println!("| An answer of Python's `Assessor` | {answer:.1?} | | | | | 200µs |");
    let [observe, answer] = times(bench, "node", "clients.mjs")?;
    println!("| Node's `observe` | {observe:.1?} | | | | | 5µs |");
    println!("| An answer of Node's `Assessor` | {answer:.1?} | | | | | 200µs |");
    Ok(())
}
