use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::Exit;
use super::shield::{shadow_timeout, shielded};
use crate::assessment::boundary::BoundaryState;
use crate::cli::messages;
use crate::cli::render::out::Out;
use crate::cli::render::tasks::objections;
use crate::disk::open::is_there;
use crate::git::history::RepoHistory;
use crate::git::hooks::Call;
use crate::ops::boundary_log::AwaitedVerdict;
use crate::ops::context::Context;
use crate::ops::push::Demands;
use crate::ops::push::hook::{judge, record};
use crate::ops::push::refs::Push;

const SKIP: [&str; 2] = ["ASSESS_SKIP_ALLOWED_PATHS", "ORCHESTRA_SKIP_ALLOWED_PATHS"];
/// A shadow that hangs would stop the push as surely as a refusal.
const SHADOW_TIMEOUT: Duration = Duration::from_secs(30);

const EXAMPLES: &str = "\
Examples:
  assess hook install
  assess hook install --enforce
  assess hook uninstall
  assess hook agent --writes 'src/**' --settings";

/// Judge commits before each push, or a coding agent's writes as it works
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
    ///
    /// With pre-commit, lefthook, husky or hooks in git's configuration, it prints the entry to add instead.
    #[command(after_help = EXAMPLES)]
    Install {
        /// Also refuse a push with a commit that is out of scope or cannot be judged
        #[arg(long)]
        enforce: bool,
        /// A commit that names no task is a breach
        #[arg(long)]
        require_task: bool,
    },
    /// Remove the pre-push hook, and put back the one that was there
    #[command(after_help = EXAMPLES)]
    Uninstall,
    /// What the hook runs. It reads the refs that git is pushing from standard input, or from pre-commit's variables
    #[command(after_help = "\
Example, in a pre-push hook:
  assess hook pre-push --enforce -- \"$@\" || exit 1")]
    PrePush(PrePush),
    Agent(Box<super::agent::Args>),
}

#[derive(clap::Args)]
struct PrePush {
    /// Exit 1 for a commit that is out of scope or cannot be judged
    #[arg(long)]
    enforce: bool,
    /// A commit that names no task is a breach
    #[arg(long)]
    require_task: bool,
    /// The old check's exit status. Without it, the comparison is undecided
    #[arg(long, value_name = "STATUS")]
    legacy_status: Option<i32>,
    /// The hook's own arguments
    remote: Vec<OsString>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let repo = self.repo.as_deref().unwrap_or(Path::new("."));
        match self.command {
            Command::Install { enforce, require_task } => install(repo, enforce, require_task, context, out)?,
            Command::Uninstall => uninstall(repo, out)?,
            Command::PrePush(hook) => return hook.run(self.repo, context),
            Command::Agent(hook) => return hook.run(self.repo.as_deref(), context, out),
        }
        Ok(Exit::Yes)
    }
}

fn install(repo: &Path, enforce: bool, require_task: bool, context: &Context, out: &mut Out) -> Result<()> {
    let history = RepoHistory::open(repo)?;
    let mut options = file_options(context)?;
    options.extend(require_task.then(|| "--require-task".to_owned()));
    // Programs that push, such as editors, often have a shorter PATH than a shell.
    let program = std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    let call = Call { program: program.as_deref().unwrap_or("assess"), options: &options, enforce };
    if let Some(manager) = history.install_hook(&call, &context.diagnostics)? {
        messages::warn(format_args!("{}, so no hook was added; {}", manager.sign(), manager.instruction()));
        if history.holds_back(&manager) {
            messages::warn("with the entry in place, run this command again");
            for root in history.worktrees_without_entry(&manager)? {
                messages::note(format_args!(
                    "{} still lacks the entry, or husky's own files",
                    root.display()
                ));
            }
        }
        return out.line(manager.entry(&options, enforce));
    }
    let hooks = history.hooks();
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
    let history = RepoHistory::open(repo)?;
    let hooks = history.hooks();
    let done = if history.uninstall_hook()? { "removed assess from" } else { "assess is not in" };
    if let Some(manager) = history.hook_manager()? {
        messages::warn(format_args!(
            "{}; remove the entry with `hook pre-push` in it, if you added one",
            manager.sign()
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
        let read = std::io::stdin().read_to_end(&mut refs).context("cannot read standard input");
        // With `git --git-dir`, the working folder need not lead to the repository.
        let git_dir = std::env::var_os("GIT_DIR").filter(|_| std::env::var_os("GIT_WORK_TREE").is_none());
        let repo = repo.or(git_dir.map(PathBuf::from)).unwrap_or_else(|| ".".into());
        if let Some(name) = SKIP.iter().find(|name| std::env::var_os(name).is_some_and(|value| value == "1"))
        {
            messages::note(format_args!("the allowed-paths check was skipped, as {name} asks"));
            return Ok(Exit::Yes);
        }
        let verdict = AwaitedVerdict::new(context, [&*repo]);
        let check =
            || read.and_then(|_| self.passes(&repo, &String::from_utf8_lossy(&refs), &context.within(&repo)));
        if self.enforce {
            return check().map(Exit::check);
        }
        let step_aside = |why: anyhow::Error| {
            messages::failed(format_args!("{why:#}; the push goes on unjudged"));
            verdict.note_lost();
            0
        };
        if let Ok(Err(why)) = shielded(shadow_timeout(SHADOW_TIMEOUT), step_aside, check) {
            step_aside(why);
        }
        Ok(Exit::Yes)
    }

    /// Judges, reports and logs the push.
    fn passes(&self, repo: &Path, refs: &str, context: &Context) -> Result<bool> {
        let remote = self.remote.first().map(|name| name.to_string_lossy()).unwrap_or_default();
        let history = RepoHistory::open(repo)?;
        // A caller that has the old check's status is a script that git runs, and not a manager's entry.
        let push = Push::read(&history, refs, remote.into_owned(), self.legacy_status.is_some())?;
        let demands = Demands { scope: None, require_task: self.require_task };
        let pushed = judge(&history, &push, demands, context);
        let say = if self.enforce { messages::error } else { messages::warn };
        let failed = |why: String| context.diagnostics.failed_while(self.enforce, why);
        for branch in &pushed {
            match &branch.verdicts {
                Ok(verdicts) => objections(verdicts).into_iter().for_each(say),
                Err(error) => failed(format!("{}: {error:#}", branch.binding)),
            }
        }
        // One check's success is not the old answer if others have their say too.
        let earlier_passed = self.legacy_status.map(|status| status == 0);
        let earlier_passed = earlier_passed.filter(|passed| !(*passed && history.has_other_push_checks()));
        record(&pushed, earlier_passed, context).unwrap_or_else(|error| failed(format!("{error:#}")));
        let passes = pushed.iter().all(|branch| branch.state() <= BoundaryState::Pass);
        match (passes, self.enforce) {
            (true, _) => {}
            (false, true) => messages::error(format_args!(
                "assess refuses this push; amend the commits, push a change to the spec or the policy first, or set {}=1",
                SKIP[0]
            )),
            (false, false) => messages::note("assess only watches; with --enforce it would refuse this push"),
        }
        Ok(passes)
    }
}
