use serde_json::{Value, json};

use super::{GitHub, check, checked, pull};
use crate::support::Dir;

fn rules() -> Vec<Value> {
    let team = json!({"file_patterns": ["*.sql", "!seeds/**"], "minimum_approvals": 2, "reviewer": {"id": 42, "type": "Team"}});
    vec![
        json!({"type": "deletion"}),
        json!({"type": "required_signatures"}),
        json!({"type": "pull_request", "parameters": {"required_approving_review_count": 2, "require_code_owner_review": true, "required_reviewers": [team]}}),
        json!({"type": "pull_request", "parameters": {"required_approving_review_count": 1, "dismiss_stale_reviews_on_push": true, "require_last_push_approval": true}}),
        json!({"type": "required_status_checks", "parameters": {"required_status_checks": [{"context": "lint \"*\"", "integration_id": 1}]}}),
    ]
}

fn classic() -> Value {
    json!({
        "required_pull_request_reviews": {"required_approving_review_count": 3, "dismiss_stale_reviews": false},
        "required_status_checks": {"strict": true, "contexts": ["test"], "checks": [{"context": "e2e", "app_id": null}]},
        "required_conversation_resolution": {"enabled": true},
    })
}

#[test]
fn two_commands_lead_from_nothing_to_a_divergence() {
    let mut rules = vec![json!({"type": "creation"}); 100];
    rules.push(json!({"type": "required_status_checks", "parameters": {"required_status_checks": [{"context": "test"}]}}));
    let rest = json!({
        "/repos/acme/shop": {"body": {"default_branch": "trunk#1"}},
        "/repos/acme/shop/rules/branches/trunk%231": {"body": rules},
        "/repos/acme/shop/branches/trunk%231/protection": {"status": 404, "body": {"message": "Branch not protected"}},
    });
    let pulls = [
        pull(1, json!({"reviews": []})),
        pull(2, checked([check("test", "SUCCESS", "push"), check("docs", "FAILURE", "push")])),
        pull(3, checked([check("test", "FAILURE", "push")])),
    ];
    let Some(github) = GitHub::new(json!({"rest": rest, "pulls": pulls})) else { return };
    let ran = github.assess("init --github acme/shop").ok();
    assert_eq!(
        (&*ran.stdout, &*ran.stderr),
        ("wrote assess.toml; next, try `assess reconcile --github acme/shop`\n", "")
    );
    assert!(github.assess("reconcile --github acme/shop").ok().stdout.contains("acme/shop#3"));
    assert_eq!(github.dir.rows(), ["acme/shop#3 mergeStateStatus met unmet:checks_failed stricter 1"]);
}

#[test]
fn a_protection_that_is_refused_is_named_and_one_that_is_given_adds_up() {
    let rest = |protection: Value| {
        json!({"rest": {
            "/repos/acme/shop": {"body": {"default_branch": "main"}},
            "/repos/acme/shop/rules/branches/main": {"body": rules()},
            "/repos/acme/shop/branches/main/protection": protection,
        }})
    };
    let Some(github) =
        GitHub::new(rest(json!({"status": 403, "body": {"message": "Must have admin rights"}})))
    else {
        return;
    };
    github.assess("init --github acme/shop").ok().says("classic protection").says("no CODEOWNERS file");
    assert!(github.dir.read("assess.toml").contains("Must have admin rights"));
    github.set(rest(json!({"body": classic()})));
    github.assess("init --github acme/shop").exits(2).says("already there");
    github.assess("init --github acme/shop --config both.toml").ok();
    assert!(github.dir.read("both.toml").contains("min_approvals = 3\nstale_approvals = \"dismiss\""));
    github.assess("init --github acme/gone --config none.toml").exits(2).says("404");
}

#[test]
fn saved_answers_add_up_and_what_has_no_setting_is_named() {
    let dir = Dir::new();
    let rules = rules();
    dir.write("rules.json", format!("\u{feff}{}\r\n{}", json!(rules[..3]), json!(rules[3..])));
    dir.write("classic.json", classic().to_string());
    dir.write("docs/CODEOWNERS", "* @acme/web @a");
    let ran = dir.assess("init --rules rules.json --rules classic.json").ok();
    let policy = dir.read("assess.toml");
    let comments: Vec<_> = policy.lines().filter_map(|line| line.strip_prefix("# - ")).collect();
    assert_eq!(
        ran.stderr.lines().filter_map(|line| line.strip_prefix("warning: ")).collect::<Vec<_>>(),
        comments
    );
    insta::assert_snapshot!(policy);
    dir.assess("eval -").ok();
}

#[test]
fn a_setting_that_is_not_known_is_named_if_it_is_on() {
    let saved = json!([
        {"type": "pull_request", "parameters": {"require_a": true, "require_b": false, "require_code_owner_review": false}},
        {"enforce_admins": {"enabled": true}, "require_c": {"enabled": true}, "lock_branch": {"enabled": true}},
    ]);
    let ran = Dir::new().pipe("init --rules -", saved.to_string()).ok();
    let named: Vec<_> = ran.stderr.lines().filter_map(|line| line.split('"').nth(1)).collect();
    assert_eq!(named, ["lock_branch", "require_a", "require_c"]);
}

#[test]
fn what_is_no_protection_writes_no_policy() {
    let dir = Dir::new();
    for (saved, says) in [
        ("", "neither rules nor a protection"),
        (r#"{"message": "Not Found"}"#, "neither rules nor a protection"),
        (r#"{"name": "shop"}"#, "neither a branch's rules nor its protection"),
        (
            r#"[{"type": "pull_request", "parameters": {"required_approving_review_count": "2"}}]"#,
            "required_approving_review_count",
        ),
        (r#"[{"type": "pull_request"}]"#, "has no `parameters`"),
        ("[{\"type\":\n", "line 2"),
    ] {
        dir.pipe("init --rules -", saved).exits(2).says(says);
        assert!(!dir.path("assess.toml").exists());
    }
    dir.pipe("init --rules -", "[]").ok().says("classic protection");
}
