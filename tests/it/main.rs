//! Tests of the built command and the public library, on real files, logs, repositories and processes.
#![expect(
    clippy::unwrap_used,
    clippy::panic,
    clippy::print_stderr,
    reason = "a test's helpers fail as the test does"
)]

mod absence;
mod agent;
mod annotations;
mod assessment;
mod audit;
mod background;
mod backup;
mod ci_recipe;
mod clients;
mod commands;
mod commits;
mod concurrency;
mod divergences;
mod docs;
mod eval;
mod evidence;
mod faults;
mod gate;
mod github;
mod histories;
mod hook;
mod layers;
mod log;
mod loss_notes;
mod managers;
mod manifest;
mod merges;
mod properties;
mod readiness;
mod reconcile;
mod record;
mod replay;
mod repo;
mod reports;
mod rules;
mod run;
mod samples;
mod setup;
mod shadow;
mod sidecar;
mod spec;
mod support;
mod tools;
mod why;
