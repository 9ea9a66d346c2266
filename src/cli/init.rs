use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context as _, Result, bail};

use super::Exit;
use crate::cli::render::out::Out;
use crate::model::text::printable;
use crate::ops::context::Context;
use crate::policy::FILE_NAME;

/// Write a short, commented assess.toml; an existing one is never replaced
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  assess init
  assess init --config /etc/assess/assess.toml")]
pub(super) struct Args {}

impl Args {
    pub fn run(self, context: &Context, out: &mut Out) -> Result<Exit> {
        let path = context.named_policy().unwrap_or(Path::new(FILE_NAME));
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| {
            std::fs::File::create_new(path)?.write_all(include_bytes!("../../templates/assess.toml"))
        });
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            bail!(
                "{} is already there, and was left as it is; edit it, or name a new file with --config",
                path.display()
            );
        }
        written.with_context(|| format!("cannot write {}", path.display()))?;
        out.line(format_args!(
            "wrote {}; next, try `assess reconcile --help`",
            printable(&path.to_string_lossy())
        ))?;
        Ok(Exit::Yes)
    }
}
