//! Why do the two answers differ? Diverging bindings are set against agreeing ones, and edits are tried on both.
//!
//! `collect` samples the log into `case`s, and `group` sorts those by what has to be explained. For each group,
//! `causes` runs a `search` over traits and tries what `propose` offers. `plan` repeats that, edit after edit.
//!
//! Each trait, pair of traits and edit gets Fisher's exact test, on one case a binding. A surface's allowance for a
//! false cause is divided among its groups and candidates. Once a cause is found, its bindings are taken out and the
//! search goes on. `brief` is never a cause, since an old check that errs at random is brief too.

mod case;
mod causes;
mod chance;
pub(crate) mod collect;
pub(crate) mod edit;
mod group;
pub(crate) mod learn;
mod noise;
mod places;
pub(crate) mod plan;
mod propose;
pub(crate) mod report;
mod sampler;
mod search;
mod trial;
