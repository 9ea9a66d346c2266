//! Made-up fleets with much variety that does not matter, and old checks with a deviation hidden in them.

use assess::{Facts, Policy};
use serde_json::{Value, json};

use crate::samples::{HOUR, START};

pub struct Luck(pub u64);

impl Luck {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes());
        self.0 % limit
    }

    pub fn percent(&mut self, share: u64) -> bool {
        self.below(100) < share
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }
}

/// How an old check differs from the policy.
pub struct Deviation {
    /// Two that are about the same thing are not planted together.
    pub about: &'static str,
    /// The settings of the policy, and those that the old check has in their place.
    pub ours: &'static str,
    pub theirs: &'static str,
    /// A cause names it if its traits or its fix have one of these.
    pub signs: &'static [&'static str],
}

const fn plant(
    about: &'static str,
    ours: &'static str,
    theirs: &'static str,
    signs: &'static [&'static str],
) -> Deviation {
    Deviation { about, ours, theirs, signs }
}

pub const DEVIATIONS: &[Deviation] = &[
    plant("count", "", "gate.min_approvals = 2", &["min_approvals = 2"]),
    plant("count", "gate.min_approvals = 2", "", &["min_approvals = 1", "approvals=1"]),
    plant("count", "", "gate.min_approvals = 0", &["min_approvals = 0"]),
    plant("stale", "", "gate.stale_approvals = 'keep'", &["keep", "review.dropped=stale"]),
    plant("stale", "gate.stale_approvals = 'keep'", "", &["dismiss", "review.stale"]),
    plant("reviewers", "", "gate.reviewers = 'anyone'", &["anyone", "no_write_access"]),
    plant("reviewers", "gate.reviewers = 'anyone'", "", &["writers"]),
    plant("reviewers", "", "gate.trusted_reviewers = ['review-bot']", &["review-bot"]),
    plant("checks", "", "gate.ignored_checks = ['coverage']", &["coverage"]),
    plant("checks", "gate.ignored_checks = ['coverage']", "", &["coverage"]),
    plant(
        "checks",
        "gate.required_checks = ['test']",
        "gate = { required_checks = ['test'], checks = 'required' }",
        &["\"required\""],
    ),
    plant(
        "checks",
        "gate = { required_checks = ['test'], checks = 'required' }",
        "gate.required_checks = ['test']",
        &["\"all\""],
    ),
    plant("e2e", "", "gate.required_checks = ['e2e']", &["e2e"]),
    plant("e2e", "gate.required_checks = ['e2e']", "", &["e2e"]),
    plant("wip", "", "gate.blocking_labels = ['wip']", &["wip"]),
    plant("wip", "gate.blocking_labels = ['wip']", "", &["wip", "label_blocked"]),
    plant("ready", "", "gate.required_labels = ['ready']", &["label=ready"]),
    plant("ready", "gate.required_labels = ['ready']", "", &["label_missing"]),
    plant("behind", "", "gate.up_to_date = true", &["behind"]),
    plant("behind", "gate.up_to_date = true", "", &["behind"]),
    plant("threads", "", "gate.resolve_threads = true", &["threads"]),
    plant("threads", "gate.resolve_threads = true", "", &["threads"]),
    plant("auth", "", "gate.decide = [{ paths = ['auth/**'], decide = 'user' }]", &["auth/**"]),
    plant("auth", "gate.decide = [{ paths = ['auth/**'], decide = 'user' }]", "", &["auth/**"]),
    plant("db", "", "gate.rules = [{ name = 'db', paths = ['db/**'], min_approvals = 3 }]", &["db/**"]),
    plant(
        "db",
        "gate.rules = [{ name = 'db', paths = ['db/**'], min_approvals = 3 }]",
        "",
        &["rule.unmet=db"],
    ),
    plant(
        "freeze",
        "",
        "gate.rules = [{ name = 'freeze', when = ['tag.team=payments'], block = true }]",
        &["tag.team=payments"],
    ),
    plant(
        "heartbeat",
        "worker.heartbeat_timeout = '30m'",
        "worker.heartbeat_timeout = '1h'",
        &["heartbeat_timeout"],
    ),
    plant("heartbeat", "", "worker.heartbeat_timeout = '30m'", &["heartbeat_timeout"]),
    plant(
        "stuck",
        "liveness.stuck_after.review = '1d'",
        "liveness.stuck_after.review = '2d'",
        &["stuck_after"],
    ),
    plant("stuck", "", "liveness.stuck_after.build = '12h'", &["stuck_after"]),
    plant("phases", "", "liveness.active_phases = ['build', 'review', 'qa']", &["phase=qa"]),
    plant("outputs", "", "boundary.build_outputs = ['dist/']", &["dist/"]),
    plant("outputs", "boundary.build_outputs = ['dist/']", "", &["dist/"]),
    plant("role", "", "boundary.roles.builder.writes = ['docs/**']", &["docs/**"]),
];

/// The settings of several policies in one.
pub fn merged<'a>(policies: impl Iterator<Item = &'a str>) -> String {
    fn merge(into: &mut toml::Value, from: toml::Value) {
        match (into, from) {
            (toml::Value::Table(into), toml::Value::Table(from)) => {
                for (key, value) in from {
                    match into.get_mut(&key) {
                        Some(known) => merge(known, value),
                        None => drop(into.insert(key, value)),
                    }
                }
            }
            (toml::Value::Array(into), toml::Value::Array(from)) => into.extend(from),
            (into, from) => *into = from,
        }
    }
    let mut all = toml::Value::Table(toml::Table::new());
    for policy in ["boundary.roles.builder.writes = ['src/**']"].into_iter().chain(policies) {
        merge(&mut all, toml::Value::Table(policy.parse().unwrap()));
    }
    toml::to_string(&all).unwrap()
}

