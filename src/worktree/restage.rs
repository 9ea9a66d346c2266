//! Putting index entries back. Git does the writing, so its lock is honoured and every kind of index works.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, anyhow};
use bstr::ByteSlice;
use git2::{ObjectType, Oid};

use super::backups::Backups;
use super::checkout::{Checkout, blob, plain};
use super::index::{ASSUME_UNCHANGED, GITLINK, INTENT_TO_ADD, Index, Record, SKIP_WORKTREE};
use super::path::{as_path, join};
use super::rescue::Rescue;
use super::snapshot::Repo;
use crate::git::program;

/// Gives those of the paths that must be left, with the reason. They are from the repository's own root.
pub(super) fn restage<'a>(
    repo: &Repo,
    paths: &BTreeSet<&'a [u8]>,
    backups: &Backups,
    rescue: &mut Rescue,
) -> Result<Vec<(&'a [u8], anyhow::Error)>> {
    let checkout = &repo.checkout;
    let (repository, (index, _)) = (checkout.open()?, Index::read(checkout)?);
    let (before, now) = (repo.index.records(), index.records());
    let is_blob = |record: &&Record<'_>| record.mode != GITLINK && record.flags & INTENT_TO_ADD == 0;
    let mut prepare = |path: &[u8]| {
        for record in before.of(path).iter().filter(is_blob) {
            let objects = repository.odb().map_err(plain)?;
            // What a sparse checkout leaves out, a partial clone may never have fetched.
            if record.flags & SKIP_WORKTREE == 0 && !objects.exists(Oid::from_bytes(record.id)?) {
                objects
                    .write(ObjectType::Blob, &repo.blob(&repository, record.id, backups)?)
                    .map_err(plain)?;
            }
        }
        let is_kept = |record: &&Record<'_>| before.of(path).iter().any(|kept| kept.id == record.id);
        for record in now.of(path).iter().filter(is_blob).filter(|record| !is_kept(record)) {
            let section = ["staged", "staged-base", "staged-ours", "staged-theirs"][record.stage() as usize];
            rescue.write(
                section.as_bytes(),
                &join(&checkout.prefix, path),
                &blob(&repository, record.id)?,
            )?;
        }
        anyhow::Ok(())
    };

    let (mut left, mut removals, mut restored) = (Vec::new(), Vec::new(), Vec::<Record<'_>>::new());
    for path in paths.iter().filter(|path| before.of(path) != now.of(path)) {
        // Git would silently drop an entry that is in the way of this one.
        let in_the_way = now.clashing(path).find(|other| !paths.contains(other.as_bytes()));
        match prepare(path) {
            Ok(()) if in_the_way.is_some() && !before.of(path).is_empty() => {
                left.push((*path, anyhow!("an allowed change is in its way")));
            }
            Ok(()) => {
                removals.extend(now.of(path).first().map(|record| Record { mode: 0, flags: 0, ..*record }));
                restored.extend(before.of(path));
            }
            Err(why) => left.push((*path, why)),
        }
    }
    let mut entries = Vec::new();
    for record in removals.iter().chain(restored.iter().filter(|record| record.flags & INTENT_TO_ADD == 0)) {
        let head = format!("{:o} {} {}\t", record.mode, Oid::from_bytes(record.id)?, record.stage());
        entries.extend([head.as_bytes(), record.path, b"\0"].concat());
    }
    let flagged =
        |flag: u32| bstr::join("\0", restored.iter().filter(|it| it.flags & flag != 0).map(|it| it.path));
    for (arguments, input) in [
        ("update-index -z --index-info", entries),
        ("--literal-pathspecs add -N -f --pathspec-from-file=- --pathspec-file-nul", flagged(INTENT_TO_ADD)),
        ("update-index -z --assume-unchanged --stdin", flagged(ASSUME_UNCHANGED)),
        ("update-index -z --skip-worktree --stdin", flagged(SKIP_WORKTREE)),
    ] {
        if !input.is_empty() {
            program::output(without_filters(checkout)?.args(arguments.split(' ')), &input)?;
        }
    }
    Ok(left)
}

/// Whenever git writes the index, it runs the clean filter of each file that is as new as the index.
fn without_filters(checkout: &Checkout) -> Result<Command> {
    let mut keys = Vec::new();
    let list = ["config", "-z", "--name-only", "--get-regexp", r"^filter\."];
    program::stream(checkout.git().args(list), b"", &mut keys, &[0, 1])?;
    let mut git = checkout.git();
    git.env("ASSESS_NOTHING", "");
    for key in program::fields(&keys) {
        // Unlike `-c`, this takes a key that has `=` in it.
        git.arg(as_path(&[b"--config-env=", key, b"=ASSESS_NOTHING"].concat()));
    }
    Ok(git)
}
