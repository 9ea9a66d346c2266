//! Reading files and streams into the pure types.

pub(crate) mod agent_event;
pub(crate) mod bindings;
pub(crate) mod files;
mod frame;
pub(crate) mod json;
mod lines;
pub(crate) mod log_files;
pub(crate) mod not_finite;
pub(crate) mod parallel_reader;
pub(crate) mod policy;
