//! What is known about a binding, in types that cannot hold its free text.

pub(crate) mod facts;
pub(crate) mod git_grant;
pub(crate) mod glob;
pub(crate) mod legacy;
pub(crate) mod maybe;
pub(crate) mod pull;
pub(crate) mod record;
pub(crate) mod scope;
mod secret;
pub(crate) mod teams;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod traits;
pub(crate) mod worker;
