//! A file that a pull changes, as `gh`, GraphQL or REST gives it.

use compact_str::CompactString;

use crate::de::row::row;
use crate::de::words::words;

row! {
    pub(crate) struct File: Short, then File::settle {
        #[schemars(with = "Option<String>")]
        path: Option<CompactString>,
        change_type as "changeType": Option<ChangeType>,
        /// Where a renamed file was. `gh` does not give it.
        #[schemars(with = "Option<String>")]
        previous_path as "previousPath": Option<CompactString>,
        #[serde(skip_serializing)]
        additions: Option<u64>,
        #[serde(skip_serializing)]
        status: Option<ChangeType>,
        #[serde(skip_serializing)]
        #[schemars(with = "Option<String>")]
        filename: Option<CompactString>,
        #[serde(skip_serializing)]
        #[schemars(with = "Option<String>")]
        previous_filename: Option<CompactString>,
    }
}

impl File {
    /// Moves what REST says to where `gh` says it.
    fn settle(&mut self) -> Result<(), String> {
        if let Some(path) = &self.filename {
            self.path.get_or_insert_with(|| path.clone());
        }
        if let Some(path) = self.previous_filename.take() {
            self.previous_path.get_or_insert(path);
        }
        let is_from_github = self.additions.take().is_some();
        self.change_type =
            self.change_type.or(self.status.take()).or(is_from_github.then_some(ChangeType::Hidden));
        Ok(())
    }

    pub fn is_from_rest(&self) -> bool {
        self.filename.is_some()
    }
}

words! {
    pub(crate) enum ChangeType {
        Added = "ADDED",
        Modified = "MODIFIED",
        Deleted = "DELETED",
        Removed = "REMOVED",
        Copied = "COPIED",
        Changed = "CHANGED",
        Unchanged = "UNCHANGED",
        Renamed = "RENAMED",
        /// GitHub listed the file without saying, so it may have been renamed.
        Hidden = "HIDDEN",
        Other = "OTHER",
    } else Other
}

/// Why a pull may change paths that are not in its list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileGap {
    Absent,
    Short,
    RenamedFromNowhere,
    RenamesHidden,
}

impl FileGap {
    /// What is wrong, and how to get a whole list.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Absent => "`files` was not given",
            Self::Short => "it may be cut short; send every path with changedFiles, or use --github",
            Self::RenamedFromNowhere => "a renamed file lacks its previousPath; send it, or use --github",
            Self::RenamesHidden => {
                "without GitHub's changeType, renames are hidden; send it, use --github, or a gh from March 2026 or later"
            }
        }
    }
}
