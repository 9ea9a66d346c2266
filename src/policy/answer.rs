//! The seven answers of an assessment that an old check can be compared with.

use crate::de::words::words;

words! {
    /// Each is also a surface of the same name.
    pub(crate) enum Answer {
        Gate = "gate",
        Decision = "gate.decision",
        Ready = "gate.ready",
        Worker = "worker",
        Liveness = "liveness",
        Stuck = "liveness.stuck",
        Boundary = "boundary",
    }
}

impl Answer {
    /// The words that it can be compared by. `unknown` is left out, because it counts as undecided.
    pub fn words(self) -> &'static [&'static str] {
        match self {
            Self::Gate => &["met", "unmet"],
            Self::Decision => &["none", "project", "user"],
            Self::Ready | Self::Stuck => &["true", "false"],
            Self::Worker => &["running", "hung", "parked", "finished", "failed", "stopped", "none"],
            Self::Liveness => &["ending", "live", "held", "stalled", "parked", "idle", "quiet"],
            Self::Boundary => &["pass", "breach"],
        }
    }

    /// Whether it lets something through or refuses it. If so, its words run from the loosest to the strictest.
    pub fn permits(self) -> bool {
        matches!(self, Self::Gate | Self::Decision | Self::Ready | Self::Boundary)
    }

    /// Whether a legacy `true` and `false` stand for its two words.
    pub fn takes_flags(self) -> bool {
        matches!(self, Self::Gate | Self::Boundary)
    }
}
