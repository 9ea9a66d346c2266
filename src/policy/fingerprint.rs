//! The fingerprint of a surface's rules. It changes only when the surface's outcomes might.

use serde::Serialize;
use serde_json::{Value, json};

use super::answer::Answer;
use super::codeowners::CodeOwnersFile;
use super::file::{PolicyFile, SurfaceRules};
use super::surface::{PRE_PUSH, Surface};
use crate::model::text::{Token, hash};

/// Raise this with any change to how an answer is computed or compared. It restarts every clean run.
const RULES_VERSION: u32 = 4;

pub(super) fn of_surface(file: &PolicyFile, surface: &Surface) -> u64 {
    // A surface with no answer compares the host's own values, so `RULES_VERSION` does not apply to it.
    let depends_on = surface.answer.map(|answer| json!([RULES_VERSION, answer, policy_for(answer, file)]));
    let specs = (surface.name == PRE_PUSH).then(|| file.boundary.specs());
    let means: Vec<_> =
        surface.means.iter().map(|meaning| json!([meaning.word, set(&meaning.agrees_with)])).collect();
    let own =
        SurfaceRules { answer: None, means: None, retires: None, retired: false, ..surface.rules.clone() };
    hash(json!([depends_on, specs, set(&means), surface.stock, own]).to_string().as_bytes())
}

/// The settings that an answer reads, with defaults filled in and order taken out.
fn policy_for(answer: Answer, file: &PolicyFile) -> Value {
    let gate = &file.gate;
    let boundary = &file.boundary;
    match answer {
        Answer::Decision => json!([
            set(gate.decide.iter().map(|entry| (entry.decide, set(&entry.paths)))),
            gate.codeowners.as_ref().map(|file| file.path.rsplit('/').next()),
        ]),
        Answer::Gate => json!([
            policy_for(Answer::Decision, file),
            gate.min_approvals(),
            gate.dismisses_stale(),
            [set(&gate.required_checks), set(&gate.ignored_checks)],
            [set(&gate.required_labels), set(&gate.blocking_labels)],
            [set(&gate.owners), set(&gate.trusted_reviewers)],
            [gate.counts_anyone(), gate.counts_all_checks(), gate.up_to_date, gate.resolve_threads],
            gate.codeowners.as_ref().map(CodeOwnersFile::fingerprint),
            set(file.teams.iter().map(|(team, members)| (team, set(members)))),
            set(gate.rules.iter().map(|rule| {
                let applies = [set(&rule.paths), set(&rule.except), set(&rule.when), set(&rule.unless)];
                (applies, rule.min_approvals(), set(&rule.from), set(&rule.required_checks), rule.block)
            })),
        ]),
        Answer::Ready => Value::Null,
        Answer::Worker => {
            json!([file.worker.heartbeat_timeout, file.worker.words.lists().map(|(_, words)| set(words))])
        }
        Answer::Liveness => json!([
            policy_for(Answer::Gate, file),
            policy_for(Answer::Worker, file),
            set(file.liveness.active_phases()),
        ]),
        Answer::Stuck => set(&file.liveness.stuck_after.0),
        Answer::Boundary => json!([
            set(&boundary.build_outputs),
            set(boundary.roles.0.iter().map(|(name, role)| {
                json!([
                    Token::new(name),
                    role.writes.as_ref().map(set),
                    set(&role.build_outputs),
                    set(&role.denied)
                ])
            })),
            set(boundary.groups.0.iter().map(|(name, roles)| json!([Token::new(name), set(roles)]))),
            set(boundary.layers.0.iter().map(|(name, paths)| json!([Token::new(name), set(paths)]))),
        ]),
    }
}

fn set(items: impl IntoIterator<Item = impl Serialize>) -> Value {
    json!(items.into_iter().map(|item| json!(item).to_string()).collect::<std::collections::BTreeSet<_>>())
}

#[cfg(test)]
mod tests {
    use crate::Policy;

    fn changed(before: &str, after: &str) -> Vec<String> {
        let (before, after): (Policy, Policy) = (before.parse().unwrap(), after.parse().unwrap());
        let built_in = before.surfaces.iter().zip(&after.surfaces).take(7);
        built_in
            .filter(|(old, new)| old.fingerprint != new.fingerprint)
            .map(|(old, _)| old.name.to_string())
            .collect()
    }

    #[test]
    fn only_the_surfaces_that_read_a_setting_change_with_it() {
        assert_eq!(changed("", "gate.min_approvals = 2"), ["gate", "liveness"]);
        for setting in [
            "gate.checks = 'required'",
            "gate.reviewers = 'anyone'",
            "gate.up_to_date = true",
            "gate.resolve_threads = true",
            "gate.rules = [{ name = 'a', block = true }]",
            "teams.a = ['b']",
        ] {
            assert_eq!(changed("", setting), ["gate", "liveness"]);
        }
        assert_eq!(changed("", "worker.words.hung = ['stuck']"), ["worker", "liveness"]);
        assert_eq!(changed("", "worker.heartbeat_timeout = '5m'"), ["worker", "liveness"]);
        assert_eq!(changed("", "liveness.stuck_after.build = '5m'"), ["liveness.stuck"]);
        assert_eq!(changed("", "boundary.build_outputs = ['bin/']"), ["boundary"]);
        assert_eq!(changed("", "surfaces.gate.command = ['x']"), ["gate"]);
    }

    #[test]
    fn comments_order_and_spelled_out_defaults_change_nothing() {
        let after = "# why\ngate = { owners = ['B', 'a'], min_approvals = 1 }\nsurfaces.gate.retires = 'x'\n\
                     retention.max_rows = 5\nsurfaces.other.answer = 'worker'";
        assert_eq!(changed("gate.owners = ['a', 'b']", after), [""; 0]);
    }
}
