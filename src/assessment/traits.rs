//! The traits of a binding: those of its facts, and those of its answers.

use smallvec::SmallVec;

use super::Assessment;
use super::gate::{Excuse, Gate, Missing};
use crate::model::facts::Facts;
use crate::model::maybe::{all, any, not};
use crate::model::pull::{Pull, Review, is_whole, items};
use crate::model::scope::Scope;
use crate::model::text::{Login, Token};
use crate::model::traits::Traits;

/// Those that only the facts can give. A pull's fact that was not given is doubted, and not absent.
pub(crate) fn of_facts(facts: &Facts) -> Traits {
    let mut traits = of_facts_but_paths(facts);
    traits.add_paths(paths(facts));
    traits
}

pub(crate) fn paths(facts: &Facts) -> impl Iterator<Item = &str> {
    let changes = facts.changes.iter().flatten();
    let changed =
        changes.flat_map(|change| std::iter::once(&*change.path).chain(change.previous_path.as_deref()));
    facts.own_open_pulls().flat_map(Pull::paths).chain(changed)
}

pub(crate) fn of_facts_but_paths(facts: &Facts) -> Traits {
    let own: SmallVec<[&Pull; 4]> = facts.own_open_pulls().collect();
    let pulls = || own.iter().copied();
    let mut traits = of_pulls(facts, facts.scope.as_ref(), &own, |_, _| Some(true));
    let is_unread = facts.changes.is_none() && facts.worktree.is_some();
    if is_unread || !pulls().all(Pull::paths_are_complete) {
        traits.doubt("path");
    }

    let has_stale_approval = |pull: &Pull| {
        let mut has_one = pull.reviews_are_whole().then_some(false);
        let is_stale = |review: &Review| all([Some(review.approves()), not(pull.is_head(review.sha()))]);
        pull.each_reviewer(is_stale, |_, is_stale| has_one = any([has_one, is_stale]));
        has_one
    };
    for (name, value, holds) in [
        ("review.stale", "true", any(pulls().map(has_stale_approval))),
        ("behind", "true", any(pulls().map(Pull::is_behind))),
        ("threads", "open", any(pulls().map(Pull::has_open_thread))),
    ] {
        match holds {
            Some(true) => traits.add(name, value),
            Some(false) => {}
            None => traits.doubt(name),
        }
    }
    traits
}

/// Those of a binding with only these pulls, but for its paths. `is_valid` says which approvals name an approver.
pub(super) fn of_pulls(
    facts: &Facts,
    scope: Option<&Scope>,
    pulls: &[&Pull],
    is_valid: impl Fn(&Pull, &Review) -> Option<bool>,
) -> Traits {
    let mut traits = Traits::with_capacity(256);
    traits.add_given("phase", [facts.phase.as_ref().map(Token::as_str)]);
    traits.add_given("author", pulls.iter().map(|pull| Some(pull.author_login()?.as_str())));
    traits.add_given("base", pulls.iter().map(|pull| Some(&*pull.base_ref_name.as_ref()?.0)));
    traits.add_given("repo", pulls.iter().map(|pull| Some(&*pull.url.as_ref()?.repository)));

    let (mut approvers, mut labels) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 8]>::new());
    for pull in pulls {
        let approves = |review: &Review| all([Some(review.approves()), is_valid(pull, review)]);
        pull.each_reviewer(approves, |login, approves| {
            if approves != Some(false) {
                approvers.push(approves.and(login).map(Login::as_str));
            }
        });
        if !pull.reviews_are_whole() {
            approvers.push(None);
        }
        for label in items(&pull.labels) {
            labels.push(label.name.as_ref().map(|name| &*name.0));
        }
        if !is_whole(&pull.labels) {
            labels.push(None);
        }
    }
    traits.add_given("approver", approvers.iter().copied());
    traits.add_given("label", labels.iter().copied());
    if let Some(scope) = scope {
        for (name, value) in [("role", &scope.role), ("group", &scope.group), ("layer", &scope.layer)] {
            traits.add_all(name, value.as_deref());
        }
    }
    facts.tags.add_to(&mut traits);
    traits
}

/// Those that a stored assessment can still give.
pub(crate) fn add_answers(traits: &mut Traits, assessment: &Assessment) {
    add_answers_but_boundary(traits, assessment);
    add_boundary(traits, &assessment.boundary);
}

pub(crate) fn add_answers_but_boundary(traits: &mut Traits, assessment: &Assessment) {
    let Assessment { gate, worker, liveness, .. } = assessment;
    add_gate(traits, gate);
    traits.add("worker", worker.state.as_str());
    traits.add("liveness", liveness.state.as_str());
    traits.add_all("wake", liveness.wake_sources.iter().map(|source| source.as_str()));
    traits.add("stuck", if liveness.stuck { "true" } else { "false" });
}

