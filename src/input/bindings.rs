//! Bindings from a stream: as hosts write them, or made from `gh` output.

use std::borrow::Cow;

use anyhow::Result;
use compact_str::format_compact;

use super::files::Stream;
use super::json::{Records, Rejection};
use crate::model::facts::Facts;
use crate::model::pull::Pull;
use crate::model::read::Required;
use crate::model::text::Id;
use crate::policy::Policy;

/// Fetches every field that the assessment reads.
pub(crate) const GH_COMMAND: &str = "gh pr list --limit 50 --json number,url,state,isDraft,author,headRefOid,\
    mergeable,mergeStateStatus,reviewDecision,reviews,statusCheckRollup,labels,files,changedFiles";

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Bindings, each with an `id`
    #[default]
    Bindings,
    /// The output of `gh pr list --json` or `gh pr view --json`
    Gh,
}

pub(crate) struct Bindings<'a> {
    pub records: Records,
    format: Format,
    policy: &'a Policy,
}

impl<'a> Bindings<'a> {
    pub fn new(stream: Stream, format: Format, policy: &'a Policy) -> Self {
        Self { records: Records::new(stream), format, policy }
    }

    pub fn next(&mut self) -> Result<Option<Result<Facts, Rejection>>> {
        let facts = match self.format {
            Format::Bindings => {
                self.records.next()?.map(|record| record.map(|Required(facts)| self.checked(facts)))
            }
            Format::Gh => self.records.next()?.map(|record| record.map(|Required(pull)| from_pull(pull))),
        };
        Ok(facts.map(|facts| facts?.map_err(|why| self.records.reject(why))))
    }

    /// The last binding as its host wrote it, free text included, for the host's own commands.
    pub fn json(&self, facts: &Facts) -> Vec<u8> {
        let raw = self.records.raw();
        match self.format {
            Format::Bindings => [raw, b"\n"].concat(),
            Format::Gh => {
                let id = serde_json::Value::from(facts.id()).to_string();
                [b"{\"id\":", id.as_bytes(), b",\"pulls\":[", raw, b"]}\n"].concat()
            }
        }
    }

    fn checked(&self, mut facts: Facts) -> Result<Facts, String> {
        if facts.id().is_empty() {
            return Err(
                "id: is missing; give each binding one, or pass `--from gh` for gh's output".to_owned()
            );
        }
        if let Some(index) = facts.changes.iter().flatten().position(|change| change.path.is_empty()) {
            return Err(format!("changes[{index}].path: is missing; give the path that was written"));
        }
        // The title is not stored, so the layer that it names must be.
        if let Some(Cow::Owned(scope)) = self.policy.scope_of(&facts) {
            facts.scope = Some(scope);
        }
        if let Some(scope) = &facts.scope {
            self.policy.resolve(scope).map_err(|why| format!("scope: {why}"))?;
        }
        Ok(facts)
    }
}

fn from_pull(mut pull: Pull) -> Result<Facts, String> {
    let from_url = pull.url.as_deref().and_then(|url| {
        let parts: Vec<_> = url.split(['/', '?', '#']).collect();
        parts.windows(4).find_map(|window| match window {
            [owner, repo, "pull", number] => Some((format_compact!("{owner}/{repo}"), number.parse().ok()?)),
            _ => None,
        })
    });
    let Some((repository, number)) = from_url.or(pull.number.map(|number| ("".into(), number))) else {
        return Err("number: is missing, and so is url; add `number,url` to gh's --json".to_owned());
    };
    pull.number.get_or_insert(number);
    let id = Id::new(format_compact!("{repository}#{number}")).map_err(|why| format!("url: {why}"))?;
    Ok(Facts { id, pulls: vec![pull], ..Facts::default() })
}
