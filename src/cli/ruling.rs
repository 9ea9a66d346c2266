//! The options that `waiver add` and `resolve` share.

use anyhow::Result;

use super::args::Now;
use super::listing::ConditionArgs;
use crate::compare::difference::ValueChange;
use crate::model::glob::Wildcard;
use crate::readiness::selector::{Narrowing, PointerPattern, Selector};
use crate::readiness::triage::{Reach, Ruling};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("classes").required(true).multiple(true).args(["old", "new", "all", "when", "unless", "binding", "differs", "change"]))]
pub(super) struct RulingArgs {
    /// The surface
    #[arg(long, value_name = "NAME")]
    surface: String,
    /// Classes with this old answer, recorded value or kind of value; * and ? are wildcards
    #[arg(long, value_name = "GLOB", allow_negative_numbers = true)]
    old: Option<Wildcard>,
    /// Classes with this new answer. A waiver for unmet:draft covers that reason and no other
    #[arg(long, value_name = "GLOB", allow_negative_numbers = true)]
    new: Option<Wildcard>,
    #[command(flatten)]
    conditions: ConditionArgs,
    /// Only these bindings
    #[arg(long, value_name = "GLOB")]
    binding: Option<Wildcard>,
    /// Only differences of recorded values at this JSON pointer, such as '/items/*/price'. A last ** is all below, and '' the whole value. Repeat it for more
    #[arg(long, value_name = "POINTER")]
    differs: Vec<PointerPattern>,
    /// Only differences of this kind: added, removed, type, order, case, space, same_time, rounding or value
    #[arg(long, value_name = "KIND")]
    change: Vec<ValueChange>,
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
        let narrowing = Narrowing {
            conditions: self.conditions.of_divergences()?,
            binding: self.binding,
            differs: self.differs,
            change: self.change,
        };
        let selector =
            Selector { surface: self.surface.into(), old: glob(self.old)?, new: glob(self.new)?, narrowing };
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
            reach: Reach::default(),
        })
    }
}
