//! Every question to git, whether libgit2 or the `git` program answers it.

pub(crate) mod checkout;
pub(crate) mod config;
pub(crate) mod converted;
mod diffs;
pub(crate) mod discover;
mod guard;
pub(crate) mod history;
pub(crate) mod hooks;
pub(crate) mod ignore;
pub(crate) mod index;
pub(crate) mod lost;
pub(crate) mod managers;
mod program;
pub(crate) mod reflogs;
pub(crate) mod refs;
