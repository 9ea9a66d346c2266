//! Where comparisons come from. Each source gathers facts, builds comparisons and hands them to the store.

pub(crate) mod assessor;
pub(crate) mod audit;
pub(crate) mod boundary_log;
pub(crate) mod context;
pub(crate) mod push;
pub(crate) mod query;
pub(crate) mod reconcile;
pub(crate) mod record;
pub(crate) mod run;
