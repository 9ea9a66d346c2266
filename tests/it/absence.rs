//! Taking a fact away never opens anything, unless the docs give its absence a meaning.

use assess::{Assessment, BoundaryState, GateState, LivenessState, Policy, assess};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::samples::{NOW, START, seeded, with};

const POLICY: &str = "
    worker.heartbeat_timeout = '30m'
    teams.core = ['a']
    [gate]
    up_to_date = true
    resolve_threads = true
    codeowners = 'CODEOWNERS'
    required_checks = ['test']
    blocking_labels = ['wip']
    owners = ['boss']
    decide = [{ paths = ['db'], decide = 'project' }]
    rules = [
        { name = 'packages', paths = ['pkg'], from = ['@owners', '@core'] },
        { name = 'release', when = ['base=release'], unless = ['approver=boss', 'tag.ok=true'], required_checks = ['e2e*'] },
        { name = 'bots', when = ['author=bot', 'phase=review', 'repo=acme/*'], block = true },
        { name = 'risky', when = ['label=risky'], min_approvals = 2 },
    ]";

/// Facts that docs/assessment.md lists under "When a fact is absent", by the end of their pointers.
/// docs/gate.md says what stands in for `authorCanPushToRepository` and `completedAt`.
const MEANINGFUL: &[&str] = &[
    "/approvals",
    "/owner_review",
    "/verdict",
    "/reviewDecision",
    "/authorCanPushToRepository",
    "/pulls/0/author",
    "/pulls/0/author/login",
    "/completedAt",
    "/changedFiles",
    "/changeType",
    "/alive",
    "/changes",
    "/writes",
];

/// Without these a pull is refused until a decider approves, so it waits on others.
const CALLS_FOR_A_DECIDER: &[&str] = &["/files", "/path", "/previousPath", "/number", "/pull", "/by"];

fn review(login: &str, state: &str, changes: Value) -> Value {
    let review = json!({
        "author": {"login": login}, "state": state, "commit": {"oid": "head"}, "submittedAt": START,
        "authorAssociation": "MEMBER",
    });
    with(review, changes)
}

fn check(name: &str, conclusion: &str, changes: Value) -> Value {
    let check = json!({
        "__typename": "CheckRun", "name": name, "workflowName": "ci", "event": "push", "status": "COMPLETED",
        "conclusion": conclusion, "startedAt": START, "completedAt": START + 60,
    });
    with(check, changes)
}

/// A binding that is met and passes, with every fact given.
fn whole() -> Value {
    json!({
        "id": "T", "phase": "review", "teams": {"owners": ["o"]}, "scope": {"writes": ["src", "db", "pkg", "web"]},
        "approvals": [], "workers": [],
        "pulls": [{
            "number": 7, "url": "https://github.com/acme/shop/pull/7", "state": "OPEN", "isDraft": false,
            "author": {"login": "me"}, "headRefOid": "head", "baseRefName": "main", "mergeable": "MERGEABLE",
            "mergeStateStatus": "CLEAN", "labels": [{"name": "ok"}], "reviewThreads": [{"isResolved": true}],
            "files": [{"path": "src/a", "changeType": "MODIFIED"}], "changedFiles": 1,
            "statusCheckRollup": [check("test", "SUCCESS", json!({}))], "reviews": [review("r", "APPROVED", json!({}))],
        }],
    })
}

/// Each is a pointer and its new value. One that ends in `/-` adds to a list.
#[rustfmt::skip]
fn edits() -> Vec<(&'static str, Value)> {
    let (reviews, checks, files) = ("/pulls/0/reviews/-", "/pulls/0/statusCheckRollup/-", "/pulls/0/files/-");
    let (none, later) = (|| json!({}), json!({"startedAt": START + 90, "completedAt": START + 99}));
    let file = |path: &str| json!({"path": path, "changeType": "ADDED"});
    let record = |by: &str, verdict: &str, sha: &str| json!({"pull": 7, "by": by, "verdict": verdict, "sha": sha, "at": START});
    vec![
        ("/pulls/0/isDraft", json!(true)),
        ("/pulls/0/mergeable", json!("CONFLICTING")),
        ("/pulls/0/mergeStateStatus", json!("BEHIND")),
        ("/pulls/0/headRefOid", json!("newer")),
        ("/pulls/0/baseRefName", json!("release")),
        ("/pulls/0/author/login", json!("bot")),
        ("/pulls/0/reviewDecision", json!("APPROVED")),
        ("/pulls/0/owner_review", json!(true)),
        ("/pulls/0/changedFiles", json!(9)),
        ("/pulls/0/labels/-", json!({"name": "wip"})),
        ("/pulls/0/labels/-", json!({"name": "risky"})),
        ("/pulls/0/reviewThreads/-", json!({"isResolved": false})),
        ("/pulls/0/reviews/0/commit/oid", json!("older")),
        ("/pulls/0/reviews/0/author/login", json!("me")),
        ("/pulls/0/reviews/0/authorAssociation", json!("NONE")),
        ("/pulls/0/reviews/0/authorCanPushToRepository", json!(false)),
        (reviews, review("r", "DISMISSED", json!({"submittedAt": START + 1}))),
        (reviews, review("r", "APPROVED", json!({"submittedAt": START + 2}))),
        (reviews, review("r", "CHANGES_REQUESTED", json!({"submittedAt": START + 3}))),
        (reviews, review("x", "CHANGES_REQUESTED", json!({"authorAssociation": "NONE"}))),
        (reviews, review("o", "CHANGES_REQUESTED", json!({"authorCanPushToRepository": false}))),
        (reviews, review("a", "APPROVED", none())),
        (reviews, review("a", "CHANGES_REQUESTED", json!({"submittedAt": START + 4}))),
        (reviews, review("w", "APPROVED", json!({"commit": {"oid": "older"}}))),
        (reviews, review("boss", "APPROVED", json!({"commit": {"oid": "older"}}))),
        ("/pulls/0/statusCheckRollup/0/conclusion", json!("FAILURE")),
        (checks, check("test", "FAILURE", json!({"event": "pull_request"}))),
        (checks, check("test", "SUCCESS", with(later.clone(), json!({"workflowName": "other"})))),
        (checks, check("test", "FAILURE", later.clone())),
        (checks, check("test", "CANCELLED", later.clone())),
        (checks, check("test", "SKIPPED", later)),
        (checks, check("e2e", "FAILURE", none())),
        (checks, check("lint", "", json!({"status": "IN_PROGRESS", "completedAt": "ABSENT"}))),
        (checks, json!({"__typename": "StatusContext", "context": "ci", "state": "ERROR", "startedAt": START})),
        (files, file("db/a")),
        (files, file("pkg/a")),
        (files, file("web/a")),
        (files, file("outside")),
        (files, file("assess.toml")),
        (files, json!({"path": "b.toml", "changeType": "RENAMED", "previousPath": "assess.toml"})),
        (files, json!({"path": "src/b", "changeType": "RENAMED", "previousPath": "db/b"})),
        ("/approvals/-", record("project", "approved", "older")),
        ("/approvals/-", record("user", "approved", "older")),
        ("/approvals/-", with(record("user", "declined", "head"), json!({"at": START + 1}))),
        ("/workers/-", json!({"id": 1, "status": "running", "started_at": START, "heartbeat_at": START})),
        ("/workers/-", json!({"id": 2, "status": "running", "heartbeat_at": NOW, "alive": false})),
        ("/workers/-", json!({"id": 3, "status": "finished", "parked": true, "heartbeat_at": NOW})),
        ("/hold", json!({"behind": []})),
        ("/wait", json!({"on": "x", "until": START})),
        ("/changes", json!([{"path": "outside", "ignored": false}])),
    ]
}

