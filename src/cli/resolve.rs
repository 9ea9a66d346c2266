use anyhow::{Result, ensure};

use super::Exit;
use super::ruling::{RulingArgs, no_match};
use crate::cli::messages;
use crate::cli::render::out::Out;
use crate::clock::Clock;
use crate::model::text::{count, printable};
use crate::ops::context::Context;
use crate::store::history;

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
        let (ruling, mut logs) = (self.ruling.ruling()?, context.open_logs()?);
        let classes = history::classes(&mut logs)?;
        let matched: Vec<_> = classes.all.iter().filter(|(key, _)| ruling.selector.covers(key)).collect();
        // Resolving restarts the clean run, which a typing mistake should not do.
        ensure!(
            !matched.is_empty(),
            "no class matches, so nothing was resolved: {}",
            no_match(&ruling.selector, &classes)
        );
        logs[0].add_ruling(&ruling)?;
        let surface = printable(&ruling.selector.surface);
        out.line(format_args!(
            "resolved {} of {surface}; its clean run starts again at {}",
            count(matched.len(), "class"),
            ruling.at
        ))?;
        if matched.iter().any(|(_, class)| class.seen.last_seen > ruling.at) {
            messages::warn(
                "the log already has a later sighting, so that class is still open; resolve it at a later --now",
            );
        }
        if Clock::default().admit(ruling.at, Clock::default().now()).is_err() {
            messages::warn(
                "that time is in the future, and hides every sighting until then; to correct it, run this again with the right --now",
            );
        }
        Ok(Exit::Yes)
    }
}
