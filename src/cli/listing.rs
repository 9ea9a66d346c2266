//! What `divergences` and `bindings` share: conditions on traits, and printing a long list.

use std::ops::ControlFlow;

use anyhow::Result;
use serde::Serialize;

use super::render::out::Out;
use super::render::screen::Screen;
use crate::model::traits::{Conditions, TraitPattern};
use crate::readiness::trait_values;

/// Rows in a table, unless `--limit` says otherwise.
pub(super) const SCREENFUL: usize = 20;
/// At most this many rows after a table's last are counted, so that it is quick in any log.
const COUNTED: usize = 500;

#[derive(clap::Args)]
pub(super) struct ConditionArgs {
    /// Only where this trait holds, such as check.failed=e2e* or brief; repeat it for more
    #[arg(long, value_name = "TRAIT", value_parser = pattern)]
    when: Vec<TraitPattern>,
    /// Only where this trait is known not to hold; repeat it for more
    #[arg(long, value_name = "TRAIT", value_parser = pattern)]
    unless: Vec<TraitPattern>,
}

fn pattern(text: &str) -> Result<TraitPattern, String> {
    text.parse().and_then(|pattern| trait_values::check(&pattern).map(|()| pattern))
}

impl ConditionArgs {
    pub fn of_divergences(&self) -> Result<Conditions> {
        self.without(&["hold"], "bindings")
    }

    pub fn of_bindings(&self) -> Result<Conditions> {
        self.without(&["brief", "version", "differs", "change"], "divergences")
    }

    fn without(&self, names: &[&str], owners: &str) -> Result<Conditions> {
        let conditions = Conditions { when: self.when.clone(), unless: self.unless.clone() };
        if let Some(pattern) = conditions.patterns().find(|pattern| names.contains(&pattern.name())) {
            anyhow::bail!("only {owners} have the trait `{}`; use it with `assess {owners}`", pattern.name());
        }
        Ok(conditions)
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct ListArgs {
    /// At most this many rows [default: 20 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print a JSON array
    #[arg(long)]
    pub json: bool,
}

/// Prints JSON as the items come, or gathers a table's rows.
pub(super) struct Listing<'a, T> {
    out: &'a mut Out,
    json: bool,
    limit: usize,
    count: usize,
    rows: Vec<T>,
}

impl<'a, T: Serialize> Listing<'a, T> {
    pub fn new(args: ListArgs, out: &'a mut Out) -> Self {
        let limit = args.limit.unwrap_or(if args.json { usize::MAX } else { SCREENFUL });
        Self { out, json: args.json, limit, count: 0, rows: Vec::new() }
    }

    /// `item` is called only for one that is shown. Breaks once no more are wanted.
    pub fn add(&mut self, item: impl FnOnce() -> Result<T>) -> Result<ControlFlow<()>> {
        if self.count < self.limit && self.json {
            self.out.json_after(if self.count == 0 { "[" } else { "," }, &item()?)?;
        } else if self.count < self.limit {
            self.rows.push(item()?);
        }
        self.count += 1;
        let enough = if self.json { self.limit } else { self.limit.saturating_add(COUNTED) };
        Ok(if self.count >= enough || self.out.is_closed() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    /// `others` are further options that show the rest, each after a comma.
    pub fn finish(self, noun: &str, table: fn(Screen, &[T]) -> String, others: &str) -> Result<()> {
        let (shown, all) = (self.rows.len(), self.count);
        if self.json {
            return self.out.line(if all.min(self.limit) == 0 { "[]" } else { "]" });
        }
        if all == 0 {
            return self.out.line(format_args!("no {noun} match"));
        }
        self.out.line(table(Screen::detect(), &self.rows))?;
        match all - shown {
            0 => Ok(()),
            COUNTED => self.out.line(format_args!(
                "showing {shown} of at least {all}; see more with --limit N{others} or --json"
            )),
            _ => self.out.line(format_args!(
                "showing {shown} of {all}; see the rest with --limit {all}{others} or --json"
            )),
        }
    }
}
