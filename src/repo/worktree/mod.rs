//! What changed in a worktree between two moments, and putting it back.
