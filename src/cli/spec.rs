use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};

use super::Exit;
use crate::cli::messages;
use crate::cli::render::out::Out;
use crate::disk::open::write_new;
use crate::git::discover::worktree_root;
use crate::model::glob::WidePattern;
use crate::model::text::printable;
use crate::ops::context::Context;
use crate::ops::push::rules::specs_folder;
use crate::task::draft;
use crate::task::spec::Spec;

const EXAMPLES: &str = "\
Examples:
  assess spec new --title 'Add a search page' --allowed-paths 'site/search/** *.css'
  assess spec new --title '[Atlas] Describe the search page'";

/// Work with task specs, which say what a task's commits may write
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a spec with a new task id into the policy's folder of specs, and print its path
    #[command(after_help = EXAMPLES)]
    New {
        /// What the task is. Without --allowed-paths, a leading [Layer] gives the scope
        #[arg(long, allow_hyphen_values = true)]
        title: String,
        /// Patterns with spaces between them; '' for a read-only task
        #[arg(long, value_name = "GLOBS")]
        allowed_paths: Option<Vec<String>>,
        /// The repository
        #[arg(long, value_name = "DIR", default_value = ".")]
        repo: PathBuf,
    },
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let Command::New { title, allowed_paths, repo } = self.command;
        let title = printable(title.trim());
        ensure!(!title.is_empty(), "--title is empty; say what the task is");
        let paths = allowed_paths.as_deref().map(patterns).transpose()?;
        let (root, policy) = (worktree_root(&repo)?, context.within(&repo).policy()?.policy);

        let id = format!("{:08x}", RandomState::new().hash_one(&title) as u32);
        let text = draft::text(&id, &title, paths.as_deref());
        let scope = Spec::parse(&text).and_then(|spec| spec.scope(&policy, None));
        if let Err((_, why)) = &scope {
            messages::warn(format_args!("this task's commits will be `unknown`: {why}"));
        }
        let folder = root.join(specs_folder(&policy).map_err(|why| anyhow!(why))?);
        let path = folder.join(draft::file_name(&id, &title));
        write_new(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;

        let here = std::env::current_dir().unwrap_or_default();
        out.line(path.strip_prefix(here).unwrap_or(&path).display())?;
        if let Ok(scope) = scope {
            messages::note(format_args!("the task {scope}; put [task:{id}] in its commit messages"));
        }
        Ok(Exit::Yes)
    }
}

/// A comma before a space is how people write lists, and is never meant as part of a name.
fn patterns(lists: &[String]) -> Result<Vec<WidePattern>> {
    let words = lists.iter().flat_map(|list| list.split_whitespace());
    words
        .map(|word| word.trim_end_matches(',').parse().map_err(|why| anyhow!("--allowed-paths: {why}")))
        .collect()
}
