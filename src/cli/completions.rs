use anyhow::Result;
use clap::CommandFactory;

use super::{Cli, Exit};
use crate::cli::render::out::Out;

/// Print a script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  assess completions bash > ~/.local/share/bash-completion/completions/assess")]
pub(super) struct Args {
    /// Which shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, out: &mut Out) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "assess", &mut script);
        out.line(String::from_utf8(script)?.trim_end())?;
        Ok(Exit::Yes)
    }
}
