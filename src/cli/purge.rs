use anyhow::{Result, ensure};

use super::Exit;
use crate::cli::render::out::Out;
use crate::model::glob::Wildcard;
use crate::model::text::count;
use crate::ops::context::Context;

/// Remove bindings from the log, with their divergences, values, traits and facts
///
/// The file is rewritten, so that no trace stays in its free pages. If a reader prevents that, the
/// purge fails. Classes, statuses and tallies stay, so that a purge cannot make a surface ready. In
/// a class's name, a recorded word, error or pointer that no other binding has becomes `(purged N)`.
/// If you load a purged binding's old observations again, they are new to the log.
///
/// Of a binding that was pruned long ago, only a hash of its id is left, and what it shared with its
/// class. That text goes wherever the binding may match. The hash goes with its exact id, or '*'.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess purge --binding ENG-42
  assess purge --binding 'TEST-*' --yes"
)]
pub(super) struct Args {
    /// A binding's id; * and ? are wildcards. Its runs (ID@TIME) and its late verdict (ID/late) go too
    #[arg(long, value_name = "GLOB")]
    binding: Wildcard,
    /// Confirm a purge by wildcard
    #[arg(long)]
    yes: bool,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let confirmed = self.yes || self.binding.is_literal();
        let purged = context.open_log()?.purge(&self.binding, !confirmed)?;
        let what =
            format!("{} and {}", count(purged.bindings, "binding"), count(purged.divergences, "divergence"));
        ensure!(confirmed, "that wildcard would purge {what}; add --yes to do it");
        out.line(format_args!("purged {what}"))?;
        Ok(Exit::Yes)
    }
}
