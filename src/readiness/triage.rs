//! Waivers and resolutions, and the status that they give a class.

use compact_str::CompactString;
use serde::Serialize;

use crate::compare::evidence::{ClassKey, Seen};
use crate::de::words::words;
use crate::model::glob::Wildcard;
use crate::model::text::{is_unprintable, same_name, shell_word};
use crate::model::time::Time;

words! {
    /// The most urgent first.
    pub(crate) enum Status {
        /// Seen again after it was resolved.
        Regressed = "regressed",
        Open = "open",
        /// The difference is intended.
        Waived = "waived",
        Resolved = "resolved",
    }
}

impl Status {
    pub fn is_open(self) -> bool {
        self <= Self::Open
    }
}

/// Which of a surface's classes a ruling is about.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Selector {
    pub surface: CompactString,
    pub old: Wildcard,
    pub new: Wildcard,
}

impl Selector {
    pub fn covers(&self, class: &ClassKey) -> bool {
        same_name(&self.surface, &class.surface)
            // Anything may be in the overflow class, so only a ruling on everything covers it.
            && if class.is_overflow() {
                self.old.as_str() == "*" && self.new.as_str() == "*"
            } else {
                self.old.matches(&class.old) && self.new.matches(&class.new)
            }
    }

    /// The options that select just this class.
    pub fn options_for(class: &ClassKey) -> String {
        let surface = option("surface", &class.surface);
        if class.is_overflow() {
            return format!("{surface} --all");
        }
        format!("{surface} {} {}", exactly("old", &class.old), exactly("new", &class.new))
    }
}

/// An option whose glob matches this text. A character that cannot be printed, and so not pasted, becomes `?`.
pub(super) fn exactly(name: &str, text: &str) -> String {
    option(name, &Wildcard::escape(text).replace(is_unprintable, "?"))
}

/// An option and its value, for a command that is printed.
pub(crate) fn option(name: &str, value: &str) -> String {
    format!("--{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, shell_word(value))
}

/// A waiver, or a resolution.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Ruling {
    pub id: i64,
    /// The log that holds it, in which its id is unique.
    pub log: String,
    #[serde(flatten)]
    pub selector: Selector,
    /// Only a waiver has one.
    pub reason: Option<String>,
    pub by: String,
    pub at: Time,
    pub until: Option<Time>,
    pub revoked_at: Option<Time>,
}

words! {
    pub(crate) enum WaiverState { Active = "active", Expired = "expired", Revoked = "revoked", }
}

impl Ruling {
    pub fn state(&self, now: Time) -> WaiverState {
        match (self.revoked_at, self.until) {
            (Some(_), _) => WaiverState::Revoked,
            (None, Some(until)) if until <= now => WaiverState::Expired,
            _ => WaiverState::Active,
        }
    }
}

#[derive(Default)]
pub(crate) struct Rulings {
    pub waivers: Vec<Ruling>,
    pub resolutions: Vec<Ruling>,
}

impl Rulings {
    pub fn status(&self, class: &ClassKey, seen: Seen, now: Time) -> Status {
        let resolutions = self.resolutions.iter().filter(|ruling| ruling.selector.covers(class));
        match resolutions.map(|ruling| ruling.at).max() {
            Some(resolved) if seen.last_seen <= resolved => Status::Resolved,
            _ if self.waiver(class, now).is_some() => Status::Waived,
            Some(resolved) if seen.first_seen <= resolved => Status::Regressed,
            _ => Status::Open,
        }
    }

    pub fn waiver(&self, class: &ClassKey, now: Time) -> Option<&Ruling> {
        self.waivers
            .iter()
            .rfind(|waiver| waiver.state(now) == WaiverState::Active && waiver.selector.covers(class))
    }

    pub fn last_resolve(&self, surface: &str) -> Option<Time> {
        self.resolutions
            .iter()
            .filter(|ruling| same_name(&ruling.selector.surface, surface))
            .map(|ruling| ruling.at)
            .max()
    }
}
