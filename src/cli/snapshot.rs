use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::scope::ScopeArgs;
use crate::cli::render::out::Out;
use crate::ops::audit::Baseline;
use crate::ops::context::Context;

/// Record a worktree and a scope before a job, and print the snapshot's path
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  before=$(assess boundary snapshot --writes 'src/**' --deny '*.pem')
  assess boundary snapshot --read-only --build-output 'bin/**' --out /tmp/review.snapshot")]
pub(super) struct Args {
    /// A folder of the repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Where to write it. It holds copies of uncommitted files [default: beside the log]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let context = context.within(&self.repo);
        let scope = self.scope.frozen(&context, &self.repo)?;
        out.line(Baseline::save(&self.repo, &scope, &context, self.out.as_deref(), true)?.display())?;
        Ok(Exit::Yes)
    }
}
