use anyhow::Result;

use super::Exit;
use crate::render::out::Out;
use crate::source::context::Context;

#[derive(clap::Args)]
pub(super) struct Args {}

impl Args {
    pub fn run(self, _: &Context, _: &mut Out) -> Result<Exit> {
        anyhow::bail!("this command is not built yet")
    }
}
