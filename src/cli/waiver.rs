use anyhow::{Result, ensure};

use super::Exit;
use super::args::Now;
use super::ruling::RulingArgs;
use crate::cli::render::divergences;
use crate::cli::render::out::Out;
use crate::cli::render::screen::Screen;
use crate::model::time::Time;
use crate::ops::context::Context;
use crate::ops::rulings;
use crate::readiness::triage::Ruling;

/// Accept differences that are intended
#[derive(clap::Subcommand)]
#[command(after_help = "\
Example:
  assess waiver add --surface workerBusy --new parked --reason 'the old check knows no parked workers'")]
pub(super) enum Args {
    /// Waive past and future sightings of some divergences
    #[command(after_help = "\
Examples:
  assess waiver add --surface gate --when brief --reason 'the two read GitHub seconds apart'
  assess waiver add --surface price --differs /total --change rounding --reason 'half-even now'
  assess waiver add --surface gate --new 'unmet:draft' --reason 'drafts must not merge' --until 2026-09-01")]
    Add {
        #[command(flatten)]
        ruling: Box<RulingArgs>,
        /// Why the difference is intended
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Cover looser answers without naming their cause
        #[arg(long)]
        any_cause: bool,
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
    /// End a waiver; its divergences are open again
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
            Self::Add { ruling, reason, any_cause, until, json } => {
                ensure!(!reason.trim().is_empty(), "--reason is blank; say why the difference is intended");
                let waiver = rulings::add_waiver(
                    Ruling { reason: Some(reason), until, ..ruling.ruling()? },
                    any_cause,
                    context,
                )?;
                if json { out.json(&waiver) } else { out.line(divergences::added_waiver(&waiver)) }
            }
            Self::List { now, json } => {
                let (waivers, _) = rulings::waivers(&context.open_logs()?, now.time())?;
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
