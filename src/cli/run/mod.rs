pub(super) mod modes;
mod reporter;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use self::modes::{enforce, shadow};
use super::Exit;
use super::annotations::Format;
use super::scope::ScopeArgs;
use crate::cli::render::out::Out;
use crate::ops::context::Context;
use crate::ops::run::Request;
use crate::process::supervise::UserCommand;

/// Run a command within a scope: log what it oversteps, or stop it and roll it back
///
/// Reads, the network and writes outside the repository are not confined.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("mode").required(true), after_help = "\
Examples:
  assess run --shadow --manifest task.json -- ./refresh-prices.sh
  assess run --enforce --read-only --build-output 'target/' -- cargo test

Exit status: the command's own, or 125 if --enforce refused it, stopped it or rolled it back.")]
pub(super) struct Args {
    /// Change nothing about the command, and log what --enforce would have done
    #[arg(long, group = "mode")]
    shadow: bool,
    /// Refuse a bad manifest, kill at a limit, and roll back a breach or a crash
    #[arg(long, group = "mode")]
    enforce: bool,
    // As text that may be empty, since an unset variable in a script must not stop a shadowed command.
    /// The repository to watch. The command still runs in the current folder [default: .]
    #[arg(long, value_name = "DIR")]
    repo: Option<OsString>,
    /// The run's name in the log [default: the task_id, else the branch]
    #[arg(long, value_name = "ID")]
    binding: Option<OsString>,
    /// Write a JSON report here, however the command ends; - for standard output
    #[arg(long, value_name = "FILE")]
    report: Option<OsString>,
    /// How to report the verdict, on standard error
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub fn run(self, context: &Context, _: &mut Out) -> Result<Exit> {
        let command = UserCommand::new(self.command);
        let given = |value: Option<OsString>| value.filter(|value| !value.is_empty());
        let repo = given(self.repo).map_or_else(|| PathBuf::from("."), PathBuf::from);
        let context = &context.within(&repo);
        let request = Request {
            binding: given(self.binding).map(|id| id.to_string_lossy().into_owned()),
            report: given(self.report).map(PathBuf::from),
            declare: &|| self.scope.declared(context, &repo),
            repo: repo.clone(),
            annotates: self.format == Format::Github,
            context,
        };
        Ok(Exit::Passed(if self.enforce { enforce(&request, &command) } else { shadow(&request, &command) }))
    }
}
