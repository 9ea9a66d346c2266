use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Exit;
use super::args::{Now, SummaryArgs};
use super::isolation::Isolation;
use crate::cli::messages;
use crate::cli::render::out::Out;
use crate::cli::render::screen::Screen;
use crate::cli::render::summary;
use crate::compare::evidence::Loss;
use crate::de::read::duration;
use crate::github::Repository;
use crate::input::bindings::Format;
use crate::input::files::{is_pipe, is_stdin};
use crate::ops::context::Context;
use crate::ops::github::GitHubSource;
use crate::ops::reconcile::sidecar::{self, Feed};
use crate::ops::reconcile::{Reconciler, TickSettings, TickSummary};
use crate::process::stop;

/// How long a tick gets to store what it has after a signal. The log survives being cut off.
const GRACE: Duration = Duration::from_secs(2);

/// Assess bindings, compare with the old checks' answers, and log where they differ
///
/// A binding without observed_at is taken as of now. If its file is over an hour old, it is taken as
/// of the file's time, and no command is asked about it. That does not hold under --now, nor for one
/// without `legacy` whose old answers come from commands.
///
/// It exits 0 whatever diverged, and 2 if it failed or rejected a record.
///
/// --json prints these counts:
///   bindings, rejected       records that were read, and records that could not be
///   outdated                 observations no newer than the stored one of their binding
///   agreed, diverged         comparisons, by their outcome
///   undecided                comparisons in which one of the answers was not known
///   skipped                  old answers that were not compared, or on an unknown or retired surface
///   new_divergences, pruned  rows that were added to the log, and rows that were removed
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  assess reconcile fleet.jsonl
  assess reconcile --github OWNER/REPO
  assess reconcile --source ./list-bindings.sh --every 30s --quiet"
)]
pub(super) struct Args {
    /// A JSON or JSON Lines file, a folder of them, or - for standard input
    #[arg(required_unless_present_any = ["source", "github"], conflicts_with = "source")]
    input: Option<PathBuf>,
    /// What the input holds
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    from: Format,
    /// Take the input from this shell command's output
    #[arg(long, value_name = "COMMAND")]
    source: Option<String>,
    /// Compare this repository's open pulls, fetched through gh, with GitHub's own verdict; it repeats
    #[arg(long, value_name = "OWNER/REPO", conflicts_with_all = ["input", "source"])]
    github: Vec<Repository>,
    /// Kill the source command, or one request to GitHub, after this long
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "2m")]
    source_timeout: Duration,
    /// Keep running, and start a tick this often
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    every: Option<Duration>,
    #[command(flatten)]
    now: Now,
    #[command(flatten)]
    summary: SummaryArgs,
    #[command(flatten)]
    isolation: Isolation,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        super::avoid_huge_pages();
        let reads_stdin = self.input.as_deref().is_some_and(is_stdin);
        Ok(self.isolation.shield(context, Loss::Reconcile, reads_stdin, || {
            ensure!(
                !(reads_stdin && self.every.is_some()),
                "--every cannot read standard input again; use a file or --source"
            );
            ensure!(
                reads_stdin || self.isolation.acknowledge().is_none(),
                "--acknowledge is for standard input; give `-`"
            );
            ensure!(self.every != Some(Duration::ZERO), "--every is zero; write it as 30s");
            self.reconcile(context, out)
        }))
    }

    fn reconcile(&self, context: &Context, out: &mut Out) -> Result<Exit> {
        let (policy, log) = (context.policy()?, context.log_path()?);
        policy.warn(&context.diagnostics);
        let mut feed = match (&self.source, &self.input) {
            (None, None) => Feed::GitHub(GitHubSource::new(&self.github, self.source_timeout)),
            (Some(line), _) => Feed::Command { line: line.clone(), timeout: self.source_timeout },
            (None, Some(path)) => Feed::path(path.clone()),
        };
        let is_sidecar = self.every.is_some();
        let settings = TickSettings {
            log: &log,
            format: if self.github.is_empty() { self.from } else { Format::Gh },
            clock: self.now.clock(),
            is_sidecar,
            quiet: self.summary.quiet,
            acknowledge: self.isolation.acknowledge(),
        };
        let mut reconciler = Reconciler::new(settings, &context.diagnostics);
        // Commands run in process groups of their own, which a signal to ours does not reach.
        let has_commands = policy.policy.surfaces.iter().any(|surface| surface.rules.command.is_some());
        let is_piped = self.input.as_ref().is_some_and(|path| is_pipe(path));
        if is_sidecar || has_commands || is_piped || self.input.is_none() {
            stop::on_signal(move || {
                std::thread::sleep(GRACE);
                if is_sidecar { std::process::exit(0) } else { stop::obey() }
            })?;
        }

        if let Some(every) = self.every {
            sidecar::run(context, policy, &mut feed, &mut reconciler, every, |summary| {
                self.report(summary, out)
            });
            return Ok(Exit::Yes);
        }
        let summary = feed.tick(&mut reconciler, &policy);
        reconciler.note_losses();
        stop::obey();
        let summary = summary?.unwrap_or_default();
        self.report(&summary, out)?;
        summary.check().map(|()| Exit::Yes)
    }

    fn report(&self, tick: &TickSummary, out: &mut Out) -> Result<()> {
        if self.summary.json {
            out.json(tick)?;
        } else if !self.summary.quiet {
            out.line(summary::tick(Screen::detect(), tick))?;
        }
        out.flush()?;
        if !self.summary.quiet {
            tick.notes().for_each(messages::note);
        }
        Ok(())
    }
}
