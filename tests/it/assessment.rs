//! The rules of the pure assessment, through the library.

use assess::{Facts, assess};
use serde_json::{Value, json};

use crate::samples::{HOUR, NOW, START, met, pull, review, with};
use crate::support::project;

pub fn assessed(policy: &str, binding: Value) -> Value {
    let facts: Facts = serde_json::from_value(binding).unwrap();
    json!(assess(&facts, &policy.parse().unwrap(), facts.observed_at().unwrap_or(NOW.parse().unwrap())))
}

/// The words in a list, or the one word.
pub fn words(value: &Value) -> String {
    value.as_array().map_or_else(
        || value.to_string().replace('"', ""),
        |list| list.iter().map(words).collect::<Vec<_>>().join(" "),
    )
}

#[test]
fn every_worked_case_gives_its_answer() {
    let cases = std::fs::read_to_string(project("fixtures/cases.jsonl")).unwrap();
    assert_eq!(cases.lines().count(), 21);
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let answer = assessed(case["policy"].as_str().unwrap(), case["binding"].clone());
        for (path, expected) in case["expect"].as_object().unwrap() {
            assert_eq!(
                answer.pointer(&format!("/{}", path.replace('.', "/"))),
                Some(expected),
                "{}: {path}",
                case["name"]
            );
        }
    }
}

#[test]
#[rustfmt::skip]
fn a_pull_lacks_exactly_what_it_should() {
    let checks = |checks: Value| json!({"statusCheckRollup": checks});
    let reviews = |reviews: Value| json!({"reviews": reviews});
    let run = |conclusion: &str, at: Value| json!({"name": "test", "conclusion": conclusion, "startedAt": at});
    let passer_by = with(review("bot[bot]", "APPROVED", 0), json!({"authorAssociation": "NONE"}));
    let nameless = with(review("", "APPROVED", 0), json!({"author": null}));
    for (policy, changes, expected) in [
        ("", json!({}), ""),
        ("", json!({"state": "open", "mergeable": "Mergeable", "isDraft": 0}), ""),
        ("", json!({"isDraft": true, "mergeable": "CONFLICTING"}), "draft conflict"),
        ("", json!({"isDraft": null, "mergeable": null, "reviews": null}), "draft_unknown mergeability_unknown reviews_unknown"),
        ("", checks(json!(vec![run("SUCCESS", json!(null)); 100])), "checks_unknown"),
        ("", reviews(json!(vec![review("a", "APPROVED", 0); 100])), "reviews_unknown"),
        ("", checks(json!([{"name": "a", "conclusion": "neutral"}, {"name": "b", "conclusion": "SKIPPED"}])), ""),
        ("", checks(json!([{"name": "a", "conclusion": "STALE"}, {"context": "b", "state": "EXPECTED"}])), "checks_failed checks_pending"),
        ("", checks(json!([run("FAILURE", json!(START)), run("SUCCESS", json!(START))])), "checks_failed"),
        ("", checks(json!([run("SUCCESS", json!(START)), run("FAILURE", json!(null))])), "checks_unknown"),
        ("", checks(json!([run("SUCCESS", json!(START)), {"context": "test", "state": "ERROR"}])), "checks_failed"),
        ("", checks(json!([{"conclusion": "FAILURE"}, {"conclusion": "SUCCESS", "startedAt": START}])), "checks_failed"),
        ("ignored_checks = ['test']", checks(json!([run("FAILURE", json!(null))])), "checks_unknown"),
        ("ignored_checks = ['Test']", checks(json!([run("FAILURE", json!(null))])), "checks_failed"),
        ("required_checks = ['test']", checks(json!("ABSENT")), "checks_unknown"),
        ("required_checks = ['test']", checks(json!([])), "checks_pending"),
        ("", json!({"reviewDecision": "REVIEW_REQUIRED"}), "review_missing"),
        ("", json!({"reviewDecision": "CHANGES_REQUESTED"}), "changes_requested"),
        ("", reviews(json!([review("a", "APPROVED", 1), review("a", "COMMENTED", 2)])), ""),
        ("", reviews(json!([review("A", "APPROVED", 2), review("a", "CHANGES_REQUESTED", 1)])), ""),
        ("", reviews(json!([review("a", "APPROVED", 1), review("a", "CHANGES_REQUESTED", 1)])), "reviews_unknown"),
        ("", json!({"author": {"login": "app/x"}, "reviews": [review("X[bot]", "APPROVED", 0)]}), "review_missing"),
        ("", reviews(json!([passer_by])), "review_missing"),
        ("trusted_reviewers = ['Bot']", reviews(json!([passer_by])), ""),
        ("min_approvals = 2", reviews(json!([nameless])), "review_missing"),
        ("", json!({"headRefOid": "newer"}), "review_missing"),
        ("stale_approvals = 'keep'", json!({"headRefOid": "newer"}), ""),
        ("", json!({"headRefOid": null}), "reviews_unknown"),
        ("min_approvals = 0", json!({"headRefOid": null, "reviews": []}), ""),
        ("min_approvals = 0", json!({"headRefOid": null, "owner_review": true}), "owner_approval_missing reviews_unknown"),
        ("blocking_labels = ['Do Not Merge']\nrequired_labels = ['ok']", json!({"labels": [{"name": "do not merge"}]}), "label_blocked label_missing"),
        ("required_labels = ['ok']", json!({"labels": ["OK"]}), ""),
        ("required_labels = ['ok']", json!({"labels": null}), "labels_unknown"),
        ("blocking_labels = ['wip']", json!({"labels": [{"id": 1}]}), "labels_unknown"),
        ("", json!({"reviewdecision": "CHANGES_REQUESTED", "ownerReview": "1"}), "changes_requested owner_approval_missing"),
    ] {
        let gate = &assessed(&format!("[gate]\n{policy}"), met("T", with(pull(7), changes.clone())))["gate"];
        assert_eq!(words(&gate["pulls"][0]["missing"]), expected, "{policy} {changes}");
        let only_unknown = expected.split(' ').all(|code| code.ends_with("_unknown"));
        assert_eq!(gate["pulls"][0]["state"], if expected.is_empty() { "met" } else if only_unknown { "unknown" } else { "unmet" });
    }
}

