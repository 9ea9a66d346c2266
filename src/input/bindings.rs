//! Bindings from a stream: as hosts write them, or made from `gh` output.

use anyhow::Result;
use compact_str::format_compact;

use super::json::{Records, Rejection};
use super::lines::lines;
use super::parallel_reader::{self, Chunk, Results, Streams};
use crate::de::read::Required;
use crate::model::facts::Facts;
use crate::model::pull::Pull;
use crate::model::text::Id;

/// Fetches every field that the assessment reads.
pub(crate) const GH_COMMAND: &str = "gh pr list --limit 50 --json number,url,state,isDraft,author,headRefOid,\
    baseRefName,mergeable,mergeStateStatus,reviewDecision,reviews,statusCheckRollup,labels,files,changedFiles";

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Bindings, each with an `id`
    #[default]
    Bindings,
    /// The output of `gh pr list --json` or `gh pr view --json`
    Gh,
}

impl Format {
    /// As [`parallel_reader::read`], for bindings.
    pub fn read<R: Results>(
        self,
        streams: Streams,
        work: impl Fn(Box<Facts>, &Records, &mut R) -> Result<(), String> + Send + Sync + 'static,
    ) -> Result<Box<dyn Iterator<Item = Result<Chunk<R>>>>> {
        Ok(match self {
            Self::Bindings => {
                Box::new(parallel_reader::read(streams, move |Required(facts), records, results| {
                    work(complete(facts)?, records, results)
                })?)
            }
            Self::Gh => Box::new(parallel_reader::read(streams, move |Required(pull), records, results| {
                work(Box::new(from_pull(pull)?), records, results)
            })?),
        })
    }

    /// As [`Self::read`], but on this thread, and with exactly one result for each line.
    pub fn read_by_line<R: Results>(
        self,
        streams: Streams,
        work: impl Fn(Box<Facts>, &Records, &mut R) -> Result<(), String> + 'static,
    ) -> Box<dyn Iterator<Item = Result<Chunk<R>>>> {
        Box::new(lines(streams).map(move |line| {
            let mut line = line?;
            let bytes = line.buffered();
            let mut results = R::with_capacity(1);
            let done = self
                .read_only(&mut line)
                .and_then(|facts| work(facts, &line, &mut results).map_err(|why| line.reject(why)));
            if let Err(rejection) = done {
                results.reject(rejection);
            }
            Ok(Chunk { results, records: 1, bytes })
        }))
    }

    fn read_only(self, line: &mut Records) -> Result<Box<Facts>, Rejection> {
        let facts = match self {
            Self::Bindings => complete(line.only::<Required<_>>()?.0),
            Self::Gh => from_pull(line.only::<Required<_>>()?.0).map(Box::new),
        };
        facts.map_err(|why| line.reject(why))
    }

    /// A binding as its host wrote it, free text included, for the host's own commands.
    pub fn json(self, facts: &Facts, raw: &[u8]) -> Vec<u8> {
        match self {
            Self::Bindings => [raw, b"\n"].concat(),
            Self::Gh => {
                let id = serde_json::Value::from(facts.id()).to_string();
                [b"{\"id\":", id.as_bytes(), b",\"pulls\":[", raw, b"]}\n"].concat()
            }
        }
    }
}

fn complete(facts: Box<Facts>) -> Result<Box<Facts>, String> {
    facts.check().map(|()| facts)
}

fn from_pull(mut pull: Pull) -> Result<Facts, String> {
    let from_url = pull.url.as_ref().map(|url| (url.repository.clone(), url.number));
    let Some((repository, number)) = from_url.or(pull.number.map(|number| ("".into(), number))) else {
        return Err("number: is missing, and so is url; add `number,url` to gh's --json".to_owned());
    };
    pull.number.get_or_insert(number);
    let id = Id::new(&format_compact!("{repository}#{number}")).map_err(|why| format!("url: {why}"))?;
    Ok(Facts { id, pulls: vec![pull], ..Facts::default() })
}
