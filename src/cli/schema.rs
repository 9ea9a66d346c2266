use anyhow::Result;
use schemars::generate::SchemaSettings;
use schemars::schema_for;

use super::Exit;
use crate::cli::render::answer::EvalLine;
use crate::cli::render::out::Out;

/// Print the JSON Schema of an input, or of eval's output
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  assess schema binding > binding.schema.json")]
pub(super) struct Args {
    /// Which one
    #[arg(value_enum, ignore_case = true)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Input {
    Binding,
    Policy,
    Manifest,
    Record,
    Assessment,
}

impl Args {
    pub fn run(self, out: &mut Out) -> Result<Exit> {
        let schema = match self.input {
            Input::Binding => schema_for!(crate::Facts),
            Input::Policy => schema_for!(crate::policy::file::PolicyFile),
            Input::Manifest => schema_for!(crate::task::manifest::Manifest),
            Input::Record => schema_for!(crate::model::record::Record),
            Input::Assessment => {
                SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<EvalLine>()
            }
        };
        out.line(serde_json::to_string_pretty(&schema)?)?;
        Ok(Exit::Yes)
    }
}
