//! A made-up fleet: bindings of about a kilobyte, one in ten of them diverging.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

/// 2026-06-01, in Unix seconds.
pub const START: usize = 1_780_272_000;

/// Ids and choices come from this, so that neither arrives in a convenient order.
pub fn scramble(index: usize) -> usize {
    xxhash_rust::xxh3::xxh3_64(&index.to_le_bytes()) as usize
}

pub fn id(index: usize) -> String {
    format!("ENG-{}", (index * 7_368_787) % 10_000_019)
}

fn passes(index: usize) -> bool {
    !scramble(index).is_multiple_of(3)
}

pub fn pull(index: usize) -> Value {
    let (luck, head) = (scramble(index), format!("{:040x}", scramble(index + 1)));
    let check = |name, passed| {
        json!({"__typename": "CheckRun", "name": name, "workflowName": "CI", "status": "COMPLETED",
               "conclusion": if passed { "SUCCESS" } else { "FAILURE" }, "startedAt": "2026-05-31T08:00:00Z"})
    };
    json!({
        "number": index + 1, "state": "OPEN", "isDraft": false, "mergeable": "MERGEABLE", "headRefOid": head,
        "mergeStateStatus": if passes(index) != luck.is_multiple_of(10) { "CLEAN" } else { "BLOCKED" },
        "author": {"login": "app/agent"}, "labels": [{"name": "agent"}],
        "reviews": [{"author": {"login": "reviewer-1"}, "authorAssociation": "MEMBER", "state": "APPROVED",
                     "submittedAt": "2026-05-31T09:00:00Z", "commit": {"oid": head}}],
        "statusCheckRollup": [check("lint", true), check("test", passes(index))],
        "files": [{"path": format!("services/s{}/src/lib.rs", luck % 500)}, {"path": "docs/notes.md"}],
    })
}

/// With `all_diverge`, every binding disagrees on its gate.
pub fn binding(index: usize, all_diverge: bool) -> Value {
    let luck = scramble(index);
    let (running, diverges) = (luck.is_multiple_of(7), all_diverge || luck.is_multiple_of(10));
    json!({
        "id": id(index), "title": "Rebuild the index without a lock", "phase": "review",
        "advanced_at": "2026-05-31T07:00:00Z", "pulls": [pull(index)],
        "workers": [{"id": "w1", "status": if running { "running" } else { "finished" }}],
        "scope": {"writes": [format!("services/s{}/**", luck % 500), "**/*.md"]},
        "legacy": {"gate": passes(index) != diverges, "worker": if running { "running" } else { "finished" }, "boundary": true},
    })
}

/// As JSON Lines, or as one array if the name ends in `.json`.
pub fn write(path: &Path, records: impl Iterator<Item = Value>) -> Result<()> {
    let is_array = path.extension().is_some_and(|ending| ending == "json");
    let (open, between, close) = if is_array { ("[", ",", "]") } else { ("", "\n", "\n") };
    let mut file = BufWriter::new(File::create(path)?);
    for (index, record) in records.enumerate() {
        write!(file, "{}{record}", if index == 0 { open } else { between })?;
    }
    file.write_all(close.as_bytes())?;
    // Left to the kernel, writing this out would slow whichever contender syncs first.
    Ok(file.into_inner()?.sync_all()?)
}
