//! Where and how two recorded values differ.

use compact_str::CompactString;

use crate::de::words::words;

words! {
    /// How a value differs from the old one at one place.
    pub(crate) enum ValueChange {
        Added = "added",
        Removed = "removed",
        Type = "type",
        Order = "order",
        Case = "case",
        Space = "space",
        /// One instant, spelled in two ways.
        SameTime = "same_time",
        Rounding = "rounding",
        Value = "value",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Difference {
    /// A JSON pointer, with `*` for each place in a list and each key that looks like an id.
    pub pointer: CompactString,
    pub change: ValueChange,
}

/// The class of a recorded divergence. It outlives the row, so it holds no values but short words.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ValueClass {
    /// A short word, a flag, `error:KIND`, or else the kind of value, such as `(number)`.
    pub old: CompactString,
    pub new: CompactString,
    /// Sorted and distinct. Empty if a side failed.
    pub differences: Vec<Difference>,
    /// There were too many to list, so no waiver by pointer or kind of change may cover them.
    pub is_cut: bool,
}
