//! Finding the files that git converts in ways that [`super::converted`] cannot reproduce.

use anyhow::Result;
use bstr::{BString, ByteSlice};
use foldhash::HashSet;

use super::checkout::Checkout;
use super::config::RepoSettings;
use super::index::IndexEntries;
use super::program;
use crate::disk::open::read;
use crate::disk::path::join;

const CONVERSIONS: [&str; 3] = ["filter", "ident", "working-tree-encoding"];

/// The tracked paths that have such a conversion. `in_tree` are the absolute paths of the `.gitattributes` files.
pub(crate) fn filtered(
    checkout: &Checkout,
    settings: &RepoSettings,
    entries: &IndexEntries<'_>,
    in_tree: impl Iterator<Item = BString>,
) -> Result<HashSet<BString>> {
    let places = in_tree.chain([join(&checkout.common_dir, b"info/attributes")]);
    let converts =
        |word: &[u8]| word != b"filter=lfs" && CONVERSIONS.iter().any(|name| word.starts_with_str(name));
    // Asking about every path is slow, and few repositories need it.
    let mut texts = places.chain(settings.global_attributes.clone()).filter_map(|place| read(&place).ok());
    if !texts.any(|text| text.split(u8::is_ascii_whitespace).any(converts)) {
        return Ok(HashSet::default());
    }
    let paths = bstr::join("\0", entries.0.iter().map(|entry| entry.path));
    let printed =
        checkout.ask_index(&[&["check-attr", "--stdin", "-z"][..], &CONVERSIONS].concat(), &paths, &[0])?;
    let fields: Vec<_> = program::fields(&printed).collect();
    let answers = fields.as_chunks().0.iter();
    let converted = answers.filter(|[_, _, value]| !matches!(*value, b"unspecified" | b"unset" | b"lfs"));
    Ok(converted.map(|[path, ..]| (*path).into()).collect())
}
