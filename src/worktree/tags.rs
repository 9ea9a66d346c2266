//! Putting a tag back.

use anyhow::Result;
use bstr::BString;

use super::checkout::plain;
use super::path::join;
use super::rescue::Rescue;
use super::snapshot::Repo;

pub(super) fn retag(repo: &Repo, tag: &BString, rescue: &mut Rescue) -> Result<()> {
    let (repository, name) = (repo.checkout.open()?, str::from_utf8(tag)?);
    if let Ok(moved) = repository.refname_to_id(name) {
        rescue.write(&join(b"git/", &repo.checkout.prefix), tag, format!("{moved}\n").as_bytes())?;
    }
    let id = repo.checkout.id(&repo.refs.tags[tag])?;
    repository.reference(name, id, true, "assess: rollback").map(drop).map_err(plain)
}
