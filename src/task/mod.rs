//! What a task declares about itself, in a spec or a manifest, and the scope that follows from it.

pub(crate) mod draft;
pub(crate) mod entries;
pub(crate) mod frontmatter;
pub(crate) mod manifest;
pub(crate) mod signature;
pub(crate) mod spec;
pub(crate) mod spec_index;
