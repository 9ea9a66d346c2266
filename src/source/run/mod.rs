//! Supervised runs.
