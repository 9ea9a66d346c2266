use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde_json::Value;

use super::Exit;
use crate::cli::render::out::Out;
use crate::disk::open::write_new;
use crate::github::gh::{self, Gh};
use crate::github::protection::Protection;
use crate::github::{Repository, suggest};
use crate::input::files::{self, is_stdin, read_text};
use crate::input::policy::parse;
use crate::model::text::printable;
use crate::ops::context::Context;
use crate::policy::FILE_NAME;

/// Write a short, commented assess.toml; an existing one is never replaced
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  assess init
  assess init --github OWNER/REPO
  assess init --config /etc/assess/assess.toml")]
pub(super) struct Args {
    /// Match the protection of this repository's default branch, which is fetched through gh
    #[arg(long, value_name = "OWNER/REPO", conflicts_with = "rules")]
    github: Option<Repository>,
    /// Match a branch's rules or protection, as `gh api` printed them; repeat it to give both
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let path = context.named_policy().unwrap_or(Path::new(FILE_NAME));
        let folder = path.parent().unwrap_or(Path::new(""));
        let suggestion = self.protection()?.map(|protection| suggest::policy(protection, folder));
        let text =
            suggestion.as_ref().map_or(include_str!("../../templates/assess.toml"), |made| &made.policy);
        parse(FILE_NAME, text).context("this protection makes no usable policy, so none was written")?;

        let written = write_new(path, text);
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            bail!(
                "{} is already there, and was left as it is; edit it, or name a new file with --config",
                path.display()
            );
        }
        written.with_context(|| format!("cannot write {}", path.display()))?;
        for gap in suggestion.iter().flat_map(|made| &made.gaps) {
            context.diagnostics.warn(gap);
        }
        let next =
            self.github.map_or_else(|| "--help".to_owned(), |repository| format!("--github {repository}"));
        out.line(format_args!(
            "wrote {}; next, try `assess reconcile {next}`",
            printable(&path.to_string_lossy())
        ))?;
        Ok(Exit::Yes)
    }

    fn protection(&self) -> Result<Option<Protection>> {
        if let Some(repository) = &self.github {
            let fetched = Protection::fetch(Gh { timeout: gh::TIMEOUT }, repository);
            return fetched.map(Some).with_context(|| format!("cannot get the protection of {repository}"));
        }
        if self.rules.is_empty() {
            return Ok(None);
        }
        let mut protection = Protection::default();
        for path in &self.rules {
            let text = if is_stdin(path) { files::text(std::io::stdin())? } else { read_text(path)? };
            // `gh api --paginate` prints one array after another.
            let mut answers = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
            answers
                .try_for_each(|answer| protection.add(&answer?))
                .with_context(|| files::cannot_read(path))?;
        }
        protection.note_unseen().map(|()| Some(protection))
    }
}
