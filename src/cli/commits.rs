use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::annotations::{Annotations, VerdictFormat};
use super::scope::ScopeArgs;
use crate::assessment::boundary::BoundaryState;
use crate::cli::render::out::Out;
use crate::cli::render::screen::Screen;
use crate::cli::render::tasks;
use crate::git::history::RepoHistory;
use crate::ops::context::Context;
use crate::ops::push::rules::PolicyPicker;
use crate::ops::push::{Demands, judge_range};

/// Judge each commit by the specs of the tasks that its message names as [task:ID], or by one scope
///
/// Exits 0 for pass or when no commit names a task, 1 for a breach, and 2 for unknown or a failure.
///
/// --json has state and commits, oldest first. Each has commit, tasks, state, breaches as in an audit, and
/// unknown_because if it is unknown.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  assess boundary commits origin/main..HEAD
  assess boundary commits 'HEAD^!' --json
  assess boundary commits origin/main..HEAD --writes 'docs/**'")]
pub(super) struct Args {
    /// Commits, as for git log. In BASE..TIP, the specs and the policy that BASE has rule
    range: String,
    /// The repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How to print the verdict
    #[arg(long, value_enum, ignore_case = true, default_value_t, conflicts_with = "json")]
    format: VerdictFormat,
    /// A commit that names no task is a breach
    #[arg(long)]
    require_task: bool,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let history = RepoHistory::open(&self.repo)?;
        let range = history.range(&self.range)?;
        let context = &context.within(&self.repo);
        let base = range.bases.first().map(|base| base.commit);
        let policy = || PolicyPicker::new(&history, &range.bases, context)?.at_base();
        let scope = self.scope.for_commits(&self.repo, base, policy)?;
        let demands = Demands { scope: scope.as_ref(), require_task: self.require_task };
        let verdicts = judge_range(&history, range, demands, context)?;
        if self.json {
            out.json(&verdicts)?;
        } else if self.format == VerdictFormat::Github {
            out.line(Annotations::of_commits(&verdicts).publish(false))?;
        } else {
            out.line(tasks::commits(Screen::detect(), &verdicts))?;
        }
        Ok(match verdicts.state {
            BoundaryState::None | BoundaryState::Pass => Exit::Yes,
            BoundaryState::Breach => Exit::No,
            BoundaryState::Unknown => Exit::Failure,
        })
    }
}
