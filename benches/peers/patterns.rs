//! Long decide lists, rule lists, CODEOWNERS files and scopes, beside short ones.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;
use serde_json::json;

use crate::harness::{Bench, Size, report};

/// The folders that the pulls touch. A long list names them all, and a short one five.
const SERVICES: usize = 500;

type Line = fn(usize) -> String;

pub fn bench(bench: &Bench) -> Result<()> {
    let (pulls, runs) = (bench.scale(100, 5000), bench.runs(21, 11));
    let goal = |goal| (bench.size == Size::Usual).then_some(goal);
    let write = |name: &str, count: usize, line: &dyn Fn(usize) -> String| {
        let mut file = BufWriter::new(File::create(bench.path(name))?);
        (0..count).try_for_each(|place| writeln!(file, "{}", line(place)))?;
        file.flush()
    };
    let race = |work: &str, long: &str, short: &str, peer: &str, goal| -> Result<()> {
        let [long, short] = bench.race(runs, [&|| Ok(bench.assess(long)), &|| Ok(bench.assess(short))])?;
        report(work, long, Some((peer, short)), goal);
        Ok(())
    };
    let policies = |work: &str| {
        let [long, short] = ["long", "short"].map(|name| format!("eval pulls.jsonl --config {name}.toml"));
        race(&format!("`eval` of {pulls} pulls, {work}"), &long, &short, "five", goal(0.33))
    };

    write("pulls.jsonl", pulls, &pull)?;
    for (work, line) in [("500 decide entries", entry as Line), ("500 rules", rule)] {
        write("long.toml", 500, &line)?;
        write("short.toml", 5, &line)?;
        policies(work)?;
    }
    for (name, lines) in [("long", 5000), ("short", 5)] {
        write(name, lines, &owners)?;
        std::fs::write(bench.path(&format!("{name}.toml")), format!("gate.codeowners = '{name}'"))?;
    }
    policies("5,000 lines of CODEOWNERS")?;

    for patterns in [250, 260] {
        let writes: Vec<_> = (0..patterns).map(|place| format!("**/mod{place}/*.rs")).collect();
        let binding =
            |id| json!({"id": id, "scope": {"writes": writes}, "changes": ["a/mod1/x.rs"]}).to_string();
        write(&format!("{patterns}.jsonl"), pulls / 10, &binding)?;
    }
    race(
        &format!("`eval` of {} scopes of 260 patterns", pulls / 10),
        "eval 260.jsonl",
        "eval 250.jsonl",
        "of 250",
        goal(0.8),
    )
}

fn pull(number: usize) -> String {
    let service = |place: usize| (number + place / 5) % SERVICES;
    let files: Vec<_> = (0..10)
        .map(|place| json!({"path": format!("services/svc{}/src/part{place}/file.py", service(place))}))
        .collect();
    let pull = json!({
        "number": number, "isDraft": false, "mergeable": "MERGEABLE", "headRefOid": "head", "baseRefName": "main",
        "author": {"login": "author"}, "labels": [{"name": format!("team{}", service(0))}], "files": files,
        "reviews": [{"author": {"login": "reviewer"}, "authorAssociation": "MEMBER", "state": "APPROVED",
                     "commit": {"oid": "head"}}],
        "statusCheckRollup": [{"name": "test", "conclusion": "SUCCESS"}],
    });
    json!({"id": number, "pulls": [pull]}).to_string()
}

fn entry(place: usize) -> String {
    format!(
        "[[gate.decide]]\npaths = ['**/secret{place}/*.sql', 'services/svc{place}/**/*.py']\ndecide = 'user'"
    )
}

fn rule(place: usize) -> String {
    let applies = match place % 2 {
        0 => format!("paths = ['services/svc{place}']\nwhen = ['base=main']"),
        _ => format!("when = ['label=team{place}']"),
    };
    format!("[[gate.rules]]\nname = 'rule {place}'\n{applies}\nfrom = ['owner{place}']")
}

fn owners(place: usize) -> String {
    let pattern = match place % 4 {
        0 => format!("/services/svc{place}/"),
        1 => format!("svc{place}/"),
        2 => format!("/services/svc{place}/**/*.py"),
        _ => format!("*.kind{place}"),
    };
    format!("{pattern} @owner{place}")
}
