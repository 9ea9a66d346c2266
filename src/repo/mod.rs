//! Real repositories. All git is here.

pub(crate) mod discover;
pub(crate) mod git;
pub(crate) mod history;
pub(crate) mod worktree;
