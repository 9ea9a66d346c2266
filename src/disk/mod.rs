//! Plumbing for files, which knows nothing of git or of the log.

pub(crate) mod draft;
pub(crate) mod open;
pub(crate) mod path;
pub(crate) mod sqlite;
pub(crate) mod stamp;
pub(crate) mod sum;
