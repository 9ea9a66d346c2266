//! Runs one assessment beside your old checks, and logs where they disagree.
//!
//! - [`assess`] is the pure function: [`Facts`], a [`Policy`] and a [`Time`] in, an [`Assessment`] out.
//! - [`Shadow`] runs any new code beside the old, off the caller's thread, and logs the differences.
//!
//! The `assess` command writes and reads the log, and says when an old check may be retired.
//! It is the default feature, `cli`. A host can leave it out, and ask for `shadow` if it wants `Shadow`.

// The smaller builds use only a part of the modules that they share with the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, rustdoc::broken_intra_doc_links))]

// Pure: no files, environment, clock, processes, SQLite or git. Each imports only those before it.
mod de;

mod model;

mod policy;

mod assessment;

#[cfg(feature = "shadow")]
mod compare;

#[cfg(feature = "shadow")]
mod readiness;

#[cfg(feature = "cli")]
mod why;

// Tools, and the outside world. DESIGN.md says which may import which.
#[cfg(feature = "shadow")]
mod clock;
#[cfg(feature = "shadow")]
mod diagnostics;
#[cfg(feature = "cli")]
mod disk;
#[cfg(feature = "cli")]
mod git;
#[cfg(feature = "cli")]
mod github;
#[cfg(feature = "cli")]
mod input;
#[cfg(feature = "shadow")]
mod panic_guard;
#[cfg(feature = "shadow")]
mod proc_stat;
#[cfg(feature = "cli")]
mod process;
#[cfg(feature = "shadow")]
mod store;
#[cfg(feature = "cli")]
mod task;
#[cfg(feature = "cli")]
mod worktree;

// On top.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(all(feature = "cli", any(fuzzing, test)))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(feature = "cli")]
mod ops;
#[cfg(feature = "shadow")]
mod shadow;

pub use assessment::boundary::{Boundary, BoundaryState, Breach, Cause};
pub use assessment::gate::{
    Dropped, DroppedReview, Excuse, ExcusedCheck, Gate, GateState, Missing, PullGate,
};
pub use assessment::liveness::{Liveness, LivenessState, WakeSource};
pub use assessment::worker::{Worker, WorkerState};
pub use assessment::{Assessment, assess};
pub use model::facts::Facts;
pub use model::scope::ChangeKind;
pub use model::time::Time;
pub use policy::gate::Decider;
pub use policy::{Policy, PolicyError};
#[cfg(feature = "shadow")]
pub use shadow::{Experiment, Shadow, ShadowBuilder};
