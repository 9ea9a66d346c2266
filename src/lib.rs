//! Runs one assessment beside your old checks, and logs where they disagree.
//!
//! - [`assess`] is the pure function: [`Facts`], a [`Policy`] and a [`Time`] in, an [`Assessment`] out.
//! - [`Shadow`] runs any new code beside the old, off the caller's thread, and logs the differences.
//!
//! The `assess` command writes and reads the log, and says when an old check may be retired.

// Pure: no files, environment, clock, processes, SQLite or git. Each imports only those before it.
mod de;

mod model;

mod policy;

mod assessment;

mod compare;

mod readiness;

// The outside world. Each imports pure modules only, but `git` also `process`, and `worktree` also `git`.
mod clock;
mod diagnostics;
mod disk;
mod git;
mod input;
mod panic_guard;
mod process;
mod store;
mod task;
mod worktree;

// On top.
#[doc(hidden)]
pub mod cli;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzz;
mod ops;
mod shadow;

pub use assessment::boundary::{Boundary, BoundaryState, Breach, Cause};
pub use assessment::gate::{Gate, GateState, Missing, PullGate};
pub use assessment::liveness::{Liveness, LivenessState, WakeSource};
pub use assessment::worker::{Worker, WorkerState};
pub use assessment::{Assessment, assess};
pub use model::facts::Facts;
pub use model::time::Time;
pub use policy::file::Decider;
pub use policy::{Policy, PolicyError};
pub use shadow::{Shadow, ShadowBuilder};
