pub(super) mod modes;
mod reporter;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use self::modes::{enforce, shadow};
use super::Exit;
use super::annotations::VerdictFormat;
use super::scope::ScopeArgs;
use crate::ops::context::Context;
use crate::ops::run::Request;
use crate::process::supervise::UserCommand;

/// Run a command within a scope: log what it oversteps, or stop it and roll it back
///
/// Reads and the network are never confined, and writes outside the repository only with --confine.
///
/// The command must follow --. If it cannot be started, the status is 127 or 126, as in a shell.
/// It is sent each SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM and SIGWINCH once.
///
/// --report replaces its file in both modes, however the run ends. A FIFO has five seconds to be
/// read, and --enforce exits 125 if the report cannot be written. It has these keys:
///   mode, binding          the mode, and the run's name in the log
///   allowed                whether enforcement lets the command's status stand
///   refusal, reasons       preflight, dirty_worktree, a limit, crash or null; and that in words
///   started, exit_code, signal, interrupted
///   used                   wall_seconds, cpu_seconds and the peak memory_mb
///   limits_passed          the manifest's keys for the limits that it went over
///   inputs                 each input's SHA-256, from before the run
///   not_kept               any ignored files outside the scope that a rollback could not have restored
///   confinement            with --confine: writable, scope_prevented and only_found
///   build_outputs_touched  ignored files that changed where that is allowed
///   boundary               as `assess boundary audit --rollback --json` prints it
#[derive(clap::Args)]
#[command(verbatim_doc_comment, group = clap::ArgGroup::new("mode").required(true), after_help = "\
Examples:
  assess run --shadow --suggest task.json -- ./refresh-prices.sh
  assess run --shadow --manifest task.json -- ./refresh-prices.sh
  assess run --enforce --confine --allow-outside ~/.npm/ --writes 'src/**' -- ./agent.sh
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
    format: VerdictFormat,
    /// With --shadow: write a manifest under which this run passes; - for standard output. It needs no scope, and widens a --manifest
    #[arg(long, value_name = "FILE", conflicts_with = "enforce")]
    suggest: Option<OsString>,
    /// With --enforce: have the kernel refuse writes outside the repository, and in the worktree if the scope may write nothing
    #[arg(long)]
    confine: bool,
    /// A place that --confine leaves writable. A missing one that ends in / is made; repeat it for more
    #[arg(long, value_name = "PATH", requires = "confine")]
    allow_outside: Vec<OsString>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let command = UserCommand::new(self.command);
        let given = |value: Option<OsString>| value.filter(|value| !value.is_empty());
        let repo = given(self.repo).map_or_else(|| PathBuf::from("."), PathBuf::from);
        let context = &context.within(&repo);
        let suggest = given(self.suggest).map(PathBuf::from);
        let declare = if suggest.is_some() { ScopeArgs::declared_or_blank } else { ScopeArgs::declared };
        let request = Request {
            suggest,
            confine: self.confine.then(|| self.allow_outside.iter().map(PathBuf::from).collect()),
            binding: given(self.binding).map(|id| id.to_string_lossy().into_owned()),
            report: given(self.report).map(PathBuf::from),
            declare: &|| declare(&self.scope, context, &repo),
            repo: repo.clone(),
            annotates: self.format == VerdictFormat::Github,
            context,
        };
        Ok(Exit::Passed(if self.enforce { enforce(&request, &command) } else { shadow(&request, &command) }))
    }
}
