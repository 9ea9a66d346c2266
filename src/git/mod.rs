//! Every question to git, whether libgit2 or the `git` program answers it.

pub(crate) mod discover;
pub(crate) mod history;
pub(crate) mod hooks;
pub(crate) mod program;
