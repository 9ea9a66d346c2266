//! What the commands do. An operation returns its result and reports diagnostics; it never prints or exits.

pub(crate) mod agent;
pub(crate) mod assessor;
pub(crate) mod audit;
pub(crate) mod boundary_log;
pub(crate) mod context;
pub(crate) mod github;
pub(crate) mod push;
pub(crate) mod query;
pub(crate) mod reconcile;
pub(crate) mod record;
pub(crate) mod rulings;
pub(crate) mod run;

pub(crate) fn none_rejected(rejected: u64) -> anyhow::Result<()> {
    let records = crate::model::text::count(rejected, "record");
    anyhow::ensure!(rejected == 0, "{records} rejected; every other one is stored");
    Ok(())
}
