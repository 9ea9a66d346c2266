//! What a job may write, and what it wrote.

use compact_str::CompactString;

use super::glob::{Grant, Pattern, WidePattern};
use crate::de::row::row;

row! {
    /// What a job may write: its own lists, or the name of a role, group or layer in the policy.
    pub(crate) struct Scope: Strict {
        /// Paths that may be written. Absent means anywhere, and `[]` means read-only.
        writes: Option<Vec<Pattern>>,
        /// As `writes`, but `*` and `?` also match `/`, as in a task spec.
        allowed_paths: Option<Vec<WidePattern>>,
        /// Folders that may be filled with files that git ignores.
        build_outputs: Vec<Grant>,
        /// Paths that may never be written. `*` and `?` also match `/`.
        denied: Vec<WidePattern>,
        /// A role under `[boundary.roles]`.
        #[schemars(with = "Option<String>")]
        role: Option<CompactString>,
        /// A group under `[boundary.groups]`.
        #[schemars(with = "Option<String>")]
        group: Option<CompactString>,
        /// A layer under `[boundary.layers]`.
        #[schemars(with = "Option<String>")]
        layer: Option<CompactString>,
    }
}

impl Scope {
    pub fn may_write(&self, path: &str) -> bool {
        (self.writes.is_none() && self.allowed_paths.is_none())
            || self.writes.iter().flatten().any(|pattern| pattern.matches(path))
            || self.allowed_paths.iter().flatten().any(|pattern| pattern.matches(path))
    }

    /// The patterns that may be written, or `None` for anywhere.
    pub fn writable(&self) -> Option<Vec<&str>> {
        let writes = self.writes.iter().flatten().map(Pattern::as_str);
        let allowed = self.allowed_paths.iter().flatten().map(WidePattern::as_str);
        (self.writes.is_some() || self.allowed_paths.is_some()).then(|| writes.chain(allowed).collect())
    }

    /// How many of `role`, `group` and `layer` it gives.
    pub fn names(&self) -> usize {
        [&self.role, &self.group, &self.layer].into_iter().flatten().count()
    }
}

/// Such as "may write src/**, docs/**".
impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 8;
        match self.writable().as_deref() {
            None => f.write_str("may write anywhere"),
            Some([]) => f.write_str("is read-only"),
            Some(all) if all.len() <= SHOWN => write!(f, "may write {}", all.join(", ")),
            Some(all) => write!(f, "may write {} and {} more", all[..SHOWN].join(", "), all.len() - SHOWN),
        }
    }
}

row! {
    /// A path that was written. `dir/` stands for a whole folder.
    #[schemars(extend("required" = ["path"]))]
    pub(crate) struct Change: Short {
        #[schemars(with = "String")]
        path: CompactString,
        /// Git ignores it.
        ignored: bool,
        /// It is in the index, or in HEAD before or after.
        tracked: bool,
        /// Where it was, if it was renamed.
        #[serde(rename = "previousPath")]
        #[schemars(with = "Option<String>")]
        previous_path: Option<CompactString>,
    }
}

row! {
    /// Where `reconcile` finds the changes itself: a `snapshot`, or a `path` and a `base`.
    pub(crate) struct Worktree: Strict {
        /// A file from `assess boundary snapshot`, whose frozen scope is used.
        snapshot: Option<String>,
        /// A checkout.
        path: Option<String>,
        /// The revision whose merge base with HEAD the checkout is compared with.
        base: Option<String>,
    }
}

/// The name in a title's leading `[Layer]`.
pub(crate) fn layer_of(title: &str) -> Option<&str> {
    Some(title.trim_start().strip_prefix('[')?.split_once(']')?.0.trim())
}