fn pull(luck: &mut Luck, number: u64) -> Value {
    let mut reviews = Vec::new();
    for login in ["writer-1", "writer-2", "writer-3", "writer-4", "review-bot", "outsider-1", "outsider-2"] {
        let is_writer = login.starts_with("writer");
        if luck.percent(if is_writer { 35 } else { 18 }) {
            reviews.push(json!({
                "author": {"login": login}, "state": "APPROVED", "authorAssociation": if is_writer { "MEMBER" } else { "NONE" },
                "commit": {"oid": if luck.percent(20) { "older" } else { "head" }},
            }));
        }
    }
    let mut checks = Vec::new();
    for (name, runs, fails) in
        [("test", 100, 6), ("lint", 100, 6), ("coverage", 100, 10), ("e2e", 88, 0), ("docs", 40, 0)]
    {
        if luck.percent(runs) {
            checks.push(
                json!({"name": name, "conclusion": if luck.percent(fails) { "FAILURE" } else { "SUCCESS" }}),
            );
        }
    }
    let labels =
        [("ready", 85), ("wip", 12), ("bug", 30), ("feature", 40), ("good first issue", 10), ("chore", 5)];
    let labels: Vec<_> = labels
        .iter()
        .filter(|(_, share)| luck.percent(*share))
        .map(|(name, _)| json!({"name": name}))
        .collect();
    let folders = ["src", "src/api", "web", "web/pages", "docs", "tools", "tests", "ci", "auth", "db"];
    let files: Vec<_> = (0..=luck.below(2))
        .map(|_| json!({"path": format!("{}/p{}/file", luck.pick(&folders), luck.below(30))}))
        .collect();
    json!({
        "number": number, "state": "OPEN", "isDraft": luck.percent(3), "mergeable": "MERGEABLE", "headRefOid": "head",
        "author": {"login": format!("author-{}", luck.below(25))}, "baseRefName": luck.pick(&["main", "main", "release"]),
        "labels": labels, "reviews": reviews, "statusCheckRollup": checks, "files": files,
        "mergeStateStatus": if luck.percent(12) { "BEHIND" } else { "CLEAN" },
        "reviewThreads": [{"isResolved": !luck.percent(12)}],
    })
}

/// Without its old answers.
pub fn binding(luck: &mut Luck, index: u64) -> Value {
    let at = START + 10 * 24 * HOUR + index * 300;
    let mut changes = vec![json!({"path": format!("src/m{}/lib.rs", luck.below(20))})];
    for (folder, is_ignored) in [("dist", true), (".cache", true), ("docs", false), ("infra", false)] {
        if luck.percent(8) {
            changes.push(json!({"path": format!("{folder}/d{}/file", luck.below(5)), "ignored": is_ignored}));
        }
    }
    // No age is near a limit, since any limit between two ages fits a fleet as well as another.
    let silence = 60 * luck.pick(&[1, 5, 12, 25, 35, 50, 70, 130, 400]) + luck.below(60);
    let age = HOUR * luck.pick(&[1, 4, 10, 14, 20, 28, 44, 52, 90]) + luck.below(HOUR);
    let worker = json!({"id": "w", "status": luck.pick(&["running", "finished", "failed"]), "heartbeat_at": at - silence});
    let pulls = Vec::from_iter(luck.percent(85).then(|| pull(luck, index + 1)));
    json!({
        "id": format!("B-{index}-{}", luck.below(1000)), "observed_at": at, "advanced_at": at - age,
        "phase": luck.pick(&["build", "review", "qa", "backlog"]), "pulls": pulls, "workers": [worker],
        "scope": {"role": "builder"}, "changes": changes,
        "tags": {
            "team": luck.pick(&["payments", "search", "web", "infra", "mobile", "data"]), "size": luck.below(8),
            "shard": luck.below(100), "urgent": luck.percent(15),
        },
    })
}

/// 500 bindings. Making and reading them is slow, so one fleet meets many old checks.
pub struct Fleet(Vec<(Value, Facts)>);

impl Fleet {
    pub fn new(seed: u64) -> Self {
        let mut luck = Luck(seed);
        let read = |index| {
            let binding = binding(&mut luck, index);
            let facts = serde_json::from_str(&binding.to_string()).unwrap();
            (binding, facts)
        };
        Self((0..500).map(read).collect())
    }

    /// For each binding, the answers of an old check that follows this policy.
    pub fn answers(&self, policy: &str) -> Vec<Value> {
        let policy: Policy = policy.parse().unwrap();
        let answer = |(_, facts): &(Value, Facts)| {
            let old = assess::assess(facts, &policy, facts.observed_at().unwrap());
            json!({
                "gate": if old.gate.pulls.is_empty() { "n/a" } else { old.gate.state.as_str() }, "worker": old.worker.state,
                "liveness.stuck": old.liveness.stuck, "boundary": old.boundary.state,
                "liveness": if old.gate.pulls.is_empty() { old.liveness.state.as_str() } else { "n/a" },
            })
        };
        self.0.iter().map(answer).collect()
    }

    pub fn answered(&self, answers: Vec<Value>) -> impl Iterator<Item = Value> {
        self.0.iter().zip(answers).map(|((binding, _), answers)| {
            let mut binding = binding.clone();
            binding["legacy"] = answers;
            binding
        })
    }
}

/// A fleet with the answers of an old check that follows this policy.
pub fn fleet(seed: u64, theirs: &str) -> Vec<Value> {
    let fleet = Fleet::new(seed);
    fleet.answered(fleet.answers(theirs)).collect()
}
