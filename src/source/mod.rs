//! Where comparisons come from. Each source gathers facts, builds comparisons and hands them to the store.

pub(crate) mod audit;
pub(crate) mod boundary_log;
mod commands;
pub(crate) mod context;
pub(crate) mod intake;
pub(crate) mod messages;
mod observe;
pub(crate) mod progress;
pub(crate) mod push;
pub(crate) mod query;
mod quiet;
pub(crate) mod reconcile;
pub(crate) mod record;
pub(crate) mod run;
pub(crate) mod shadow;
pub(crate) mod sidecar;
mod sink;
