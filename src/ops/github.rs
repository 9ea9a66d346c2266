//! Repositories' open pulls, as the input of a tick or of `eval`.

use std::io::Cursor;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::clock::Clock;
use crate::github::Repository;
use crate::github::gh::{Gh, GhFailure};
use crate::github::pulls::open_pulls;
use crate::input::files::Stream;
use crate::input::parallel_reader::Streams;
use crate::model::text::same_name;
use crate::model::time::Time;

pub(crate) struct GitHubSource {
    gh: Gh,
    repositories: Vec<Repository>,
    /// GitHub bans those who keep asking past a rate limit, so a sidecar asks nothing before this.
    reset: Option<Time>,
}

impl GitHubSource {
    /// `timeout` is for each request.
    pub fn new(named: &[Repository], timeout: Duration) -> Self {
        let mut repositories: Vec<Repository> = Vec::new();
        for repository in named {
            if !repositories.iter().any(|known| same_name(&known.to_string(), &repository.to_string())) {
                repositories.push(repository.clone());
            }
        }
        Self { gh: Gh { timeout }, repositories, reset: None }
    }

    /// A stream for each repository, with all of its pulls or none. If every one fails, so does this.
    pub fn fetch(&mut self) -> Result<Streams> {
        if let Some(reset) = self.reset.filter(|reset| *reset > Clock(None).now()) {
            return Err(GhFailure::RateLimited { reset }.into());
        }
        let (mut streams, mut failures) = (Vec::new(), Vec::new());
        for repository in &self.repositories {
            match open_pulls(self.gh, repository) {
                Ok(pulls) => {
                    let lines: String = pulls.iter().map(|pull| format!("{pull}\n")).collect();
                    streams.push(Ok(Stream {
                        name: repository.to_string(),
                        bytes: Box::new(Cursor::new(lines)),
                    }));
                }
                Err(failure) => {
                    failures.push(format!("cannot get the pulls of {repository}: {failure}"));
                    if let GhFailure::RateLimited { reset } = failure {
                        self.reset = Some(reset);
                    }
                    if failure.is_general() {
                        break;
                    }
                }
            }
        }
        if !failures.is_empty() {
            let error = anyhow!(failures.join("; "));
            if streams.is_empty() {
                return Err(error);
            }
            streams.push(Err(error));
        }
        Ok(Box::new(streams.into_iter()))
    }
}
