//! The one place that every failure of a `Shadow` reaches.

use std::io::Write;
use std::sync::Arc;

use crate::diagnostics::{Diagnostic, Handler, stderr_has_room};
use crate::panic_guard::contain;

#[derive(Clone)]
pub(super) enum OnFailure {
    StandardError,
    Host(Arc<dyn Fn(&str) + Send + Sync>),
}

impl Handler for OnFailure {
    fn handle(&self, diagnostic: Diagnostic) {
        match self {
            Self::StandardError => drop(std::io::stderr().write_all(format!("{diagnostic}\n").as_bytes())),
            Self::Host(report) => drop(contain(|| report(&diagnostic.message))),
        }
    }

    fn has_room(&self) -> bool {
        matches!(self, Self::Host(_)) || stderr_has_room()
    }
}

impl std::fmt::Debug for OnFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if matches!(self, Self::Host(_)) { "Host" } else { "StandardError" })
    }
}
