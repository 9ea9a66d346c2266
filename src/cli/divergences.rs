use std::time::Duration;

use anyhow::Result;

use super::Exit;
use super::args::Now;
use crate::cli::render::divergences;
use crate::cli::render::out::Out;
use crate::cli::render::screen::Screen;
use crate::de::read::duration;
use crate::model::glob::Wildcard;
use crate::ops::context::Context;
use crate::ops::query;
use crate::readiness::triage::Status;
use crate::store::query::Filter;

/// Rows in a table, unless `--limit` says otherwise.
pub(super) const SCREENFUL: usize = 20;

/// List the disagreements in the log, the latest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  assess divergences --group
  assess divergences --binding 'ENG-*' --status open --since 1d --json")]
pub(super) struct Args {
    /// Only these bindings; * and ? are wildcards
    #[arg(long, value_name = "GLOB")]
    binding: Option<Wildcard>,
    /// Only these surfaces
    #[arg(long, value_name = "GLOB", value_parser = Wildcard::lower_case)]
    surface: Option<Wildcard>,
    /// Only what was last seen within this long, such as 12h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<Duration>,
    /// Only these of: open (which includes regressed), regressed, waived, resolved
    #[arg(long, value_delimiter = ',')]
    status: Vec<Status>,
    /// A row per surface, old and new answer, with its number of bindings
    #[arg(long)]
    group: bool,
    /// At most this many rows [default: 20 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    now: Now,
    /// Print a JSON array, with each row's inputs
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let now = self.now.time();
        let filter = Filter {
            binding: self.binding.clone(),
            surface: self.surface.clone(),
            inputs: self.json && !self.group,
        };
        let mut rows = query::divergences(&mut context.open_logs()?, &filter, now)?;
        rows.retain(|row| self.since.is_none_or(|since| now.since(row.divergence.seen.last_seen) <= since));
        let wanted = |status: Status| {
            self.status.contains(&status) || (status.is_open() && self.status.contains(&Status::Open))
        };
        rows.retain(|row| self.status.is_empty() || wanted(row.status));
        if self.group {
            self.print(&query::group(&rows), divergences::groups, out)?;
        } else {
            self.print(&rows, divergences::rows, out)?;
        }
        Ok(Exit::Yes)
    }

    fn print<T: serde::Serialize>(
        &self,
        all: &[T],
        table: fn(Screen, &[T]) -> String,
        out: &mut Out,
    ) -> Result<()> {
        let shown =
            &all[..self.limit.unwrap_or(if self.json { all.len() } else { SCREENFUL }).min(all.len())];
        if self.json {
            return out.json(&shown);
        }
        if all.is_empty() {
            return out.line("no divergences match");
        }
        out.line(table(Screen::detect(), shown))?;
        if shown.len() < all.len() {
            let (shown, all, group) = (shown.len(), all.len(), if self.group { "" } else { ", --group" });
            out.line(format_args!(
                "showing {shown} of {all}; see the rest with --limit {all}{group} or --json"
            ))?;
        }
        Ok(())
    }
}
