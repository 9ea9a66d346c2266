//! Writing index entries. Git does it, so its lock is honoured and every kind of index works.

use std::process::Command;

use anyhow::Result;

use super::checkout::Checkout;
use super::index::{ASSUME_UNCHANGED, INTENT_TO_ADD, IndexEntry, SKIP_WORKTREE};
use super::program;
use crate::disk::path::as_path;

/// Applies `removals`, whose mode is 0, and then adds the `restored` entries with their flags.
pub(crate) fn update_index(
    checkout: &Checkout,
    removals: &[IndexEntry<'_>],
    restored: &[IndexEntry<'_>],
) -> Result<()> {
    let mut lines = Vec::new();
    for entry in removals.iter().chain(restored.iter().filter(|entry| entry.flags & INTENT_TO_ADD == 0)) {
        let head = format!("{:o} {} {}\t", entry.mode, entry.hex_id()?, entry.stage());
        lines.extend([head.as_bytes(), entry.path, b"\0"].concat());
    }
    let flagged =
        |flag: u32| bstr::join("\0", restored.iter().filter(|it| it.flags & flag != 0).map(|it| it.path));
    for (arguments, input) in [
        ("update-index -z --index-info", lines),
        ("--literal-pathspecs add -N -f --pathspec-from-file=- --pathspec-file-nul", flagged(INTENT_TO_ADD)),
        ("update-index -z --assume-unchanged --stdin", flagged(ASSUME_UNCHANGED)),
        ("update-index -z --skip-worktree --stdin", flagged(SKIP_WORKTREE)),
    ] {
        if !input.is_empty() {
            program::output(without_filters(checkout)?.args(arguments.split(' ')), &input)?;
        }
    }
    Ok(())
}

/// A `git` with every filter off. Writing the index would run the clean filter of each file that is as new as it.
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
