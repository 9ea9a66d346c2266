//! What a job may write, and what it wrote.

use compact_str::CompactString;

use super::git_grant::{ConfigKey, HookName, allows_all};
use super::glob::{Grant, Pattern, WidePattern};
use crate::de::row::row;
use crate::de::words::words;

/// Whoever writes here decides what CI runs, and with which secrets.
pub(crate) const WORKFLOWS: &str = ".github/workflows";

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
        /// Keys of the repository's git configuration that may be changed.
        git_config: Vec<ConfigKey>,
        /// Git hooks that may be written.
        git_hooks: Vec<HookName>,
        /// New files may be made wherever git ignored them at the snapshot.
        new_ignored: bool,
        /// Denies `.github/workflows/` in any letter case, and a file or link at `.github`.
        deny_workflows: bool,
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

    /// Whether the path is in one of its build-output folders.
    pub fn grants_output(&self, path: &str) -> bool {
        self.build_outputs.iter().any(|grant| grant.matches(path))
    }

    pub fn denial_of(&self, path: &str) -> Option<&WidePattern> {
        self.denied.iter().find(|denial| denial.guards(path))
    }

    /// Whether it allows this change to one of git's own files. `settings` are the keys that changed in it.
    pub fn may_write_in_git(&self, path: &str, settings: &[CompactString]) -> bool {
        match path.strip_prefix(".git/") {
            Some("config" | "config.worktree") => allows_all(&self.git_config, settings),
            Some(inside) => self.git_hooks.iter().any(|hook| hook.matches(inside)),
            None => false,
        }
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

words! {
    /// What happened to a path.
    pub enum ChangeKind {
        /// Nothing was there before.
        Created = "created",
        /// It is still there.
        Modified = "modified",
        /// It is gone.
        Deleted = "deleted",
    }
}

impl ChangeKind {
    pub(crate) fn between(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, _) => Self::Created,
            (true, true) => Self::Modified,
            (true, false) => Self::Deleted,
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
        #[schemars(with = "Option<String>")]
        previous_path as "previousPath": Option<CompactString>,
        /// What happened to it.
        change: Option<ChangeKind>,
        /// For git's configuration file, the keys that changed.
        #[schemars(with = "Vec<String>")]
        git_config: Vec<CompactString>,
    }
}

impl Change {
    /// Git ignores it and does not track it.
    pub fn is_never_committed(&self) -> bool {
        self.ignored && !self.tracked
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

/// Whether it is under [`WORKFLOWS`]. Letter case is ignored, as some file systems ignore it.
pub(crate) fn is_workflow(path: &str) -> bool {
    path.split_at_checked(WORKFLOWS.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(WORKFLOWS) && (rest.is_empty() || rest.starts_with('/'))
    })
}

/// The name in a title's leading `[Layer]`.
pub(crate) fn layer_of(title: &str) -> Option<&str> {
    Some(title.trim_start().strip_prefix('[')?.split_once(']')?.0.trim())
}