fn edit(binding: &mut Value, (pointer, value): (&str, Value)) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match binding.pointer_mut(parent).unwrap() {
        Value::Array(list) => list.push(value),
        object => object[key] = value,
    }
}

/// The pointer to every key, at any depth.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    match value {
        Value::Array(list) => list
            .iter()
            .enumerate()
            .flat_map(|(place, item)| pointers(item, &format!("{at}/{place}")))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| {
                [vec![format!("{at}/{key}")], pointers(field, &format!("{at}/{key}"))].concat()
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// Whether it is met, whether it passes, and whether it is live.
fn openings(binding: &Value, policy: &Policy) -> Option<[bool; 3]> {
    let facts = serde_json::from_value(binding.clone()).ok()?;
    let Assessment { gate, boundary, liveness, .. } = assess(&facts, policy, NOW.parse().unwrap());
    Some([
        gate.state == GateState::Met,
        boundary.state == BoundaryState::Pass,
        liveness.state == LivenessState::Live,
    ])
}

fn policy(settings: &str) -> Policy {
    let mut policy: Policy = format!("{POLICY}\n{settings}").parse().unwrap();
    policy.set_codeowners("/web/ @w");
    policy
}

#[test]
fn the_whole_binding_is_met_and_passes() {
    assert_eq!(openings(&whole(), &policy("")), Some([true, true, false]));
}

fn take_away_each_fact(edits: Vec<(&str, Value)>, policy: &Policy) {
    let mut binding = whole();
    for one in edits {
        edit(&mut binding, one);
    }
    let before = openings(&binding, policy).unwrap();
    for pointer in pointers(&binding, "") {
        let is_among = |ends: &[&str]| ends.iter().any(|end| pointer.ends_with(end));
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let mut less = binding.clone();
        less.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key);
        let Some(after) = openings(&less, policy).filter(|_| !is_among(MEANINGFUL)) else { continue };
        for (place, word) in ["met", "pass", "live"].into_iter().enumerate() {
            let is_excused = word == "live" && is_among(CALLS_FOR_A_DECIDER);
            assert!(before[place] || !after[place] || is_excused, "{word} without {pointer} in {binding}");
        }
    }
}

/// One refusal hides the loss of another, so edits that are drawn together may never show what each does alone. The
/// second edit is often the later word on the same review, check or record as the first.
#[test]
fn taking_away_a_fact_opens_nothing_after_any_edit_or_any_two_of_one_list() {
    let (edits, policy) = (edits(), policy(""));
    for (place, first) in edits.iter().enumerate() {
        take_away_each_fact(vec![first.clone()], &policy);
        for second in edits[place + 1..].iter().filter(|second| second.0 == first.0) {
            take_away_each_fact(vec![first.clone(), second.clone()], &policy);
        }
    }
}

/// A setting that needs a fact would hide that the gate itself does without it.
#[test]
fn taking_away_a_fact_opens_nothing_under_a_policy_that_asks_for_little() {
    for policy in ["", "gate = { min_approvals = 0, checks = 'required' }"] {
        let policy = policy.parse().unwrap();
        for edit in edits() {
            take_away_each_fact(vec![edit], &policy);
        }
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn taking_away_a_fact_never_turns_a_refusal_into_met_pass_or_live(
        chosen in subsequence(edits(), 1..4),
        settings in select(vec!["", "checks = 'required'", "stale_approvals = 'keep'", "reviewers = 'anyone'"]),
    ) {
        take_away_each_fact(chosen, &policy(settings));
    }
}
