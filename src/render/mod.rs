//! Turning results into text for people and for other programs.

pub(crate) mod boundary;
pub(crate) mod out;
pub(crate) mod screen;
pub(crate) mod summary;
pub(crate) mod tasks;
