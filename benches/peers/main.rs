//! Times the built command beside its peers, and prints a Markdown table.
//!
//! `cargo bench --bench peers -- [NAME...] [small] [usual] [large]`; with no words, all of them.
#![expect(clippy::print_stdout, reason = "the table is the result")]

mod agent;
mod audit;
mod bare_tick;
mod clients;
mod commits;
mod fleet;
mod floor;
mod growth;
mod harness;
mod observe;
mod patterns;
mod queries;
mod record;
mod run;
mod tick;
mod why;

use std::process::Command;
use std::slice;

use anyhow::{Result, ensure};
use harness::{Bench, Size};

/// As in the command, for the bare tick.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Case = fn(&Bench) -> Result<()>;

const CASES: &[(&str, Case)] = &[
    ("tick", tick::bench),
    ("growth", growth::bench),
    ("floor", floor::bench),
    ("patterns", patterns::bench),
    ("record", record::bench),
    ("clients", clients::bench),
    ("queries", queries::bench),
    ("why", why::bench),
    ("audit", audit::bench),
    ("agent", agent::bench),
    ("commits", commits::bench),
    ("run", run::bench),
    ("observe", observe::bench),
];

const SIZES: &[(&str, Size)] = &[("small", Size::Small), ("usual", Size::Usual), ("large", Size::Large)];
/// Each case has a process of its own, since a child's peak memory is never below its parent's.
const ONE_CASE: &str = "one-case";

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [command, parser, input, database] = &words[..]
        && command == bare_tick::COMMAND
    {
        return bare_tick::run(parser, input, database);
    }
    if let [command, case, size] = &words[..]
        && command == ONE_CASE
    {
        let ((_, case), (_, size)) =
            (chosen(CASES, slice::from_ref(case))[0], chosen(SIZES, slice::from_ref(size))[0]);
        return case(&Bench::new(size)?);
    }
    println!(
        "| Work | assess | Peak memory | Peer | Its time | Ratio | Goal |\n|---|--:|--:|---|--:|--:|--:|"
    );
    for (case, _) in chosen(CASES, &words) {
        for (size, _) in chosen(SIZES, &words) {
            let status = Command::new(std::env::current_exe()?).args([ONE_CASE, case, size]).status()?;
            ensure!(status.success(), "{case} {size} failed");
        }
    }
    Ok(())
}

/// Those that are named, or all if none is.
fn chosen<T: Copy>(all: &[(&'static str, T)], words: &[String]) -> Vec<(&'static str, T)> {
    let named = |name: &str| words.iter().any(|word| word == name);
    let any = all.iter().any(|(name, _)| named(name));
    all.iter().filter(|(name, _)| !any || named(name)).copied().collect()
}
