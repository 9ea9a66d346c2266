use anyhow::Result;

use super::Exit;
use super::args::Now;
use super::listing::{ConditionArgs, ListArgs, Listing};
use super::render;
use super::render::out::Out;
use crate::ops::context::Context;
use crate::ops::query::bindings::BindingQuery;

/// List the bindings in the log, with their latest states
///
/// --when hold=dead finds the bindings that are on hold for good: their holds lead only round a
/// circle, or to bindings that nothing will wake.
///
/// --json prints for each:
///   binding, gate, worker, liveness, boundary, last_seen, undecided, missing, traits
///   worker_since, liveness_since  when it entered those states
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess bindings --when liveness=stalled --unless label=paused
  assess bindings --when hold=dead
  assess bindings --undecided gate --json"
)]
pub(super) struct Args {
    #[command(flatten)]
    conditions: ConditionArgs,
    /// Only those that are undecided on this surface, with what is missing
    #[arg(long, value_name = "SURFACE")]
    undecided: Option<String>,
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    now: Now,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let query = BindingQuery { conditions: self.conditions.of_bindings()?, undecided: self.undecided };
        let (logs, mut listing) = (context.open_logs()?, Listing::new(self.list, out));
        query.each(&logs, self.now.time(), |binding| listing.add(|| Ok(binding)))?;
        listing.finish("bindings", render::bindings::table, "").map(|()| Exit::Yes)
    }
}
