//! Tests of the built command and the public library, on real files, logs, repositories and processes.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail as the test does")]

mod audit;
mod commits;
mod hook;
mod manifest;
mod repo;
mod run;
mod spec;
mod support;
