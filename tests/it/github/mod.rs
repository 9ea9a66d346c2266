//! `--github`, through the real `gh` and a mock of GitHub on localhost.

mod init;
mod pulls;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::samples::{NOW, with};
use crate::support::{Dir, Ran, can_test, is_installed, project, run};

/// A folder to work in, and the mock that `gh` reaches from there.
struct GitHub {
    dir: Dir,
    mock: Child,
    port: u16,
}

impl GitHub {
    /// tests/github/mock.js says what a world holds. `None` if this machine cannot run the mock.
    fn new(world: Value) -> Option<Self> {
        let has_schema = project("tests/github/node_modules").exists();
        if !(is_installed("gh") && is_installed("node") && can_test(has_schema, "`npm ci` in tests/github")) {
            return None;
        }
        let dir = Dir::new();
        let mut command = dir.command("node");
        command.arg(project("tests/github/mock.js")).arg(dir.write("world.json", world.to_string()));
        let mut mock = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(mock.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Some(Self { dir, mock, port: port.parse().unwrap() })
    }

    fn set(&self, world: Value) {
        self.dir.write("world.json", world.to_string());
    }

    /// `gh` speaks plain HTTP to `github.localhost`. The mock is its proxy, so no request can go anywhere else.
    fn command(&self, arguments: &str) -> Command {
        let mut command = self.dir.assess_command(arguments);
        for (name, _) in std::env::vars() {
            if ["GH_", "GITHUB_"].iter().any(|start| name.starts_with(start))
                || name.to_lowercase().ends_with("_proxy")
            {
                command.env_remove(name);
            }
        }
        let proxy = format!("http://127.0.0.1:{}", self.port);
        command.envs([("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy)]);
        command.envs([
            ("GH_HOST", "github.localhost"),
            ("GH_TOKEN", "mock"),
            ("GH_ENTERPRISE_TOKEN", "mock"),
        ]);
        command.envs([("GH_NO_UPDATE_NOTIFIER", "1"), ("GH_TELEMETRY", "false"), ("DO_NOT_TRACK", "1")]);
        command.envs(["HOME", "GH_CONFIG_DIR", "XDG_STATE_HOME"].map(|name| (name, self.dir.path("home"))));
        command
    }

    fn assess(&self, arguments: &str) -> Ran {
        run(self.command(arguments), "")
    }

    fn requests(&self) -> usize {
        std::fs::read_to_string(self.dir.path("world.json.log")).unwrap_or_default().lines().count()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        drop(self.mock.stdin.take());
        let _ = self.mock.wait();
    }
}

fn check(name: &str, conclusion: &str, event: &str) -> Value {
    json!({
        "__typename": "CheckRun", "name": name, "status": "COMPLETED", "conclusion": conclusion, "startedAt": NOW,
        "checkSuite": {"app": {"slug": "github-actions"}, "workflowRun": {"event": event, "workflow": {"name": "CI"}}},
    })
}

fn checked(checks: impl Into<Value>) -> Value {
    json!({"commits": [{"commit": {"oid": "head", "statusCheckRollup": {"contexts": checks.into()}}}]})
}

fn review(login: &str, state: &str, can_push: bool) -> Value {
    json!({
        "author": {"login": login}, "authorAssociation": "CONTRIBUTOR", "authorCanPushToRepository": can_push,
        "state": state, "submittedAt": NOW, "commit": {"oid": "head"},
    })
}

/// A pull that is met and clean, with these changes.
fn pull(number: u64, changes: Value) -> Value {
    let pull = json!({
        "number": number, "url": format!("http://github.localhost/acme/shop/pull/{number}"), "state": "OPEN",
        "isDraft": false, "author": {"login": "author"}, "headRefOid": "head", "baseRefName": "main",
        "mergeable": "MERGEABLE", "mergeStateStatus": "CLEAN", "changedFiles": 1,
        "files": [{"path": "src/a.rs", "changeType": "MODIFIED"}], "reviews": [review("reviewer", "APPROVED", true)],
    });
    with(with(pull, checked([check("test", "SUCCESS", "push")])), changes)
}
