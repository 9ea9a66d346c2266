//! Judging commits against their tasks' specs.
