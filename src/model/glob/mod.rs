//! Patterns over paths and names.

mod foreign;
mod grant;
mod matcher;
mod path;
mod pattern;
mod shortlist;
mod wildcard;

pub(crate) use grant::Grant;
pub(crate) use matcher::Matcher;
pub(crate) use path::{has_dotted_or_empty_segment, is_absolute, is_folder, normal, readings, segments};
pub(crate) use pattern::{Pattern, WidePattern};
pub(crate) use shortlist::{Clue, Shortlist};
pub(crate) use wildcard::Wildcard;
