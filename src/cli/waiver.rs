use anyhow::{Result, ensure};

use super::Exit;
use super::args::Now;
use super::ruling::{RulingArgs, no_match};
use crate::cli::messages;
use crate::cli::render::divergences;
use crate::cli::render::out::Out;
use crate::cli::render::screen::Screen;
use crate::model::text::count;
use crate::model::time::Time;
use crate::ops::context::Context;
use crate::readiness::triage::{Ruling, WaiverState};
use crate::store::{LOCK_TIMEOUT, Log, history};

/// Accept differences that are intended
#[derive(clap::Subcommand)]
#[command(after_help = "\
Example:
  assess waiver add --surface workerBusy --new parked --reason 'the old check knows no parked workers'")]
pub(super) enum Args {
    /// Waive past and future sightings of some classes
    #[command(after_help = "\
Example:
  assess waiver add --surface gate --new 'unmet:draft' --reason 'drafts must not merge' --until 2026-09-01")]
    Add {
        #[command(flatten)]
        ruling: RulingArgs,
        /// Why the difference is intended
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// When the waiver expires
        #[arg(long, value_name = "TIME")]
        until: Option<Time>,
        /// Print the waiver as JSON
        #[arg(long)]
        json: bool,
    },
    /// List the waivers, with how many sightings each covers
    #[command(after_help = "Example:\n  assess waiver list --json")]
    List {
        #[command(flatten)]
        now: Now,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a waiver; its classes are open again
    #[command(after_help = "Example:\n  assess waiver revoke 3")]
    Revoke {
        /// Its id in `assess waiver list`
        id: i64,
        #[command(flatten)]
        now: Now,
    },
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        match self {
            Self::Add { ruling, reason, until, json } => {
                ensure!(!reason.trim().is_empty(), "--reason is blank; say why the difference is intended");
                add(Ruling { reason: Some(reason), until, ..ruling.ruling()? }, json, context, out)
            }
            Self::List { now, json } => {
                let classes = history::classes(&mut context.open_logs()?)?;
                let waivers: Vec<_> =
                    classes.rulings.waivers.iter().map(|waiver| classes.listed(waiver, now.time())).collect();
                match (json, waivers.is_empty()) {
                    (true, _) => out.json(&waivers),
                    (false, true) => out.line("no waivers"),
                    (false, false) => out.line(divergences::waivers(Screen::detect(), &waivers)),
                }
            }
            Self::Revoke { id, now } => {
                ensure!(
                    context.open_log()?.revoke_waiver(id, now.time())?,
                    "there is no waiver {id}; see `assess waiver list`"
                );
                out.line(format_args!("revoked waiver {id}"))
            }
        }?;
        Ok(Exit::Yes)
    }
}

fn add(mut ruling: Ruling, json: bool, context: &Context, out: &mut Out) -> Result<()> {
    // A waiver may come before the first tick.
    let first = context.log_paths()?.swap_remove(0);
    (ruling.id, ruling.log) =
        (Log::create(&first, LOCK_TIMEOUT)?.add_ruling(&ruling)?, first.display().to_string());
    let classes = history::classes(&mut context.open_logs()?)?;
    let waiver = classes.listed(&ruling, ruling.at);
    if waiver.state == WaiverState::Expired {
        messages::warn("--until is in the past, so this waiver has already expired");
    } else if waiver.hits == 0 {
        messages::warn(format_args!(
            "it matches nothing in {} yet: {}",
            ruling.log,
            no_match(&ruling.selector, &classes)
        ));
    }
    if json {
        return out.json(&waiver);
    }
    out.line(format_args!(
        "added waiver {}, which covers {} so far",
        ruling.id,
        count(waiver.hits, "sighting")
    ))
}
