use anyhow::Result;
use schemars::schema_for;

use super::Exit;
use crate::cli::render::out::Out;

/// Print the JSON Schema of an input, for editors and validators
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  assess schema binding > binding.schema.json")]
pub(super) struct Args {
    /// Which input
    #[arg(value_enum, ignore_case = true)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Input {
    Binding,
    Policy,
    Manifest,
    Record,
}

impl Args {
    pub fn run(self, out: &mut Out) -> Result<Exit> {
        let schema = match self.input {
            Input::Binding => schema_for!(crate::Facts),
            Input::Policy => schema_for!(crate::policy::file::PolicyFile),
            Input::Manifest => schema_for!(crate::task::manifest::Manifest),
            Input::Record => schema_for!(crate::model::record::Record),
        };
        out.line(serde_json::to_string_pretty(&schema)?)?;
        Ok(Exit::Yes)
    }
}
