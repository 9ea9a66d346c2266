use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::scope::ScopeArgs;
use crate::cli::render::out::Out;
use crate::ops::audit::Baseline;
use crate::ops::context::Context;

/// Record a worktree and a scope before a job, and print the snapshot's path
///
/// Patterns start at the repository's root. In --writes and --deny:
///   - An absolute path into the worktree, or /src, is read from the root. Any other is refused.
///   - 'a,b' and 'a b' are refused, unless a file has that name. Write ? for the character.
///   - In a subfolder, ./x and ../x start there. A plain x that is there is refused, and so is
///     --writes '*.py'. If no x exists, --deny x denies it both there and at the root.
///
/// Of ignored files it copies up to $ASSESS_KEEP_IGNORED_MB MiB (256), and up to 5,000 files of
/// 1 MiB or less. Of an ignored folder with over 2,000 files, it tries only those directly in it.
/// It also packs up to 64 MiB of unpushed branches and stashes, in case the job runs git gc.
///
/// Each worktree keeps its newest 50 snapshots, for 30 days and within 2 GiB, and the newest two
/// whatever their size. A file named by --out is never removed, and replaces only a snapshot or an
/// empty file. In the worktree, it holds ignored files only if git ignores it too.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  before=$(assess boundary snapshot --writes 'src/**' --deny '*.pem')
  assess boundary snapshot --read-only --build-output 'bin/**' --out /tmp/review.snapshot"
)]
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
