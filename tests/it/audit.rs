//! `boundary snapshot`, `boundary audit` and `worktree` in a binding.
