use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::Exit;
use super::annotations::{Annotations, VerdictFormat};
use super::args::Now;
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::cli::messages;
use crate::cli::render;
use crate::cli::render::out::Out;
use crate::cli::render::screen::Screen;
use crate::model::legacy::Legacy;
use crate::ops::audit::{Baseline, Extent, RolledBack, exclusions};
use crate::ops::boundary_log::{self, AwaitedVerdict, JudgedBoundary};
use crate::ops::context::Context;
use crate::store::LOCK_TIMEOUT;

/// Judge all that has changed since a snapshot
///
/// --json has state, touched, build_outputs, breaches and unknown_because. A breach has path,
/// cause, message, and change: created, modified or deleted. In a path, a byte that is not UTF-8
/// is written \xNN, and a real backslash before an x is written \x5c.
///
/// --rollback adds reverted, not_restored, not_restored_because and rescue, which is the rescue
/// folder or null. Where they apply, it adds undo_commits, rescued_work, lost_work and
/// dropped_commits.
///
/// The state is unknown for a folder that cannot be read or is over 128 levels deep, a damaged
/// index, or a FIFO where git expects a file. Each question to git gets a minute, or
/// $ASSESS_GIT_TIMEOUT, such as 5m.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess boundary audit \"$before\" --json
  assess boundary audit \"$before\" --binding ENG-42 --legacy pass
  assess boundary audit \"$before\" --rollback

Exit status: 0 for pass, 1 for breach (rolled back or not), 2 for unknown or a failure."
)]
pub(super) struct Args {
    /// The path that `assess boundary snapshot` printed
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How to print the verdict
    #[arg(long, value_enum, ignore_case = true, default_value_t, conflicts_with = "json")]
    format: VerdictFormat,
    /// Put each breaching path back as it was. What that replaces goes to a rescue folder
    #[arg(long)]
    rollback: bool,
    /// Log the answer for this binding
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    binding: Option<String>,
    /// What the old check said, to compare on the surface `boundary`
    #[arg(long, value_name = "ANSWER", requires = "binding", value_parser = ["pass", "breach"])]
    legacy: Option<String>,
    #[command(flatten)]
    now: Now,
}

#[derive(Serialize)]
struct AuditReport<'a> {
    #[serde(flatten)]
    boundary: &'a Boundary,
    #[serde(flatten)]
    rolled_back: Option<&'a RolledBack>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let verdict = AwaitedVerdict::new(context, None);
        self.audit(context, &verdict, out).inspect_err(|_| {
            if self.binding.is_some() {
                verdict.note_lost();
            }
        })
    }

    /// After an error, nothing was logged.
    fn audit(&self, context: &Context, verdict: &AwaitedVerdict, out: &mut Out) -> Result<Exit> {
        // Freeing a large table name by name takes longer than the exit does.
        let mut baseline = ManuallyDrop::new(Baseline::open(&self.file)?);
        verdict.expect_in(&context.within(baseline.root()));
        // The snapshot excludes the log that was in use when it was taken. A log that is named now may be another.
        if context.has_named_log() {
            baseline.exclude(exclusions(Some(&context.log_path()?), &[]));
        }

        let audit = baseline.audit().with_context(|| format!("cannot audit {}", self.file.display()))?;
        audit.warn(&context.diagnostics);
        let boundary = &audit.boundary;
        let rolled_back = self.rollback.then(|| audit.roll_back(Extent::Breaches, &context.diagnostics));
        if !self.rollback {
            audit.warn_of_losses(&context.diagnostics);
        }
        if self.json {
            out.json(&AuditReport { boundary, rolled_back: rolled_back.as_ref() })?;
        } else if self.format == VerdictFormat::Github {
            let (heading, done) =
                (format!("assess boundary audit: {}", boundary.state), rolled_back.unwrap_or_default());
            out.line(Annotations::of_audit(heading, &[], boundary, &done, "--json").publish(false))?;
        } else {
            let done = rolled_back.unwrap_or_default();
            out.line(render::boundary::audit(Screen::detect(), boundary, &audit.tracked(), &done))?;
        }

        let logged = self.binding.as_ref().map_or(Ok(()), |binding| {
            let judged = JudgedBoundary {
                recurs: false,
                binding,
                surface: "boundary",
                old: self.legacy.as_deref().map(Legacy::new),
                boundary,
                refusal: None,
                inputs: audit.evidence(),
            };
            let context = baseline.context(context).inspect_err(|_| verdict.note_lost())?;
            let policy = context.policy().map(|source| source.policy);
            boundary_log::log(&context.first_log_path()?, LOCK_TIMEOUT, policy, self.now.time(), &[judged])
        });
        Ok(match (boundary.state, logged.map_err(messages::failed)) {
            (BoundaryState::Breach, _) => Exit::No,
            (BoundaryState::Pass, Ok(())) => Exit::Yes,
            _ => Exit::Failure,
        })
    }
}
