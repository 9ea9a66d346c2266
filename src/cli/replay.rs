use anyhow::Result;

use super::Exit;
use super::args::Now;
use crate::cli::render::out::Out;
use crate::cli::render::replay;
use crate::cli::render::screen::Screen;
use crate::ops::context::Context;
use crate::ops::query;

/// Judge the log's stored facts and values again, to see what a new policy would fix or break
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  assess replay --config proposed.toml

It writes nothing, and exits 1 if something that agreed would diverge.")]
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