#[test]
#[rustfmt::skip]
fn the_decide_list_says_who_must_approve() {
    let policy = "[gate]\nowners = ['boss']\n[[gate.decide]]\npaths = ['db/**']\ndecide = 'project'";
    let record = |by: &str, verdict: &str, sha: &str, hour: u64| json!({"pull": 7, "by": by, "verdict": verdict, "sha": sha, "at": START + hour * HOUR});
    let (schema, project) = (json!({"files": ["db/a.sql"]}), record("project", "approved", "head", 1));
    for (changes, approvals, expected) in [
        (json!({}), json!([]), "null "),
        (schema.clone(), json!([]), "project project_approval_missing"),
        (schema.clone(), json!([project]), "project "),
        (schema.clone(), json!([record("project", "approved", "older", 1)]), "project project_approval_missing"),
        (schema.clone(), json!([record("project", "declined", "head", 2), project]), "project project_approval_missing"),
        (schema.clone(), json!([record("user", "approved", "head", 1)]), "project "),
        (schema.clone(), json!([project, record("user", "declined", "older", 0)]), "project declined"),
        (schema.clone(), json!([with(project.clone(), json!({"pull": 8}))]), "project project_approval_missing"),
        (schema.clone(), json!([with(project.clone(), json!({"pull": null}))]), "project project_approval_missing"),
        (json!({}), json!([{"verdict": "declined"}]), "null declined"),
        (json!({"number": null}), json!([record("user", "declined", "head", 0)]), "null declined"),
        (json!({}), json!([record("user", "declined", "head", 0), {"pull": 7, "by": "user", "at": NOW}]), "null declined"),
        (json!({"files": [r"db\a.sql"]}), json!([]), "project project_approval_missing"),
        (json!({"files": ["db/a.sql", "x/assess.toml"]}), json!([project]), "user owner_approval_missing"),
        (json!({"files": ["db/a.sql"], "changedFiles": 2}), json!([project]), "user owner_approval_missing"),
        (json!({"files": vec!["a"; 100]}), json!([]), "user owner_approval_missing"),
        (json!({"files": vec!["a"; 100], "changedFiles": 100}), json!([]), "null "),
        (json!({"files": [{"path": "a", "changeType": "RENAMED"}]}), json!([]), "user owner_approval_missing"),
        (json!({"files": null, "reviews": [review("Boss", "APPROVED", 0)]}), json!([]), "user "),
    ] {
        let binding = with(met("T", with(pull(7), changes.clone())), json!({"approvals": approvals}));
        let gate = &assessed(policy, binding)["gate"];
        assert_eq!(format!("{} {}", words(&gate["decision"]), words(&gate["pulls"][0]["missing"])), expected, "{changes} {approvals}");
    }
}

