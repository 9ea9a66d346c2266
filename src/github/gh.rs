//! One request through `gh api`, and what its failure means.

use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::clock::Clock;
use crate::model::text::cut;
use crate::model::time::{MINUTE, Time};
use crate::process::capture::{self, Bounds};

/// GitHub gives up on a query after ten seconds, so only a dead connection takes this long.
pub(crate) const TIMEOUT: Duration = Duration::from_mins(2);
/// Far more than a page.
const MAX_ANSWER: u64 = 64 << 20;
/// The exit status by which `gh` says that it has no login.
const NO_LOGIN: i32 = 4;
/// A REST list of more pages than this does not end.
const MAX_PAGES: usize = 100;

#[derive(Debug, thiserror::Error)]
pub(crate) enum GhFailure {
    #[error("gh is not installed; get it from https://cli.github.com, and run `gh auth login`")]
    NotInstalled,
    #[error("gh has no login that GitHub accepts; run `gh auth login`, or set GH_TOKEN")]
    NoLogin,
    #[error("GitHub's rate limit is used up; it resets at {reset}")]
    RateLimited { reset: Time },
    #[error("GitHub shows no such repository; check its name, and with `gh auth status` who is asking")]
    NoRepository,
    #[error("GitHub timed out")]
    TimedOut,
    #[error("GitHub answered {status}: {message}")]
    Refused { status: u16, message: String },
    #[error("{0}")]
    Other(String),
}

impl GhFailure {
    /// Whether any other request would fail too.
    pub fn is_general(&self) -> bool {
        matches!(self, Self::NotInstalled | Self::NoLogin | Self::RateLimited { .. })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Gh {
    /// For each request.
    pub timeout: Duration,
}

struct Response {
    status: u16,
    headers: String,
    body: Value,
}

impl Gh {
    /// The query's `data`. An answer with any error in it is a failure, since its data has holes.
    pub fn graphql(self, query: &str, variables: &Value) -> Result<Value, GhFailure> {
        let request = json!({"query": query, "variables": variables}).to_string();
        let mut response = self.send(&["graphql", "--input", "-"], request.as_bytes())?;
        let errors = response.body["errors"].as_array().map_or(&[][..], Vec::as_slice);
        let has = |key: &str, words: &[&str]| {
            let mut texts = errors.iter().filter_map(|error| error[key].as_str()).map(str::to_lowercase);
            texts.any(|text| words.iter().any(|word| text.contains(word)))
        };
        if has("type", &["rate_limit"]) {
            Err(response.rate_limit())
        } else if has("message", &["could not resolve to a repository"]) {
            Err(GhFailure::NoRepository)
        } else if has("type", &["resource_limits", "max_node_limit"])
            || has("message", &["timeout", "timed out", "in time", "something went wrong while executing"])
        {
            Err(GhFailure::TimedOut)
        } else if let Some(error) = errors.first() {
            Err(GhFailure::Other(format!("GitHub's answer is not whole: {}", message_of(error))))
        } else {
            Ok(response.body["data"].take())
        }
    }

    pub fn get(self, path: &str) -> Result<Value, GhFailure> {
        Ok(self.send(&[path], &[])?.body)
    }

    /// The items of every page of a REST list.
    pub fn list(self, path: &str) -> Result<Vec<Value>, GhFailure> {
        let (mut items, mut query) = (Vec::new(), "per_page=100".to_owned());
        for _ in 0..MAX_PAGES {
            let response = self.send(&[&format!("{path}?{query}")], &[])?;
            let next = response.next_query().map(str::to_owned);
            let Value::Array(page) = response.body else { break };
            items.extend(page);
            match next {
                Some(next) => query = next,
                None => return Ok(items),
            }
        }
        Err(GhFailure::Other(format!("GitHub's answer for {path} is not a whole list")))
    }

    fn send(self, arguments: &[&str], input: &[u8]) -> Result<Response, GhFailure> {
        let mut command = Command::new("gh");
        command.args(["api", "--include"]).args(arguments);
        // These would put colours, or a trace, into what is read here.
        for name in ["CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG"] {
            command.env_remove(name);
        }
        command.env("GH_NO_UPDATE_NOTIFIER", "1").env("GH_PROMPT_DISABLED", "1");
        let mut output = Vec::new();
        let bounds = Bounds { timeout: self.timeout, max_output: MAX_ANSWER };
        let finished =
            capture::run(&mut command, input, &mut output, bounds).map_err(|failure| match failure {
                capture::Failure::Spawn(error) if error.kind() == ErrorKind::NotFound => {
                    GhFailure::NotInstalled
                }
                failure => GhFailure::Other(format!("gh {failure}")),
            })?;
        match Response::parse(&String::from_utf8_lossy(&output)) {
            Some(response) => response.checked(),
            None if finished.status.code() == Some(NO_LOGIN) => Err(GhFailure::NoLogin),
            None => {
                let said = String::from_utf8_lossy(&finished.stderr)
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ");
                Err(GhFailure::Other(format!("gh failed ({}): {}", finished.status, cut(&said, 300))))
            }
        }
    }
}

fn message_of(error: &Value) -> String {
    cut(error["message"].as_str().unwrap_or("it gave no reason"), 300).to_string()
}

impl Response {
    /// The body is null unless it is JSON.
    fn parse(output: &str) -> Option<Self> {
        let (headers, body) = output.split_once("\n\r\n").or_else(|| output.split_once("\n\n"))?;
        let status = headers.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        Some(Self {
            status,
            headers: headers.to_owned(),
            body: serde_json::from_str(body).unwrap_or_default(),
        })
    }

    fn checked(self) -> Result<Self, GhFailure> {
        let message = message_of(&self.body);
        let is_limited = self.header("x-ratelimit-remaining") == Some("0")
            || self.header("retry-after").is_some()
            || message.contains("rate limit");
        match self.status {
            // An answer that breaks off is one more way in which GitHub gives up.
            200 if self.body.is_null() => Err(GhFailure::TimedOut),
            200 => Ok(self),
            401 => Err(GhFailure::NoLogin),
            429 => Err(self.rate_limit()),
            403 if is_limited => Err(self.rate_limit()),
            502 | 504 => Err(GhFailure::TimedOut),
            status => Err(GhFailure::Refused { status, message }),
        }
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.headers.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// Only the query is taken from the link, so every page is asked of the same host and path.
    fn next_query(&self) -> Option<&str> {
        let link = self.header("link")?.split(',').find(|link| link.contains("rel=\"next\""))?;
        Some(link.split_once('?')?.1.split_once('>')?.0)
    }

    /// GitHub's advice is to obey `retry-after`, else the reset, else to wait a minute.
    fn rate_limit(&self) -> GhFailure {
        let now = Clock(None).now();
        let wait =
            self.header("retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        let has_more = self.header("x-ratelimit-remaining").is_some_and(|remaining| remaining != "0");
        let reset = self.header("x-ratelimit-reset").filter(|_| !has_more).and_then(|time| time.parse().ok());
        GhFailure::RateLimited {
            reset: wait.map(|wait| now.plus(wait)).or(reset).unwrap_or(now.plus(MINUTE)),
        }
    }
}
