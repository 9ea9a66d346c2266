//! Reading files and streams into the pure types.

pub(crate) mod bindings;
pub(crate) mod files;
mod frame;
pub(crate) mod json;
pub(crate) mod parallel_reader;
pub(crate) mod policy;
