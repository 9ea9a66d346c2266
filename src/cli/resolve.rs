use anyhow::Result;

use super::Exit;
use super::ruling::RulingArgs;
use crate::cli::render::out::Out;
use crate::model::text::{count, printable};
use crate::ops::context::Context;
use crate::ops::rulings;

/// Mark classes of divergence as fixed; a later sighting makes one regressed
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  assess resolve --surface gate --old unmet --new met")]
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
