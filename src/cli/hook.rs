use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::Exit;
use crate::cli::messages;
use crate::cli::render::out::Out;
use crate::cli::render::tasks::objections;
use crate::git::history::History;
use crate::git::hooks::{is_there, line_to_add};
use crate::ops::context::Context;
use crate::ops::push::hook::Push;

const EXAMPLES: &str = "\
Examples:
  assess hook install
  assess hook install --enforce
  assess hook uninstall";

/// Judge commits by their tasks' specs before each push
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    /// The repository
    #[arg(long, global = true, value_name = "DIR")]
    repo: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Install the pre-push hook. A hook that is already there keeps running, and keeps deciding
    #[command(after_help = EXAMPLES)]
    Install {
        /// Also refuse a push with a commit that is out of scope or cannot be judged
        #[arg(long)]
        enforce: bool,
    },
    /// Remove the pre-push hook, and put back the one that was there
    #[command(after_help = EXAMPLES)]
    Uninstall,
    /// What the hook runs. It reads the refs that git is pushing from standard input
    #[command(after_help = "\
Example, in a pre-push hook:
  assess hook pre-push --enforce -- \"$@\" || exit 1")]
    PrePush(PrePush),
}

#[derive(clap::Args)]
struct PrePush {
    /// Exit 1 for a commit that is out of scope or cannot be judged
    #[arg(long)]
    enforce: bool,
    /// The old check's exit status. Without it, nothing is compared
    #[arg(long, value_name = "STATUS")]
    legacy_status: Option<i32>,
    /// The hook's own arguments
    remote: Vec<OsString>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let repo = self.repo.as_deref().unwrap_or(Path::new("."));
        match self.command {
            Command::Install { enforce } => install(repo, enforce, context, out)?,
            Command::Uninstall => uninstall(repo, out)?,
            Command::PrePush(hook) => return hook.run(self.repo, context),
        }
        Ok(Exit::Yes)
    }
}

fn install(repo: &Path, enforce: bool, context: &Context, out: &mut Out) -> Result<()> {
    let history = History::open(repo)?;
    let options = file_options(context)?;
    if let Some(why) = history.hook_manager()? {
        messages::warn(format_args!(
            "{why}, so nothing was installed; add this line at the top of the pre-push script that it manages"
        ));
        return out.line(line_to_add(&options, enforce));
    }
    // Programs that push, such as editors, often have a shorter PATH than a shell.
    let program = std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    let hooks = history.hooks();
    hooks.install(program.as_deref().unwrap_or("assess"), &options, enforce)?;
    let mode =
        if enforce { "it refuses commits that are out of scope" } else { "it logs, and refuses nothing" };
    out.line(format_args!("installed {}: {mode}", hooks.hook.display()))?;
    if is_there(&hooks.earlier) {
        out.line(format_args!(
            "the earlier hook still runs first, and is kept as {}",
            hooks.earlier.display()
        ))?;
    }
    Ok(())
}

fn uninstall(repo: &Path, out: &mut Out) -> Result<()> {
    let history = History::open(repo)?;
    let hooks = history.hooks();
    let done = if hooks.uninstall()? { "removed assess from" } else { "assess is not in" };
    if let Some(why) = history.hook_manager()? {
        messages::warn(format_args!(
            "{why}; remove the line with `hook pre-push` from the pre-push script that it manages, if you added one"
        ));
    }
    out.line(format_args!("{done} {}", hooks.hook.display()))
}

/// `--config` and `--db`, if they were given, for the hook to use too.
fn file_options(context: &Context) -> Result<Vec<String>> {
    let (usual, log) = (Context::new(None, Vec::new(), messages::diagnostics()), context.log_path()?);
    let config = context.named_policy().filter(|path| Some(*path) != usual.named_policy());
    let log = (log != usual.log_path()?).then_some(log.as_path());
    let option = |(flag, path): (&str, Option<&Path>)| {
        Some(std::path::absolute(path?).map(|path| format!("{flag}={}", path.display())))
    };
    Ok([("--config", config), ("--db", log)].into_iter().filter_map(option).collect::<Result<_, _>>()?)
}

impl PrePush {
    fn run(&self, repo: Option<PathBuf>, context: &Context) -> Result<Exit> {
        let mut refs = Vec::new();
        std::io::stdin().read_to_end(&mut refs).context("cannot read standard input")?;
        // With `git --git-dir`, the working folder need not lead to the repository.
        let repo =
            repo.or_else(|| std::env::var_os("GIT_DIR").map(PathBuf::from)).unwrap_or_else(|| ".".into());
        let push = Push {
            repo: &repo,
            refs: &String::from_utf8_lossy(&refs),
            remote: &self.remote.first().map(|name| name.to_string_lossy()).unwrap_or_default(),
            enforce: self.enforce,
            earlier_passed: self.legacy_status.map(|status| status == 0),
            objections,
        };
        push.may_go_on(context).map(Exit::check)
    }
}