const EXCUSES: [(&str, Excuse); 4] = [
    ("check.rerun", Excuse::Rerun),
    ("check.skipped", Excuse::Skipped),
    ("check.ignored", Excuse::Ignored),
    ("check.optional", Excuse::Optional),
];

fn add_gate(traits: &mut Traits, gate: &Gate) {
    traits.add("gate", gate.state.as_str());
    if let Some(fewest) = gate.pulls.iter().map(|pull| pull.approvals).min() {
        match gate.decision_word() {
            Some(word) => traits.add("decision", word),
            None => traits.doubt("decision"),
        }
        traits.add_number("approvals", fewest);
    }
    let missing = || gate.pulls.iter().flat_map(|pull| &pull.missing);
    traits.add_all("missing", missing().map(|code| code.as_str()));
    traits
        .add_all("check.failed", gate.pulls.iter().flat_map(|pull| &pull.failed_checks).map(String::as_str));
    traits.add_all(
        "check.pending",
        gate.pulls.iter().flat_map(|pull| &pull.pending_checks).map(String::as_str),
    );
    let excused = || gate.pulls.iter().flat_map(|pull| &pull.excused_checks);
    if excused().next().is_some() {
        for (name, excuse) in EXCUSES {
            traits.add_all(name, excused().filter(|check| check.because == excuse).map(|check| &*check.name));
        }
    }
    if missing().any(|code| *code == Missing::ChecksUnknown) {
        for name in ["check.failed", "check.pending"].into_iter().chain(EXCUSES.map(|(name, _)| name)) {
            traits.doubt(name);
        }
    }
    let dropped = gate.pulls.iter().flat_map(|pull| &pull.dropped_reviews);
    traits.add_all("review.dropped", dropped.map(|review| review.because.as_str()));
    if missing().any(|code| *code == Missing::ReviewsUnknown) {
        traits.doubt("review.dropped");
    }
    traits.add_all("rule.unmet", gate.pulls.iter().flat_map(|pull| &pull.unmet_rules).map(String::as_str));
    let owners = gate.pulls.iter().flat_map(|pull| &pull.missing_code_owners);
    traits.add_all("code_owner.missing", owners.flat_map(|owners| owners.split(" or ")));
    for (name, code) in
        [("rule.unmet", Missing::RulesUnknown), ("code_owner.missing", Missing::CodeOwnersUnknown)]
    {
        if missing().any(|own| *own == code) {
            traits.doubt(name);
        }
    }
    traits.add_all("approved_by", gate.pulls.iter().filter_map(|pull| Some(pull.approved_by?.as_str())));
}

pub(crate) fn add_boundary(traits: &mut Traits, boundary: &super::boundary::Boundary) {
    traits.add("boundary", boundary.state.as_str());
    traits.add_all("breach", boundary.breaches.iter().map(|breach| breach.cause.as_str()));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_gate_says_how_it_got_there() {
        let review = |login, sha, association| json!({"author": login, "state": "APPROVED", "commit": sha, "authorAssociation": association});
        let run = |name, conclusion, day| json!({"name": name, "conclusion": conclusion, "startedAt": day});
        let binding = json!({
            "id": 1,
            "approvals": [{"pull": 7, "by": "project", "verdict": "approved", "sha": "head"}],
            "pulls": [{
                "number": 7, "author": "me", "headRefOid": "head", "files": ["db/a"],
                "reviews": [review("me", "head", "OWNER"), review("a", "old", "OWNER"), review("b", "head", "NONE")],
                "statusCheckRollup": [
                    run("flaky", "FAILURE", "2026-01-01"), run("flaky", "SUCCESS", "2026-01-02"),
                    run("docs", "SKIPPED", "2026-01-01"), run("old", "FAILURE", "2026-01-01"),
                ],
            }],
        });
        let policy = "gate = { ignored_checks = ['old'], decide = [{ paths = ['db'], decide = 'project' }] }";
        let facts: Facts = serde_json::from_value(binding).unwrap();
        let mut traits = of_facts(&facts);
        add_answers(
            &mut traits,
            &crate::assess(&facts, &policy.parse().unwrap(), "2026-01-03".parse().unwrap()),
        );
        for (name, expected) in [
            ("approver", "a b me"),
            ("review.dropped", "no_write_access own_pull stale"),
            ("check.rerun", "flaky"),
            ("check.skipped", "docs"),
            ("check.ignored", "old"),
            ("approved_by", "project"),
        ] {
            assert_eq!(traits.values(name).collect::<Vec<_>>().join(" "), expected, "{name}");
        }
    }
}
