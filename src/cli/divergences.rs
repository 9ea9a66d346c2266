use std::time::Duration;

use anyhow::Result;

use super::Exit;
use super::args::Now;
use super::listing::{ConditionArgs, ListArgs, Listing};
use crate::cli::render::divergences;
use crate::cli::render::out::Out;
use crate::de::read::duration;
use crate::model::glob::Wildcard;
use crate::ops::context::Context;
use crate::ops::query::divergences::{DivergenceQuery, Row};
use crate::readiness::triage::Status;
use crate::store::read::Filter;

/// List the disagreements in the log, the latest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  assess divergences --group
  assess divergences --when check.failed=e2e --unless brief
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
    /// Only these of: open (which includes regressed), regressed, undecided, waived, resolved
    #[arg(long, value_delimiter = ',')]
    status: Vec<Status>,
    /// A row per class, with its number of bindings
    #[arg(long)]
    group: bool,
    #[command(flatten)]
    conditions: ConditionArgs,
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    now: Now,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let (now, conditions) = (self.now.time(), self.conditions.of_divergences()?);
        let filter = Filter {
            binding: self.binding,
            surface: self.surface,
            since: self.since.map(|since| now.minus(since)),
        };
        let (query, logs) =
            (DivergenceQuery { filter, conditions, statuses: self.status }, context.open_logs()?);
        if self.group {
            let mut listing = Listing::new(self.list, out);
            for group in query.groups(&logs, now)? {
                if listing.add(|| Ok(group))?.is_break() {
                    break;
                }
            }
            return listing.finish("divergences", divergences::groups, "").map(|()| Exit::Yes);
        }
        let (catalog, mut listing) = (logs.catalog()?, Listing::new(self.list, out));
        query.each(&logs, &catalog, now, |divergence| {
            listing.add(|| {
                if self.list.json {
                    Row::whole(divergence, &logs, &catalog)
                } else {
                    Ok(Row::new(divergence, &catalog))
                }
            })
        })?;
        listing.finish("divergences", divergences::rows, ", --group").map(|()| Exit::Yes)
    }
}
