//! A coding agent's hook: a snapshot when a conversation starts, a verdict on each write, and an audit at each stop.

mod session;
mod writes;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::session::Session;
use self::writes::judge_writes;
use crate::assessment::boundary::{Boundary, BoundaryState};
use crate::clock::Clock;
use crate::disk::path::as_path;
use crate::git::checkout::Checkout;
use crate::input::agent_event::{Event, EventName};
use crate::model::legacy::Legacy;
use crate::model::scope::Scope;
use crate::model::text::hashed;
use crate::ops::audit::{Baseline, evidence};
use crate::ops::boundary_log::{AwaitedVerdict, JudgedBoundary, LOCK_TIMEOUT, log};
use crate::ops::context::Context;
use crate::ops::run::report::Refusal;
use crate::policy::Policy;
use crate::policy::surface::AGENT;
use crate::store::Log;

/// A longer session id, or one with other characters than a UUID has, may be free text.
const MAX_ID: usize = 64;

const LATE: &str = "there is no snapshot from the start of this conversation under this scope";

pub(crate) struct Hook<'a> {
    pub enforce: bool,
    /// A folder of the worktree, in place of the event's own.
    pub repo: Option<&'a Path>,
    /// Where the agent says that the conversation began.
    pub project: Option<PathBuf>,
    /// A hash of the options that give the terms. A conversation has a snapshot for each.
    pub options: u64,
    pub context: &'a Context,
    /// Reads the terms, given the worktree's context and root.
    pub terms: &'a dyn Fn(&Context, &Path) -> Result<Terms>,
}

/// What the agent may write.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub scope: Scope,
    /// Files and folders beyond the worktree.
    pub outside: Vec<PathBuf>,
}

/// The verdict on an event.
pub(crate) struct EventVerdict {
    pub boundary: Boundary,
    pub scope: Scope,
    /// For an audit, what it was compared with.
    pub snapshot: Option<PathBuf>,
}

impl EventVerdict {
    /// A late snapshot was reported when it was taken, so it does not hold up each later stop.
    fn is_objection(&self) -> bool {
        let was_said = self.snapshot.is_some() && is_late(&self.boundary);
        self.boundary.state != BoundaryState::Pass && !was_said
    }
}

/// Where an event happens.
struct Site {
    checkout: Checkout,
    context: Context,
    session_file: PathBuf,
}

impl Site {
    fn root(&self) -> &Path {
        as_path(&self.checkout.root).components().as_path()
    }
}

