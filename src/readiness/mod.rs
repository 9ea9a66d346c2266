//! May an old check be retired? A false "ready" is the worst fault, so every doubt counts against it.

pub(crate) mod advice;
pub(crate) mod binding_counts;
pub(crate) mod cause;
mod clean_run;
pub(crate) mod divergence;
pub(crate) mod history;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod selector;
pub(crate) mod trait_values;
pub(crate) mod triage;
pub(crate) mod verdict;
