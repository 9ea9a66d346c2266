//! A set of traits that is complete, and is cheap to copy and to compare.

use std::sync::Arc;

use super::Traits;
use crate::model::text::hash;

#[derive(Clone, Debug)]
pub(crate) struct SharedTraits {
    traits: Arc<Traits>,
    hash: u64,
}

impl SharedTraits {
    pub fn hash(&self) -> u64 {
        self.hash
    }
}

impl From<Traits> for SharedTraits {
    fn from(traits: Traits) -> Self {
        Self { hash: hash(traits.as_stored().as_bytes()), traits: Arc::new(traits) }
    }
}

impl Default for SharedTraits {
    fn default() -> Self {
        Traits::default().into()
    }
}

impl PartialEq for SharedTraits {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl std::ops::Deref for SharedTraits {
    type Target = Traits;

    fn deref(&self) -> &Traits {
        &self.traits
    }
}