impl Hook<'_> {
    /// Judges and logs an event. It makes the worktree's root the working folder, where the options' paths start.
    pub fn handle(&self, event: &Event, verdict: &AwaitedVerdict) -> Result<Option<EventVerdict>> {
        let writes = if event.name == EventName::PreToolUse { event.writes() } else { Ok(Vec::new()) };
        let is_idle = match event.name {
            EventName::PreToolUse => writes.as_ref().is_ok_and(Vec::is_empty),
            name => name == EventName::Other,
        };
        if is_idle {
            return Ok(None);
        }
        let locate = || {
            let id = event
                .session_id
                .as_deref()
                .filter(|id| !id.is_empty())
                .context("the event has no session_id")?;
            let cwd = std::path::absolute(event.cwd.as_deref().unwrap_or(Path::new(".")))?;
            anyhow::Ok((id, self.site(id, &self.folder(&cwd)?)?, cwd))
        };
        let (id, site, cwd) = locate().inspect_err(|_| verdict.note_lost())?;
        verdict.expect_in(&site.context);
        // A policy that is broken fails every event, also one that its frozen scope could judge.
        let (policy, session) = match site.context.policy() {
            Ok(source) => (source.policy, Session::read(&site.session_file)),
            Err(error) => (Policy::default(), Err(error)),
        };
        let judged = session.and_then(|session| match (event.name, session) {
            (EventName::PreToolUse, session) => {
                let Terms { scope, outside } =
                    session.map_or_else(|| self.terms_at(&site), |session| Ok(session.terms))?;
                let boundary = judge_writes(&writes?, &cwd, &site.checkout, &scope, &outside)?;
                Ok(Some(EventVerdict { boundary, scope, snapshot: None }))
            }
            (EventName::Stop, Some(session)) => audit(session).map(Some),
            // The conversation was resumed, or its context was compacted.
            (_, Some(_)) => Ok(None),
            (_, None) => self.begin(&site, event),
        });
        let logged = self.record(&site, policy, id, event.name, &judged);
        match judged?.filter(EventVerdict::is_objection) {
            None => logged.map(|()| None),
            objection => {
                logged.unwrap_or_else(|error| site.context.diagnostics.error(error));
                Ok(objection)
            }
        }
    }

    /// The event's own folder, unless the agent has left its project's repository.
    fn folder(&self, cwd: &Path) -> Result<PathBuf> {
        if let Some(repo) = self.repo {
            return Ok(std::path::absolute(repo)?);
        }
        let repository = |folder: &Path| Checkout::around(folder).ok().map(|checkout| checkout.common_dir);
        let has_left = |project: &&Path| {
            *project != cwd && repository(project).is_some_and(|home| repository(cwd) != Some(home))
        };
        Ok(self.project.as_deref().filter(has_left).unwrap_or(cwd).to_owned())
    }

    fn begin(&self, site: &Site, event: &Event) -> Result<Option<EventVerdict>> {
        let terms = self.terms_at(site)?;
        let finding =
            EventVerdict { boundary: Boundary::unknown(LATE), scope: terms.scope.clone(), snapshot: None };
        Session::begin(self, site, terms, !event.is_first())?;
        Ok(Some(finding).filter(|_| !event.is_first()))
    }

    fn terms_at(&self, site: &Site) -> Result<Terms> {
        (self.terms)(&site.context, site.root())
    }

    /// The worktree around `folder`, unless the conversation began in one further out: an agent may enter a submodule.
    fn site(&self, id: &str, folder: &Path) -> Result<Site> {
        let enter = |checkout: Checkout| {
            let root = as_path(&checkout.root);
            std::env::set_current_dir(root).with_context(|| format!("cannot enter {}", root.display()))?;
            let context = self.context.within(root);
            anyhow::Ok(Site {
                session_file: Session::place(id, self.options, root, &context)?,
                context,
                checkout,
            })
        };
        // The agent may have removed the folder that it was in.
        let innermost = Checkout::around(folder.ancestors().find(|above| above.is_dir()).unwrap_or(folder))?;
        let mut next = Some(innermost.clone());
        while let Some(site) = next.map(enter).transpose()? {
            if site.session_file.exists() {
                return Ok(site);
            }
            next = site.root().parent().and_then(|above| Checkout::around(above).ok());
            // `GIT_WORK_TREE` can give the same one again.
            next = next.filter(|outer| outer.root.len() < site.checkout.root.len());
        }
        enter(innermost)
    }

    /// The old answer is always `pass`, since without the hook the agent goes on.
    fn record(
        &self,
        site: &Site,
        policy: Policy,
        id: &str,
        event: EventName,
        judged: &Result<Option<EventVerdict>>,
    ) -> Result<()> {
        let path = site.context.log_path()?;
        let failed = Boundary::unknown("the hook failed");
        let (boundary, mut inputs) = match judged {
            // A write that is allowed is logged by the audit at the next stop, so here the log only has to work.
            Ok(Some(it)) if event == EventName::Stop || it.boundary.state != BoundaryState::Pass => {
                (&it.boundary, evidence(&it.scope, &it.boundary))
            }
            Ok(_) if self.enforce => return Log::create(&path, LOCK_TIMEOUT, &policy).map(drop),
            Ok(_) => return Ok(()),
            Err(_) => (&failed, json!({})),
        };
        inputs["agent"] =
            json!({"event": format!("{event:?}"), "mode": if self.enforce { "enforce" } else { "shadow" }});
        let judged = JudgedBoundary {
            // A late verdict has its own binding, so that no pass in another worktree or under other options replaces
            // it.
            binding: &(binding(id) + if is_late(boundary) { Log::LATE_ENDING } else { "" }),
            surface: AGENT,
            recurs: false,
            old: Some(Legacy::new("pass")),
            boundary,
            refusal: judged.is_err().then_some(Refusal::Preflight.as_str()),
            inputs,
        };
        log(&path, LOCK_TIMEOUT, Ok(policy), Clock::default().now(), &[judged])
    }
}

fn is_late(boundary: &Boundary) -> bool {
    boundary.unknown_because.as_deref() == Some(LATE)
}

fn audit(session: Session) -> Result<EventVerdict> {
    let snapshot = session.snapshot();
    let boundary = Baseline::open(&snapshot)?.audit()?.boundary;
    let boundary = if session.is_late { boundary.doubted(LATE) } else { boundary };
    Ok(EventVerdict { boundary, scope: session.terms.scope, snapshot: Some(snapshot) })
}

fn binding(session: &str) -> CompactString {
    let is_plain = session.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && session.len() <= MAX_ID { session.into() } else { hashed(session) }
}
