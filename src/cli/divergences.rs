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
use crate::ops::query::divergences::{DivergenceQuery, ListedDivergence};
use crate::readiness::triage::Status;
use crate::store::read::Filter;

/// List the divergences in the log, the latest first
///
/// --json prints for each:
///   binding, surface, old, new, direction, origin, status, count, first_seen, last_seen
///   inputs       those of its latest sighting
///   traits       those that held at every sighting
///   differences  for recorded values, where and how they differ
///
/// The traits that --when and --unless take, in any letter case:
///   from the answers  gate, decision, missing, worker, liveness, wake, stuck, boundary, breach
///   from the gate     approvals, approved_by, check.failed, check.pending, check.rerun,
///                     check.skipped, check.ignored, check.optional, review.dropped, review.stale,
///                     rule.unmet, code_owner.missing, threads, behind
///   from the facts    phase, label, author, approver, base, repo, role, group, layer, tag.KEY
///   from the changes  path=FOLDER/** for each folder above one, and path=FILE at the root
///   from a record     version, differs, change
///   brief             after each sighting, the binding agreed before it diverged again
/// A name with over 64 values, or with one of over 200 bytes, counts as not known. So does brief
/// until the next comparison, and for a binding that diverges in several logs.
///
/// In a GLOB, a backslash makes * and ? plain. Times are UTC. Like every table, this one fits the
/// terminal or $COLUMNS, and has colour only on a terminal without $NO_COLOR.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess divergences --group
  assess divergences --when check.failed=e2e --unless brief
  assess divergences --binding 'ENG-*' --status open --since 1d --json"
)]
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
                    ListedDivergence::whole(divergence, &logs, &catalog)
                } else {
                    Ok(ListedDivergence::new(divergence, &catalog))
                }
            })
        })?;
        listing.finish("divergences", divergences::rows, ", --group").map(|()| Exit::Yes)
    }
}
