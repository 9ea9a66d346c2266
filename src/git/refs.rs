//! HEAD and the tags.

use std::collections::BTreeMap;

use anyhow::Result;
use bstr::BString;
use git2::{ErrorCode, Oid};
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, OpenRepo, plain};
use crate::disk::path::{as_path, join};
use crate::disk::stamp::{Moment, Stamp};

/// Object ids are in hex.
#[derive(Serialize, Deserialize)]
pub(crate) struct Refs {
    /// `None` before the first commit.
    pub head: Option<String>,
    /// `None` if HEAD is detached.
    pub branch: Option<BString>,
    pub tags: BTreeMap<BString, String>,
}

impl Refs {
    pub fn read(opened: &OpenRepo) -> Result<Self> {
        let (head, repository) = (opened.tip("HEAD")?, &opened.0);
        let branch =
            repository.find_reference("HEAD").ok().and_then(|it| it.symbolic_target_bytes().map(Into::into));
        let mut tags = BTreeMap::new();
        for tag in repository.references_glob("refs/tags/*").map_err(plain)? {
            let tag = tag.map_err(plain)?;
            let id = tag.target().or_else(|| tag.resolve().ok()?.target());
            tags.extend(id.map(|id| (tag.name_bytes().into(), id.to_string())));
        }
        Ok(Self { head, branch, tags })
    }

    /// Describes the move of HEAD since `before`, if it did more than add commits to the same branch.
    pub fn leap_from(&self, before: &Self, OpenRepo(repository): &OpenRepo) -> Option<String> {
        let (from, to) = (before.head.as_deref()?, self.head.as_deref().unwrap_or("no commit"));
        let id = |hex| Oid::from_str_ext(hex, repository.object_format());
        let descends = || repository.graph_descendant_of(id(to)?, id(from)?);
        let is_leap = from != to && !(self.branch == before.branch && descends().unwrap_or(false));
        is_leap.then(|| format!("HEAD moved from {from:.9} to {to:.9}"))
    }
}

impl OpenRepo {
    /// The id that a ref leads to. `None` if there is no such ref.
    pub fn tip(&self, name: &str) -> Result<Option<String>> {
        match self.0.refname_to_id(name) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            id => Ok(Some(id.map_err(plain)?.to_string())),
        }
    }

    pub fn restore_ref(&self, name: &str, hex: &str) -> Result<()> {
        let id = Oid::from_str_ext(hex, self.0.object_format()).map_err(plain)?;
        self.0.reference(name, id, true, "assess: rollback").map(drop).map_err(plain)
    }
}

/// The git command that has stopped halfway, if one has.
pub(crate) fn operation(checkout: &Checkout) -> Option<&'static str> {
    const MARKS: [(&str, &str); 6] = [
        ("rebase-apply/applying", "am"),
        ("rebase-apply", "rebase"),
        ("rebase-merge", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    MARKS
        .into_iter()
        .find(|(mark, _)| as_path(&checkout.git_dir).join(mark).exists())
        .map(|(_, command)| command)
}

/// The stamps of every file that could hold one of the [`Refs`]. While they are unchanged, so are the refs.
#[derive(Serialize, Deserialize)]
pub(crate) struct RefFiles(Option<Vec<(BString, Option<Stamp>)>>);

impl RefFiles {
    pub fn read(checkout: &Checkout, OpenRepo(repository): &OpenRepo, refs: &Refs) -> Self {
        let read = || {
            let head = repository.find_reference("HEAD").ok()?;
            let branch = head.symbolic_target_bytes();
            // A longer chain of names, or a symlink, could change at a link that is not watched.
            let is_direct = head.resolve().is_ok_and(|end| branch.is_none_or(|it| it == end.name_bytes()));
            let common = [&b"config"[..], b"packed-refs", b"reftable/tables.list"].into_iter().chain(branch);
            let common = common.chain(refs.tags.keys().map(|tag| tag.as_slice()));
            let private = [&b"HEAD"[..], b"reftable/tables.list"].map(|name| join(&checkout.git_dir, name));
            let stamped = |place: BString| {
                let stamp = Stamp::of(CWD, &place).ok()?;
                (is_direct && stamp.is_none_or(|it| it.kind().is_file())).then_some((place, stamp))
            };
            common.map(|name| join(&checkout.common_dir, name)).chain(private).map(stamped).collect()
        };
        Self(read())
    }

    pub fn are_untouched(&self, taken: Moment) -> bool {
        let is_same = |(place, before): &(BString, Option<Stamp>)| {
            Stamp::of(CWD, place).is_ok_and(|now| now == *before && now.is_none_or(|it| it.is_settled(taken)))
        };
        self.0.as_ref().is_some_and(|files| files.iter().all(is_same))
    }
}
