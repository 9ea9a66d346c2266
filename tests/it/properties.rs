//! What holds of the assessment for any facts at all.

use assess::{BoundaryState, Facts, GateState, Policy, assess};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::samples::{NOW, START, met, pull, seeded, with};

pub const POLICY: &str = "
    legacy.stock = ['*']
    worker.heartbeat_timeout = '30m'
    liveness.stuck_after = { build = '4h', 'in review' = '100000years' }
    boundary = { build_outputs = ['bin/'], layers.atlas = ['src/**'] }
    [gate]
    blocking_labels = ['do not merge']
    owners = ['boss']
    decide = [{ paths = ['db/*'], decide = 'project' }]";

fn one_of(values: Value) -> BoxedStrategy<Value> {
    select(values.as_array().unwrap().clone()).boxed()
}

fn list(item: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
    prop::collection::vec(item, 0..3).prop_map(Value::from).boxed()
}

/// An object in which any field may be null.
fn object(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let field =
        |(name, value)| prop::option::weighted(0.85, value).prop_map(move |value| (name, json!(value)));
    fields.into_iter().map(field).collect::<Vec<_>>().prop_map(Value::from_iter).boxed()
}

pub fn binding() -> BoxedStrategy<Value> {
    let time = || one_of(json!([946_684_800, START, "2026-06-04 11:45:00", "9999-12-31T23:59:59Z", ""]));
    let (flag, sha) = (|| one_of(json!([false, false, true])), || one_of(json!(["head", "head", "older"])));
    let author = || one_of(json!(["boss", "app/bot", "Author", "two words"]));
    let path = || {
        one_of(json!([
            "src/a.rs",
            "src/é.py",
            "db/a.sql",
            "bin/app",
            "bin/",
            "../x",
            ".",
            "assess.toml",
            "a\nb"
        ]))
    };
    let result = || one_of(json!(["SUCCESS", "success", "FAILURE", "PENDING", "odd", ""]));
    let patterns = || list(one_of(json!(["src/**", "**/*.py", "{db,bin}", "*", "?/[x]", "bin/"])));
    let check =
        object(vec![("name", one_of(json!(["a", "b c"]))), ("conclusion", result()), ("startedAt", time())]);
    let review = object(vec![
        ("author", author()),
        ("state", one_of(json!(["APPROVED", "APPROVED", "CHANGES_REQUESTED", "DISMISSED", "PENDING"]))),
        ("authorAssociation", one_of(json!(["MEMBER", "NONE"]))),
        ("submittedAt", time()),
        ("commit", sha()),
    ]);
    let any_pull = object(vec![
        ("number", one_of(json!([7, 8]))),
        ("isDraft", flag()),
        ("mergeable", one_of(json!(["MERGEABLE", "MERGEABLE", "CONFLICTING", "UNKNOWN"]))),
        ("headRefOid", sha()),
        ("author", author()),
        ("labels", list(one_of(json!(["ok", "Do Not Merge"])))),
        ("statusCheckRollup", list(check)),
        ("reviews", list(review)),
        ("files", list(path())),
    ]);
    let met_pull = list(path()).prop_map(|files| with(pull(7), json!({"files": files})));
    let approval = object(vec![
        ("pull", one_of(json!([7]))),
        ("by", one_of(json!(["user", "project"]))),
        ("verdict", one_of(json!(["approved", "approved", "declined"]))),
        ("sha", sha()),
        ("at", time()),
    ]);
    let worker = object(vec![
        ("id", one_of(json!([1, "w 2"]))),
        ("status", one_of(json!(["running", "finished", "failed", "odd"]))),
        ("parked", flag()),
        ("started_at", time()),
    ]);
    object(vec![
        ("title", one_of(json!(["[Atlas] x", "[WIP] x", "["]))),
        ("phase", one_of(json!(["build", "In Review", "done"]))),
        ("advanced_at", time()),
        ("ending", flag()),
        ("hold", one_of(json!([null, null, {}, {"behind": ["a b"]}]))),
        (
            "wait",
            object(vec![("on", one_of(json!(["", "x"]))), ("until", time()), ("no_wake_source", flag())]),
        ),
        ("spec_hash", sha()),
        ("approved_spec_hash", sha()),
        ("pulls", list(prop_oneof![any_pull, met_pull].boxed())),
        ("approvals", list(approval)),
        ("workers", list(worker)),
        ("scope", object(vec![("writes", patterns()), ("denied", patterns())])),
        (
            "changes",
            list(
                object(vec![("ignored", flag()), ("tracked", flag())])
                    .prop_flat_map(move |flags| {
                        path().prop_map(move |path| with(flags.clone(), json!({"path": path})))
                    })
                    .boxed(),
            ),
        ),
    ])
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn the_same_facts_give_the_same_assessment_and_so_do_the_facts_as_stored(binding in binding()) {
        let (policy, now): (Policy, _) = (POLICY.parse().unwrap(), NOW.parse().unwrap());
        let facts: Facts = serde_json::from_value(with(binding.clone(), json!({"title": "ABSENT"}))).unwrap();
        let stored: Facts = serde_json::from_value(json!(facts)).unwrap();
        prop_assert_eq!(assess(&facts, &policy, now), assess(&facts.clone(), &POLICY.parse().unwrap(), now));
        prop_assert_eq!(assess(&facts, &policy, now), assess(&stored, &policy, now));
    }

    #[test]
    fn no_pattern_path_or_time_panics(pattern in r"[a/*?{},\[\]\\.é!-]{1,12}", path in r"[a/.é\[\\\x00]{1,8}", now in 0..253_402_300_799_000u64) {
        let binding = json!({"scope": {"writes": [pattern], "denied": [pattern]}, "changes": [path], "observed_at": now, "phase": "build", "created_at": 946_684_800});
        if let Ok(facts) = serde_json::from_value::<Facts>(binding) {
            let boundary = assess(&facts, &POLICY.parse().unwrap(), facts.observed_at().unwrap()).boundary;
            prop_assert_eq!(boundary.touched.len() + boundary.breaches.len(), 1);
        }
    }

    #[test]
    fn a_missing_fact_is_never_met_or_pass(
        absent in proptest::sample::subsequence(vec!["isDraft", "mergeable", "headRefOid", "labels", "reviews", "statusCheckRollup", "files"], 1..7),
    ) {
        let changes: Value = absent.iter().map(|field| (*field, "ABSENT")).collect();
        let facts = serde_json::from_value(with(met("T", with(pull(7), changes)), json!({"scope": {}}))).unwrap();
        let assessment = assess(&facts, &POLICY.parse().unwrap(), NOW.parse().unwrap());
        prop_assert_ne!(assessment.gate.state, GateState::Met);
        prop_assert_eq!(assessment.boundary.state == BoundaryState::Pass, !absent.contains(&"files"));
    }
}
