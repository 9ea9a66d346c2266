//! Putting index entries and refs back.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use bstr::{BString, ByteSlice};

use super::rescue::Rescue;
use crate::disk::path::join;
use crate::git::index::{GITLINK, INTENT_TO_ADD, Index, IndexEntry, SKIP_WORKTREE, update_index};
use crate::worktree::backups::Backups;
use crate::worktree::snapshot::repo::Repo;

/// Returns the paths that could not be restored, each with the reason. Paths start at the repository's own root.
pub(super) fn restage<'a>(
    repo: &Repo,
    paths: &BTreeSet<&'a [u8]>,
    backups: &Backups,
    rescue: &mut Rescue,
) -> Result<Vec<(&'a [u8], anyhow::Error)>> {
    let checkout = &repo.checkout;
    let (repository, index) = (checkout.open()?, Index::read(checkout)?);
    let (before, now) = (repo.index.entries(), index.entries());
    let is_blob = |entry: &&IndexEntry<'_>| entry.mode != GITLINK && entry.flags & INTENT_TO_ADD == 0;
    let mut prepare = |path: &[u8]| {
        // A partial clone may never have fetched the blobs that a sparse checkout leaves out.
        for entry in before.of(path).iter().filter(is_blob).filter(|it| it.flags & SKIP_WORKTREE == 0) {
            repository.ensure_blob(entry.id, || repo.blob(&repository, entry.id, backups))?;
        }
        let is_kept = |entry: &&IndexEntry<'_>| before.of(path).iter().any(|kept| kept.id == entry.id);
        for entry in now.of(path).iter().filter(is_blob).filter(|entry| !is_kept(entry)) {
            let section = ["staged", "staged-base", "staged-ours", "staged-theirs"][entry.stage() as usize];
            rescue.write(section.as_bytes(), &join(&checkout.prefix, path), &repository.blob(entry.id)?)?;
        }
        anyhow::Ok(())
    };

    let (mut left, mut removals, mut restored) = (Vec::new(), Vec::new(), Vec::<IndexEntry<'_>>::new());
    for path in paths.iter().filter(|path| before.of(path) != now.of(path)) {
        // Git would silently drop an entry that is in the way of this one.
        let in_the_way = now.clashing(path).find(|other| !paths.contains(other.as_bytes()));
        match prepare(path) {
            Ok(()) if in_the_way.is_some() && !before.of(path).is_empty() => {
                left.push((*path, anyhow!("an allowed change is in its way")));
            }
            Ok(()) => {
                removals.extend(now.of(path).first().map(|entry| IndexEntry { mode: 0, flags: 0, ..*entry }));
                restored.extend(before.of(path));
            }
            Err(why) => left.push((*path, why)),
        }
    }
    update_index(checkout, &removals, &restored)?;
    Ok(left)
}

/// Puts a tag or a replacement back, or removes a new replacement.
pub(super) fn restore_ref(repo: &Repo, reference: &BString, rescue: &mut Rescue) -> Result<()> {
    let (repository, name) = (repo.checkout.open()?, str::from_utf8(reference)?);
    if let Ok(Some(moved)) = repository.tip(name) {
        rescue.write(&join(b"git/", &repo.checkout.prefix), reference, format!("{moved}\n").as_bytes())?;
    }
    match repo.guarded_ref(reference) {
        Some(id) => repository.restore_ref(name, id),
        None => repository.delete_ref(name),
    }
}
