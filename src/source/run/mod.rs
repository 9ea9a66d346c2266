//! Supervised runs.

pub(crate) mod preflight;
