//! Lenient reading on top of serde, for values and keys as hosts really write them.

pub(crate) mod derived;
pub(crate) mod names;
pub(crate) mod read;
pub(crate) mod row;
pub(crate) mod words;
