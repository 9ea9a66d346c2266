use anyhow::Result;

use super::Exit;
use super::ruling::RulingArgs;
use crate::cli::render::out::Out;
use crate::model::text::{count, printable};
use crate::ops::context::Context;
use crate::ops::rulings;

/// Mark divergences as fixed; one that is seen again has regressed
///
/// It covers the sightings that were observed before it, if the log already has them or stores them
/// within max_silence. So a divergence that every tick still reports regresses, even if its
/// observed_at never moves. Sightings in the log that are dated in the future are covered too.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Example:
  assess resolve --surface gate --old unmet --new met"
)]
pub(super) struct Args {
    #[command(flatten)]
    ruling: RulingArgs,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let ruling = self.ruling.ruling()?;
        let (surface, at) = (printable(&ruling.selector.surface), ruling.at);
        let classes = count(rulings::resolve(ruling, context)?, "class");
        out.line(format_args!("resolved {classes} of {surface}; its clean run starts again at {at}"))?;
        Ok(Exit::Yes)
    }
}
