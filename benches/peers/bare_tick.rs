//! Less than any tick must do, to show the floor. It parses the facts on every core, applies the rules, and has SQLite
//! store the least that the log must hold, in the cheapest way.
//!
//! It checks and copies no value, works out no traits, compares nothing and samples no agreements. It trusts the input
//! to come in the same order each time.
#![expect(dead_code, reason = "the fields are only parsed")]

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Mutex, mpsc};
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail};
use assess::{Facts, Policy, Time, assess};
use compact_str::CompactString;
use serde::Deserialize;

/// The benchmark runs itself with this first argument, and then a parser, the input and the database.
pub const COMMAND: &str = "bare-tick";
pub const PARSERS: [&str; 4] = ["serde_json", "jiter", "sonic-rs", "simd-json"];
const BLOCK_BYTES: u64 = 128 << 10;
/// The log keeps each binding's assessment and traits, in about twice this.
const ASSESSMENT_BYTES: usize = 128;

#[derive(Deserialize)]
struct Binding<'a> {
    id: &'a str,
    phase: &'a str,
    advanced_at: &'a str,
    pulls: Vec<Pull<'a>>,
    workers: Vec<Worker<'a>>,
    scope: Scope<'a>,
    legacy: Legacy<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pull<'a> {
    number: u64,
    state: &'a str,
    is_draft: bool,
    mergeable: &'a str,
    head_ref_oid: &'a str,
    author: Named<'a>,
    labels: Vec<Named<'a>>,
    reviews: Vec<Review<'a>>,
    status_check_rollup: Vec<Check<'a>>,
    files: Vec<Named<'a>>,
}

#[derive(Deserialize)]
struct Named<'a> {
    #[serde(alias = "login", alias = "oid", alias = "path")]
    name: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    author: Named<'a>,
    author_association: &'a str,
    state: &'a str,
    submitted_at: &'a str,
    commit: Named<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check<'a> {
    name: &'a str,
    workflow_name: &'a str,
    status: &'a str,
    conclusion: &'a str,
    started_at: &'a str,
}

#[derive(Deserialize)]
struct Worker<'a> {
    id: &'a str,
    status: &'a str,
}

#[derive(Deserialize)]
struct Scope<'a> {
    #[serde(borrow)]
    writes: Vec<&'a str>,
}

#[derive(Deserialize)]
struct Legacy<'a> {
    gate: bool,
    worker: &'a str,
    boundary: bool,
}

struct Row {
    binding: CompactString,
    /// One binding in ten has it, as one in ten of the fleet diverges.
    facts: Option<Box<[u8]>>,
}

type Rows = Vec<Row>;

/// The rules take only checked facts, so they are applied to the first few bindings, over and over.
struct Rules {
    policy: Policy,
    facts: Vec<Facts>,
    now: Time,
}

impl Rules {
    fn new(input: &str) -> Result<Self> {
        let lines = BufReader::new(File::open(input)?).lines().take(16);
        let facts = lines.map(|line| Ok(serde_json::from_str(&line?)?)).collect::<Result<_>>()?;
        Ok(Self { policy: Policy::default(), facts, now: SystemTime::now().into() })
    }

    fn apply(&self, place: usize) {
        std::hint::black_box(assess(&self.facts[place % self.facts.len()], &self.policy, self.now));
    }
}

pub fn run(parser: &str, input: &str, database: &str) -> Result<()> {
    let (rules, input) = (&Rules::new(input)?, Mutex::new(BufReader::new(File::open(input)?)));
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism()?.get() {
            let (sender, input) = (sender.clone(), &input);
            scope.spawn(move || {
                let mut block = Vec::new();
                while let Some(rows) = parse_block(parser, rules, input, &mut block).transpose() {
                    sender.send(rows).ok()?;
                }
                Some(())
            });
        }
        drop(sender);
        store(database, receiver)
    })
}

/// `None` at the end of the input.
fn parse_block(
    parser: &str,
    rules: &Rules,
    input: &Mutex<BufReader<File>>,
    block: &mut Vec<u8>,
) -> Result<Option<Rows>> {
    block.clear();
    let mut input = input.lock().map_err(|_| anyhow!("another thread has crashed"))?;
    input.by_ref().take(BLOCK_BYTES).read_to_end(block)?;
    input.read_until(b'\n', block)?;
    drop(input);

    let (mut rows, mut buffers) = (Rows::new(), simd_json::Buffers::default());
    let mut rest = &mut block[..];
    while let Some(end) = memchr::memchr(b'\n', rest) {
        let line;
        (line, rest) = rest.split_at_mut(end + 1);
        let facts = rows.len().is_multiple_of(10).then(|| (*line).into());
        let binding: Binding<'_> = match parser {
            "serde_json" => serde_json::from_str(simdutf8::basic::from_utf8(line)?)?,
            "jiter" => jiter::serde::from_slice(line)?,
            "sonic-rs" => sonic_rs::from_slice(line)?,
            "simd-json" => simd_json::serde::from_slice_with_buffers(line, &mut buffers)?,
            _ => bail!("{parser} is no parser"),
        };
        rules.apply(rows.len());
        rows.push(Row { binding: binding.id.into(), facts });
    }
    Ok(Some(rows).filter(|rows| !rows.is_empty()))
}

/// A binding must be found by its name, and a repeated divergence is counted.
fn store(database: &str, blocks: mpsc::Receiver<Result<Rows>>) -> Result<()> {
    let is_new = !std::fs::exists(database)?;
    let mut connection = rusqlite::Connection::open(database)?;
    connection.execute_batch(if is_new {
        "PRAGMA page_size = 16384; PRAGMA synchronous = NORMAL"
    } else {
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
    })?;
    let transaction = connection.transaction()?;
    transaction.execute_batch(
        "CREATE TABLE IF NOT EXISTS bindings (id INTEGER PRIMARY KEY, binding TEXT, seen INTEGER);
         CREATE TABLE IF NOT EXISTS assessments (id INTEGER PRIMARY KEY, packed BLOB);
         CREATE TABLE IF NOT EXISTS divergences (id INTEGER PRIMARY KEY, count INTEGER, seen INTEGER);
         CREATE TABLE IF NOT EXISTS facts (id INTEGER PRIMARY KEY, json BLOB)",
    )?;
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as i64;
    let mut binding = transaction.prepare(if is_new {
        "INSERT INTO bindings VALUES (?1, ?2, ?3)"
    } else {
        "UPDATE bindings SET seen = ?3 WHERE id = ?1 AND binding = ?2 AND seen < ?3"
    })?;
    let mut divergence = transaction.prepare(
        "INSERT INTO divergences VALUES (?1, 1, ?2) ON CONFLICT DO UPDATE SET count = count + 1, seen = ?2",
    )?;
    let mut assessment = transaction.prepare("INSERT INTO assessments VALUES (?, ?)")?;
    let mut facts = transaction.prepare("INSERT INTO facts VALUES (?, ?)")?;
    let mut id = 0;
    for rows in blocks {
        for row in rows? {
            id += 1;
            binding.execute((id, row.binding.as_str(), now))?;
            if is_new {
                assessment.execute((id, [0u8; ASSESSMENT_BYTES]))?;
            }
            if let Some(json) = row.facts {
                divergence.execute((id, now))?;
                is_new.then(|| facts.execute((id, json))).transpose()?;
            }
        }
    }
    drop((binding, divergence, assessment, facts));
    transaction.execute_batch("CREATE UNIQUE INDEX IF NOT EXISTS by_name ON bindings (binding)")?;
    Ok(transaction.commit()?)
}
