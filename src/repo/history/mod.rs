//! Commits, pushes and the pre-push hook's files.