#[test]
#[rustfmt::skip]
fn each_answer_takes_the_first_state_that_applies() {
    let policy = "worker.heartbeat_timeout = '30m'\nliveness.stuck_after = { Build = '4h' }";
    let status = |status: &str| json!({"status": status});
    let unknown_pull = with(pull(7), json!({"mergeable": "UNKNOWN"}));
    for (binding, pointer, expected) in [
        (json!({}), "/gate/state", "none"),
        (json!({"pulls": [{"state": "MERGED"}, {"own": false}]}), "/gate/state", "none"),
        (met("T", unknown_pull.clone()), "/gate/state", "unknown"),
        (json!({}), "/gate/ready", "null"),
        (json!({"spec_hash": "aB"}), "/gate/ready", "false"),
        (json!({"spec_hash": "aB", "approved_spec_hash": "Ab"}), "/gate/ready", "false"),
        (json!({"spec_hash": "a=", "approved_spec_hash": "a="}), "/gate/ready", "true"),
        (json!({"workers": [status("stopped"), status("FAILED")]}), "/worker/state", "failed"),
        (json!({"workers": [status("queued"), {"status": "finished", "parked": true}]}), "/worker/state", "unknown"),
        (json!({"workers": [{"id": 1, "status": "finished", "started_at": START}, {"id": "1", "status": "running"}]}), "/worker/state", "finished"),
        (json!({"workers": [{"id": 1, "status": "running"}, {"id": 1, "status": "stopped"}]}), "/worker/state", "stopped"),
        (json!({"workers": [{"status": "running", "heartbeat_at": "2026-06-04 11:30:00"}]}), "/worker/state", "running"),
        (json!({"workers": [{"status": "running", "heartbeat_at": "2026-06-04 11:29:59"}]}), "/worker/state", "hung"),
        (json!({"hold": {"behind": [1]}, "deployments": [{"state": "merged"}], "workers": [{"status": "running", "started_at": NOW}], "escalations": [{"state": "Open"}],
                "pulls": [with(pull(7), json!({"reviews": []}))], "wait": {"until": "2026-06-05"}}), "/liveness/wake_sources", "hold deployment worker escalation pull date"),
        (json!({"pulls": [{"reviews": [], "isDraft": true}], "wait": {"until": NOW}}), "/liveness/wake_sources", ""),
        (json!({"ending": true, "hold": {"behind": [1]}}), "/liveness/state", "ending"),
        (json!({"hold": {}, "workers": [{}]}), "/liveness/state", "held"),
        (json!({"pulls": [unknown_pull], "wait": {"on": "x"}}), "/liveness/state", "unknown"),
        (json!({"phase": "Review", "wait": {"on": " "}}), "/liveness/state", "idle"),
        (json!({"phase": "backlog"}), "/liveness/state", "quiet"),
        (json!({"phase": "build", "created_at": "2026-06-04 08:00:00"}), "/liveness/stuck", "true"),
        (json!({"phase": "build", "created_at": START, "advanced_at": "2026-06-04 08:00:01"}), "/liveness/stuck", "false"),
        (json!({"phase": "build", "created_at": START, "ending": true}), "/liveness/stuck", "false"),
    ] {
        assert_eq!(words(assessed(policy, binding.clone()).pointer(pointer).unwrap()), expected, "{binding}");
    }
}

#[test]
#[rustfmt::skip]
fn each_path_takes_the_first_line_that_fits() {
    let policy = "[boundary]\nbuild_outputs = ['target/']\nroles.reviewer.writes = []\nlayers.atlas = ['wiki']";
    let scope = json!({"writes": ["src/**", "bin/keep"], "build_outputs": ["bin/**"], "denied": ["*.pem"]});
    let change = |change: Value| json!({"scope": scope, "changes": [change]});
    let ignored = |path: &str| json!({"path": path, "ignored": true});
    for (binding, expected) in [
        (change(json!("./src/a")), "pass"),
        (change(json!("/src/a")), "outside_repository"),
        (change(json!("src/../a")), "outside_repository"),
        (change(json!("src/.GIT/config")), "git_metadata"),
        (change(ignored("bin/deep/key.pem")), "denied"),
        (change(ignored("bin/keep")), "pass output"),
        (change(ignored("target/debug/app")), "pass output"),
        (change(json!({"path": "bin/app", "ignored": true, "tracked": true})), "output_not_ignored"),
        (change(ignored("other")), "outside_scope"),
        (change(json!("src/")), "unknown"),
        (json!({"scope": scope, "changes": [ignored("bin/app"), "bin/app"]}), "output_not_ignored"),
        (json!({"scope": {"denied": ["deploy/*"]}, "changes": ["deploy//key"]}), "denied"),
        (json!({"scope": {"denied": ["**/keys"]}, "changes": ["a/keys/b"]}), "denied"),
        (json!({"scope": {"denied": ["keys/"]}, "changes": [r"keys\b"]}), "denied"),
        (json!({"scope": {"denied": ["keys/"]}, "changes": [r#""keys/caf\303\251""#]}), "denied"),
        (change(json!({"path": "src/a", "previousPath": "other"})), "outside_scope"),
        (json!({"scope": {}, "changes": ["anything"]}), "pass"),
        (json!({"scope": scope}), "unknown"),
        (json!({"scope": scope, "changes": []}), "pass"),
        (met("T", pull(7)), "none"),
        (with(met("T", pull(7)), json!({"scope": scope})), "pass"),
        (with(met("T", with(pull(7), json!({"changedFiles": 2}))), json!({"scope": scope})), "unknown"),
        (with(met("T", pull(7)), json!({"scope": scope, "worktree": {"path": ".", "base": "main"}})), "unknown"),
        (json!({"scope": {"role": "Reviewer"}, "changes": ["a"]}), "outside_scope"),
        (json!({"scope": {"role": "nobody"}, "changes": []}), "unknown"),
        (json!({"title": "[ATLAS] Index", "changes": ["wiki/a", "a"]}), "outside_scope"),
        (json!({"title": "[WIP] Index", "changes": ["a"]}), "none"),
    ] {
        let boundary = &assessed(policy, binding.clone())["boundary"];
        let verdict = boundary["breaches"][0].get("cause").unwrap_or(&boundary["state"]);
        let output = if boundary["build_outputs"] == json!([]) { "" } else { " output" };
        assert_eq!(words(verdict) + output, expected, "{binding}");
    }
}
