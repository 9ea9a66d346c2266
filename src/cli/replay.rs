use anyhow::Result;

use super::Exit;
use super::args::Now;
use crate::cli::render::out::Out;
use crate::cli::render::replay;
use crate::cli::render::screen::Screen;
use crate::ops::context::Context;
use crate::ops::query;

/// Try a new policy on the stored facts and values, to see what it fixes or breaks
///
/// Every divergence and every kept agreement is judged again, at its own time. The results are:
///   fixed         it diverged, and would agree. A wholly fixed class gets its `resolve` command
///   still         it would diverge again
///   broken        it agreed, and would diverge
///   not_replayed  it was pruned or judged on a repository, its values were too large to keep, or it
///                 would be unknown or no longer compared
///
/// Stock predicates are computed again, and other old answers are taken from the log. For recorded
/// values, it tries ignore, unordered and tolerance. It cannot show the effect of a new layer, since
/// a title's layer is stored only if the policy knew it.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Example:
  assess replay --config proposed.toml

It writes nothing, and exits 1 if something that agreed would diverge."
)]
pub(super) struct Args {
    #[command(flatten)]
    now: Now,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let found = query::replay(context, self.now.time())?;
        if self.json {
            out.json(&found)?;
        } else {
            out.line(replay::render(Screen::detect(), &found, &context.log_option()))?;
        }
        Ok(Exit::check(found.broken == 0))
    }
}
