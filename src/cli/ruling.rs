//! The options that `waiver add` and `resolve` share.

use anyhow::Result;

use super::args::Now;
use crate::model::glob::Wildcard;
use crate::model::text::{not_among, same_name};
use crate::readiness::history::Classes;
use crate::readiness::triage::{Ruling, Selector};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("classes").required(true).multiple(true).args(["old", "new", "all"]))]
pub(super) struct RulingArgs {
    /// The surface
    #[arg(long, value_name = "NAME")]
    surface: String,
    /// Classes with this old answer; * and ? are wildcards
    #[arg(long, value_name = "GLOB", allow_negative_numbers = true)]
    old: Option<Wildcard>,
    /// Classes with this new answer, such as 'unmet:*'
    #[arg(long, value_name = "GLOB", allow_negative_numbers = true)]
    new: Option<Wildcard>,
    /// Every class of the surface
    #[arg(long, conflicts_with_all = ["old", "new"])]
    all: bool,
    /// Who decided [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    now: Now,
}

impl RulingArgs {
    pub fn ruling(self) -> Result<Ruling> {
        let glob =
            |given: Option<Wildcard>| given.map_or_else(|| "*".parse().map_err(anyhow::Error::msg), Ok);
        let selector = Selector { surface: self.surface.into(), old: glob(self.old)?, new: glob(self.new)? };
        let user = || ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let by =
            self.by.or_else(user).unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        Ok(Ruling {
            id: 0,
            log: String::new(),
            selector,
            reason: None,
            by,
            at: self.now.time(),
            until: None,
            revoked_at: None,
        })
    }
}

/// Why a ruling matches no class.
pub(super) fn no_match(selector: &Selector, classes: &Classes) -> String {
    let mut surfaces: Vec<_> = classes.all.keys().map(|key| key.surface.as_str()).collect();
    surfaces.dedup();
    if surfaces.is_empty() {
        "the log has no divergences".to_owned()
    } else if surfaces.iter().any(|surface| same_name(surface, &selector.surface)) {
        "copy the answers from `assess divergences --group`, or end one with * to cover its reasons"
            .to_owned()
    } else {
        not_among("diverging surface", &selector.surface, &surfaces)
    }
}
