use anyhow::Result;

use crate::harness::Bench;

pub fn bench(_: &Bench) -> Result<()> {
    Ok(())
}
