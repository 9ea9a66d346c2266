//! The policy that matches a branch's protection.

use std::collections::BTreeSet;
use std::path::Path;

use super::protection::{Protection, RequiredTeam};
use crate::input::files::read_text;
use crate::model::glob::Pattern;
use crate::model::teams::Approver;
use crate::model::text::{printable, quoted};
use crate::policy::codeowners::CodeOwners;
use crate::policy::gate::CheckName;

/// In the order in which GitHub looks.
const CODEOWNERS: [&str; 3] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"];

pub(crate) struct Suggestion {
    pub policy: String,
    /// Where it differs from GitHub, or may. The policy has them as comments.
    pub gaps: BTreeSet<String>,
}

/// `folder` is where the policy will be.
pub(crate) fn policy(protection: Protection, folder: &Path) -> Suggestion {
    let mut gaps = protection.gaps;
    let mut teams = BTreeSet::new();
    let mut gate = vec![
        "[gate]".to_owned(),
        format!("min_approvals = {}", protection.approvals),
        format!("stale_approvals = \"{}\"", if protection.dismisses_stale { "dismiss" } else { "keep" }),
        "checks = \"required\"  # as on GitHub; with \"all\", any failed check blocks a pull".to_owned(),
        format!("required_checks = {}", list(protection.checks.iter().map(|name| CheckName::escape(name)))),
        format!("up_to_date = {}", protection.is_strict),
        format!("resolve_threads = {}", protection.resolves_threads),
    ];
    if protection.needs_code_owners {
        if let Some(path) = CODEOWNERS.into_iter().find(|path| folder.join(path).is_file()) {
            gate.push(format!("codeowners = \"{path}\""));
            let (owners, _) = CodeOwners::new(&read_text(&folder.join(path)).unwrap_or_default());
            teams.extend(
                owners
                    .all_owners()
                    .filter(|owner| matches!(owner, Approver::Team(..)))
                    .map(Approver::to_string),
            );
        } else {
            gate.push(format!("# codeowners = \"{}\"", CODEOWNERS[0]));
            let gap = "GitHub requires code owners' approval, and no CODEOWNERS file is beside the policy; set `codeowners`";
            gaps.insert(gap.to_owned());
        }
    }
    for (place, team) in protection.teams.iter().enumerate() {
        match rule(team, place + 1) {
            Ok(rule) => {
                gate.push(rule);
                teams.insert(team_name(team));
                gaps.insert(format!(
                    "required_reviewers names a team only by its id, so it is {} here",
                    team_name(team)
                ));
            }
            Err(why) => drop(gaps.insert(format!("an entry of required_reviewers is left out: {why}"))),
        }
    }
    if !teams.is_empty() {
        let names = teams.iter().cloned().collect::<Vec<_>>().join(", ");
        gaps.insert(format!(
            "the members of {names} are not known; until [teams] has them, pulls that need them are unknown"
        ));
        gate.push("\n[teams]".to_owned());
        gate.extend(
            teams.iter().map(|team| format!("# {} = [\"login\"]", string(team.trim_start_matches('@')))),
        );
    }

    let branch = protection
        .branch
        .map_or_else(|| "a branch".to_owned(), |name| format!("the branch {}", quoted(&name)));
    let mut lines = vec![
        format!("# What GitHub's protection of {branch} asks for. Pulls into any branch are judged by it."),
        "# `assess schema policy` describes every key.".to_owned(),
    ];
    if !gaps.is_empty() {
        lines.push("#\n# Where this may differ from GitHub:".to_owned());
        lines.extend(gaps.iter().map(|gap| format!("# - {}", printable(gap))));
    }
    Suggestion { policy: format!("{}\n\n{}\n", lines.join("\n"), gate.join("\n")), gaps }
}

fn team_name(team: &RequiredTeam) -> String {
    format!("@team-{}", team.id.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-"))
}

/// Its patterns are written as in `.gitignore`: `!` excludes, and one without a slash matches at any depth.
fn rule(team: &RequiredTeam, number: usize) -> Result<String, String> {
    let (mut paths, mut except) = (Vec::new(), Vec::new());
    for written in &team.patterns {
        let pattern = written.trim_start_matches('!');
        let at_any_depth =
            if pattern.trim_end_matches('/').contains('/') || pattern.starts_with("**") { "" } else { "**/" };
        let pattern = Pattern::new(&format!("{at_any_depth}{pattern}"))?.as_str().to_owned();
        if written.starts_with('!') {
            except.push(pattern);
        } else if except.is_empty() {
            paths.push(pattern);
        } else {
            return Err(format!("{} follows an exclusion, which it may undo", quoted(written)));
        }
    }
    let mut lines = vec![format!("\n[[gate.rules]]\nname = \"required reviewers {number}\"")];
    for (key, patterns) in [("paths", paths), ("except", except)] {
        if !patterns.is_empty() {
            lines.push(format!("{key} = {}", list(patterns)));
        }
    }
    lines.push(format!("min_approvals = {}\nfrom = {}", team.approvals, list([team_name(team)])));
    Ok(lines.join("\n"))
}

fn list(texts: impl IntoIterator<Item = String>) -> String {
    toml::Value::Array(texts.into_iter().map(toml::Value::String).collect()).to_string()
}

fn string(text: &str) -> String {
    toml::Value::from(text).to_string()
}
