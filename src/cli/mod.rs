//! The command line: a file per command. Not part of the library's interface.

mod agent;
mod annotations;
mod args;
mod audit;
mod backup;
mod bindings;
mod commits;
mod completions;
mod divergences;
mod eval;
mod hook;
mod init;
mod isolation;
mod listing;
mod manifest;
pub(crate) mod messages;
mod metrics;
mod overview;
pub(crate) mod progress;
mod purge;
mod readiness;
mod reconcile;
mod record;
mod refused;
pub(crate) mod render;
mod replay;
mod resolve;
mod ruling;
mod run;
mod schema;
mod scope;
mod shield;
mod show;
mod snapshot;
mod spec;
mod waiver;
mod why;

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cli::render::out::Out;
use crate::ops::context::Context;

/// Runs beside your old checks, logs where it disagrees with them, and says when one may be retired.
#[derive(Parser)]
#[command(
    name = "assess",
    version,
    max_term_width = 100,
    after_help = "\
Example:
  assess reconcile fleet.jsonl
  assess why
  assess readiness

A binding is one unit of work, such as a ticket with its pull requests and workers. A surface is a
question that an old check answers. `assess COMMAND --help` has each command's options.

Exit status: 0 for success or yes, 1 for a check's no, 2 for a failure."
)]
struct Cli {
    /// The policy [default: $ASSESS_CONFIG, else assess.toml here or at the repository's root]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Files")]
    config: Option<PathBuf>,
    /// The log [default: $ASSESS_DB, else .git/assess/assess.db, else ./assess.db]. To read, it may be a folder of logs
    #[arg(long, global = true, value_name = "FILE", help_heading = "Files")]
    db: Vec<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Reconcile(reconcile::Args),
    Record(record::Args),
    Eval(eval::Args),
    Divergences(divergences::Args),
    Bindings(bindings::Args),
    Show(show::Args),
    Why(why::Args),
    Readiness(readiness::Args),
    Replay(replay::Args),
    #[command(subcommand)]
    Waiver(waiver::Args),
    Resolve(resolve::Args),
    Metrics(metrics::Args),
    Purge(purge::Args),
    Backup(backup::Args),
    #[command(subcommand)]
    Boundary(Boundary),
    Spec(spec::Args),
    Hook(hook::Args),
    Manifest(manifest::Args),
    Run(run::Args),
    Init(init::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// Judge what was written in a git repository against a scope
#[derive(Subcommand)]
#[command(after_help = "\
Example:
  before=$(assess boundary snapshot --writes 'src/**')
  ./agent.sh
  assess boundary audit \"$before\"")]
enum Boundary {
    Snapshot(snapshot::Args),
    Audit(audit::Args),
    Commits(commits::Args),
}

impl Command {
    fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        match self {
            Self::Reconcile(args) => args.run(context, out),
            Self::Record(args) => args.run(context, out),
            Self::Eval(args) => args.run(context, out),
            Self::Divergences(args) => args.run(context, out),
            Self::Bindings(args) => args.run(context, out),
            Self::Show(args) => args.run(context, out),
            Self::Why(args) => args.run(context, out),
            Self::Readiness(args) => args.run(context, out),
            Self::Replay(args) => args.run(context, out),
            Self::Waiver(args) => args.run(context, out),
            Self::Resolve(args) => args.run(context, out),
            Self::Metrics(args) => args.run(context, out),
            Self::Purge(args) => args.run(context, out),
            Self::Backup(args) => args.run(context),
            Self::Boundary(Boundary::Snapshot(args)) => args.run(context, out),
            Self::Boundary(Boundary::Audit(args)) => args.run(context, out),
            Self::Boundary(Boundary::Commits(args)) => args.run(context, out),
            Self::Spec(args) => args.run(context, out),
            Self::Hook(args) => args.run(context, out),
            Self::Manifest(args) => args.run(out),
            Self::Run(args) => args.run(context),
            Self::Init(args) => args.run(context, out),
            Self::Schema(args) => args.run(out),
            Self::Completions(args) => args.run(out),
        }
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// Success, or a check's yes.
    Yes,
    /// A check's no.
    No,
    /// The command could not do its job.
    Failure,
    /// The status of a command that it ran.
    Passed(u8),
}

impl Exit {
    fn check(passed: bool) -> Self {
        if passed { Self::Yes } else { Self::No }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Yes => 0,
            Exit::No => 1,
            Exit::Failure => 2,
            Exit::Passed(status) => status,
        })
    }
}

/// They cost a large load a quarter more memory, and in a virtual machine that was idle, a fifth more time.
/// Children inherit this, so it is not for commands that run a real job.
fn avoid_huge_pages() {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

/// Runs the command that the process's arguments name.
pub fn main() -> Exit {
    let matches = overview::grouped(Cli::command()).try_get_matches();
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => return refused::after_usage_error(&error),
        Err(help) => {
            let _ = help.print();
            return Exit::Yes;
        }
    };
    crate::store::skip_memory_statistics();
    let mut out = Out::new();
    let exit = cli.command.run(&Context::new(cli.config, cli.db, messages::diagnostics()), &mut out);
    out.flush().and(exit).unwrap_or_else(|error| {
        messages::error(error);
        Exit::Failure
    })
}
