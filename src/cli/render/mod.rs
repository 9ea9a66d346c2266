//! Turning results into text for people and for other programs.

/// A table's row, from cells and anything that can be displayed.
macro_rules! cells {
    ($($value:expr),+ $(,)?) => { [$($crate::cli::render::screen::IntoCell::into_cell(&$value)),+] };
}

pub(crate) mod answer;
pub(crate) mod bindings;
pub(crate) mod boundary;
pub(crate) mod divergences;
pub(crate) mod explain;
pub(crate) mod out;
pub(crate) mod readiness;
pub(crate) mod replay;
pub(crate) mod screen;
pub(crate) mod summary;
pub(crate) mod tasks;
pub(crate) mod why;
