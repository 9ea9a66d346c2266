//! Every question to GitHub. They go through the user's own `gh`, so no token passes through here.

pub(crate) mod gh;
pub(crate) mod protection;
pub(crate) mod pulls;
pub(crate) mod suggest;

use crate::model::text::{is_github_name, quoted};

/// `OWNER/REPO`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Repository {
    pub owner: String,
    pub name: String,
}

impl std::str::FromStr for Repository {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().split_once('/') {
            Some((owner, name)) if is_github_name(owner) && is_github_name(name) => {
                Ok(Self { owner: owner.to_owned(), name: name.to_owned() })
            }
            _ => Err(format!(
                "{} is not OWNER/REPO; for a host other than github.com, set GH_HOST",
                quoted(text)
            )),
        }
    }
}

impl std::fmt::Display for Repository {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}
