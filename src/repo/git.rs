//! Running the `git` program.
