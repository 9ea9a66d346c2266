//! Gate rules, teams and CODEOWNERS.

use assess::{Facts, Policy, assess};
use serde_json::{Value, json};

use crate::assessment::{assessed, words};
use crate::samples::{NOW, pull, review, with};
use crate::support::Dir;

fn approvals(logins: &[&str]) -> Value {
    let outsider = |login| with(review(login, "APPROVED", 0), json!({"authorAssociation": "NONE"}));
    logins.iter().copied().map(outsider).collect()
}

#[test]
#[rustfmt::skip]
fn every_rule_that_applies_must_be_met() {
    let by = |logins: &[&str]| json!({"reviews": approvals(logins)});
    let e2e = |conclusion: &str| json!({"statusCheckRollup": [{"name": "e2e (a)", "conclusion": conclusion}]});
    let none = || json!({});
    for (rule, changes, binding, expected) in [
        ("", none(), none(), ""),
        ("block = true", json!({"files": null}), none(), "rule_unmet files_unknown"),
        ("block = true\npaths = ['db']", none(), none(), ""),
        ("block = true\npaths = ['db']", json!({"files": [{"path": "a", "previousPath": "db/a"}]}), none(), "rule_unmet"),
        ("block = true\npaths = ['db']", json!({"changedFiles": 2}), none(), "rules_unknown files_unknown"),
        ("min_approvals = 1\npaths = ['db']", json!({"files": null}), none(), "files_unknown"),
        ("", json!({"changedFiles": 2}), json!({"approvals": [{"pull": 7, "by": "user", "verdict": "approved", "sha": "head"}]}), ""),
        ("block = true\npaths = ['**']\nexcept = ['src/**']", none(), none(), ""),
        ("block = true\nexcept = ['src/**']", json!({"files": ["src/a", "b"]}), none(), "rule_unmet"),
        ("block = true\nexcept = ['*.md']", json!({"files": ["a.md/run.sh"]}), none(), "rule_unmet"),
        ("block = true\nwhen = ['base=main']", json!({"baseRefName": "Main"}), none(), "rule_unmet"),
        ("block = true\nwhen = ['base=main']", json!({"baseRefName": "main2"}), none(), ""),
        ("block = true\nwhen = ['base=main']", none(), none(), "rules_unknown"),
        ("block = true\nwhen = ['base=a@b']", json!({"baseRefName": "a@b"}), none(), "rule_unmet"),
        ("block = true\nwhen = ['phase=review']", none(), none(), "rules_unknown"),
        ("block = true\nwhen = ['label=do not *', 'path=src/**']", json!({"labels": ["Do Not Merge"]}), none(), "rule_unmet"),
        ("block = true\nwhen = ['path=db/**']", json!({"changedFiles": 2}), none(), "rules_unknown files_unknown"),
        ("block = true\nwhen = ['path=db/**']", json!({"files": (0..99).map(|folder| format!("{folder}/a")).collect::<Value>()}), none(), ""),
        ("block = true\nunless = ['path=src/**']", none(), none(), ""),
        ("block = true\nunless = ['path=*.md']", json!({"files": ["a.md/run.sh"]}), none(), "rule_unmet"),
        ("block = true\nwhen = ['author=Dependabot[bot]']", json!({"author": "app/dependabot"}), none(), "rule_unmet"),
        ("block = true\nunless = ['tag.blessed=true']", none(), json!({"tags": {"blessed": true}}), ""),
        ("block = true\nunless = ['tag.blessed=true']", none(), none(), "rule_unmet"),
        ("block = true\nunless = ['approver=reviewer']", none(), none(), ""),
        ("block = true\nunless = ['approver=reviewer']", json!({"headRefOid": "newer"}), none(), "rule_unmet"),
        ("min_approvals = 1", by(&["a"]), none(), "rule_unmet"),
        ("from = ['@core']", none(), none(), "rule_unmet"),
        ("from = ['@core']", by(&["A"]), none(), ""),
        ("from = ['@core']", json!({"reviews": null}), none(), "reviews_unknown rules_unknown"),
        ("from = ['@core']", with(by(&["a"]), json!({"headRefOid": "newer"})), none(), "rule_unmet"),
        ("from = ['author']", by(&["author"]), none(), "rule_unmet"),
        ("from = ['@core', 'a']\nmin_approvals = 2", by(&["a"]), none(), "rule_unmet"),
        ("from = ['@Acme/Pay', 'c']\nmin_approvals = 2", by(&["b", "c"]), none(), ""),
        ("from = ['@core', 'c']", json!({"reviews": [approvals(&["c"])[0], with(review("a", "CHANGES_REQUESTED", 0), json!({"authorCanPushToRepository": false}))]}), none(), "changes_requested"),
        ("from = ['@owners']", by(&["c"]), json!({"teams": {"owners": ["c"]}}), ""),
        ("from = ['@owners']", by(&["c"]), json!({"teams": {"owners": ["z", "y", "x", "C"]}}), ""),
        ("from = ['@owners']", by(&["c"]), json!({"teams": {"owners": []}}), "rule_unmet"),
        ("from = ['@owners']", by(&["c"]), none(), "rules_unknown"),
        ("from = ['@owners', 'c']", by(&["c"]), none(), ""),
        ("from = ['@core']", by(&["c"]), json!({"teams": {"core": ["c"]}}), "rule_unmet"),
        ("required_checks = ['e2e (*)']", none(), none(), "rule_unmet"),
        ("required_checks = ['e2e (*)']", e2e("SUCCESS"), none(), ""),
        ("required_checks = ['e2e (*)']", e2e("FAILURE"), none(), "checks_failed rule_unmet"),
        ("required_checks = ['e2e (*)']\npaths = ['db']", e2e("FAILURE"), none(), ""),
        ("required_checks = ['e2e (*)']", json!({"statusCheckRollup": null}), none(), "checks_unknown rules_unknown"),
    ] {
        let policy = format!(
            "teams = {{ core = ['a', 'z'], 'acme/pay' = ['b'] }}\n[gate]\nmin_approvals = 0\nchecks = 'required'\n\
             [[gate.rules]]\nname = 'other'\nwhen = ['tag.never=1']\nblock = true\n[[gate.rules]]\nname = 'The rule'\n{rule}"
        );
        let binding = with(binding, json!({"pulls": [with(pull(7), changes)]}));
        let stored = json!(serde_json::from_value::<Facts>(binding.clone()).unwrap());
        assert_eq!(assessed(&policy, stored), assessed(&policy, binding.clone()));
        let judged = &assessed(&policy, binding.clone())["gate"]["pulls"][0];
        assert_eq!(words(&judged["missing"]), expected, "{rule} {binding}");
        assert_eq!(words(&judged["unmet_rules"]), if expected.contains("rule_unmet") { "The rule" } else { "" });
    }
}

#[test]
fn each_pull_is_judged_by_its_own_traits() {
    let policy = "gate.rules = [{ name = 'frozen', when = ['base=release/*'], block = true }]";
    let onto = |number, base: &str| with(pull(number), json!({"baseRefName": base}));
    let gate = &assessed(policy, json!({"pulls": [onto(7, "main"), onto(8, "release/1")]}))["gate"];
    assert_eq!([&gate["pulls"][0]["state"], &gate["pulls"][1]["state"]], ["met", "unmet"]);
}

#[test]
#[rustfmt::skip]
fn what_cannot_mean_what_it_says_is_refused_with_its_line() {
    let rule = "[[gate.rules]]\nname = 'a'\n[[gate.rules]]\nname = 'b'\n";
    for (policy, line, says) in [
        (format!("{rule}when = ['bse=main']"), 5, "did you mean `base`"),
        (format!("{rule}unless = [\n'base=main',\n'missing=draft']"), 7, "cannot depend on `missing`"),
        (format!("{rule}when = ['base']"), 5, "has no value"),
        (format!("{rule}when = ['author=*[bot]']"), 5, "would match anyone"),
        (format!("{rule}when = ['author=@bots']"), 5, "names a team"),
        (format!("{rule}when = ['base=refs/heads/main']"), 5, "names a ref"),
        (format!("{rule}when = ['base=!main']"), 5, "is negated"),
        (format!("{rule}when = ['base={{main,dev}}']"), 5, "takes one value"),
        (format!("{rule}when = ['base=release/[0-9]*']"), 5, "takes one value"),
        (format!("{rule}from = ['Core']\n[teams]\ncore = ['a']"), 5, "is a team, and here it would be a login; write @"),
        ("[teams]\ncore = ['x']\nall = ['@core', 'y']".to_owned(), 3, "is a team"),
        ("teams.core = ['x']\ngate.owners = ['@core']".to_owned(), 2, "is a team"),
        ("teams.core = ['x']\ngate.trusted_reviewers = ['core']".to_owned(), 2, "is a team"),
        (format!("{rule}form = ['a']"), 5, "did you mean `from`"),
        (format!("{rule}from = []"), 5, "is empty"),
        (format!("{rule}paths = []"), 5, "is empty"),
        (format!("{rule}paths = ['!(x)']"), 5, "is negated"),
        (format!("{rule}from = ['*']"), 5, "no wildcard"),
        (format!("{rule}from = ['acme/pay']"), 5, "write @ before it"),
        (format!("{rule}from = ['a']\nmin_approvals = 2"), 6, "gate.rules[1].min_approvals: is more than"),
        (format!("{rule}[[gate.rules]]\nname = 'A'"), 6, "another rule is named"),
        (format!("{rule}[[gate.rules]]\nblock = true"), 5, "name is missing"),
        ("[teams]\na = ['x']\nb = ['@acme/a']".to_owned(), 3, "is a team"),
        ("[teams]\na = ['x']\nb = 'y'".to_owned(), 3, "a list"),
        ("[teams]\na = ['x, y']".to_owned(), 2, "is not a login"),
        ("[gate]\n\ntrusted_reviewers = ['*']".to_owned(), 3, "no wildcard"),
        ("[gate]\nowners = ['a*']".to_owned(), 2, "no wildcard"),
        ("[gate]\nblocking_labels = ['wip/*']".to_owned(), 2, "no wildcard"),
        ("[gate]\nchecks = 'some'".to_owned(), 2, "unknown word"),
        ("[liveness]\nactive_phases = ['*']".to_owned(), 2, "no wildcard"),
        ("[liveness.stuck_after]\n'*' = '1h'".to_owned(), 2, "no wildcard"),
        ("[worker.words]\nrunning = ['a']\nparked = ['A']".to_owned(), 3, "already means"),
        ("[worker.words]\nbusy = ['a']".to_owned(), 2, "unknown key"),
    ] {
        let error = policy.parse::<Policy>().unwrap_err();
        assert!(error.line == line && error.message.contains(says), "{policy}: {error}");
    }
}

/// The gate for a pull with these changes, under this CODEOWNERS.
fn owned(codeowners: &str, changes: Value) -> Value {
    let teams = "teams = { 'acme/data' = ['dana'], 'octo-org/octocats' = [], 'docs@example.com' = [] }";
    let mut policy: Policy =
        format!("{teams}\ngate = {{ min_approvals = 0, codeowners = 'OWNERS' }}").parse().unwrap();
    policy.set_codeowners(codeowners);
    let facts = serde_json::from_value(json!({"pulls": [with(pull(7), changes)]})).unwrap();
    json!(assess(&facts, &policy, NOW.parse().unwrap()).gate.pulls[0])
}

/// The patterns are those of the example in GitHub's "About code owners".
#[test]
#[rustfmt::skip]
fn codeowners_gives_the_owners_that_github_does() {
    for (lines, path, expected) in [
        ("* @a @b", "x/y", "a or b"),
        ("* @a\n*.js @js #not @an-owner", "x/y.js", "js"),
        ("*.js @js\n* @a", "y.js", "a"),
        ("*.go docs@example.com", "y.go", "docs@example.com"),
        ("*.txt @octo-org/octocats", "a/y.txt", "@octo-org/octocats"),
        ("/build/logs/ @a", "build/logs/x/y", "a"),
        ("/build/logs/ @a", "x/build/logs/y", ""),
        ("docs/* @a", "docs/getting-started.md", "a"),
        ("docs/* @a", "docs/build-app/troubleshooting.md", ""),
        ("docs/* @a", "x/docs/y.md", ""),
        ("apps/ @a", "x/apps/y/z", "a"),
        ("apps/ @a", "x/apps", ""),
        ("/docs/ @a", "docs/x/y", "a"),
        ("/docs/ @a", "x/docs/y", ""),
        ("**/logs @a", "deeply/nested/logs/x/y", "a"),
        ("**/logs @a", "logs/x", "a"),
        ("/apps/ @a\n/apps/github", "apps/github/x", ""),
        ("/apps/ @a\n/apps/github", "apps/other/x", "a"),
        ("/apps/ @a\n/apps/github @b", "apps/github/x", "b"),
        ("/* @a", "x", "a"),
        ("/* @a", "x/y", ""),
        ("Makefile @a", "x/Makefile", "a"),
        ("/Docs/ @a", "docs/x", ""),
        ("a/**/z @a", "a/b/c/z/y", "a"),
        ("*.{js,ts} @a", "x.js", ""),
        ("my\\ docs/ @a", "my docs/x", "a"),
        ("/app/\\[id\\]/ @a", "app/[id]/x", "a"),
        ("* @a\n!x @b\n[xy] @b\nx b", "x", "a"),
        ("* @a\n/ @b\n./src/ @b\n/src//x", "src/x", "a"),
        ("# a comment\r* @a\r", "x", "a"),
        ("\u{feff}* @A\r\n\r\n\t# @b\r\n", "x", "a"),
    ] {
        assert_eq!(words(&owned(lines, json!({"files": [path]}))["missing_code_owners"]), expected, "{lines} on {path}");
    }
}

/// GitHub goes by the rules of `.gitignore`, except that `docs/*` does not own what is in the folders of `docs`.
#[test]
fn a_codeowners_pattern_matches_what_git_takes_it_to() {
    let names = ["a", "*", "**", "?", "a*", "{a}", "{a,b}", r"\*", r"\?"];
    let of_two = names.iter().flat_map(|first| names.map(|second| format!("{first}/{second}")));
    let bare = names.map(String::from).into_iter().chain(of_two).chain(["a/**/**".into(), "a/**/*".into()]);
    let patterns: Vec<_> = bare
        .flat_map(|bare| [format!("/{bare}"), format!("{bare}/"), format!("/{bare}/"), bare])
        .filter(|pattern| !pattern.ends_with("/*"))
        .collect();
    let paths =
        ["a", "b", "xay", "{a}", "*", "?", "a/a", "a/b", "ab/a", "b/a", "a/{a}", "xay/a", "a/a/a", "b/a/b"];

    let dir = Dir::new();
    let mut asked = String::new();
    for (place, pattern) in patterns.iter().enumerate() {
        dir.write(format!("{place}/.gitignore"), pattern);
        asked.extend(paths.map(|path| format!("{place}/{path}\n")));
    }
    dir.write("asked", asked);
    let ignored = dir.sh("git init -q && git check-ignore --no-index --stdin < asked").ok().stdout;
    let ignored: std::collections::HashSet<_> = ignored.lines().collect();
    let mut policy: Policy = "gate.codeowners = 'OWNERS'".parse().unwrap();
    let pulls = paths.map(|path| with(pull(7), json!({"files": [path]})));
    let facts = serde_json::from_value(json!({"pulls": pulls})).unwrap();
    let mut wrong = Vec::new();
    for (place, pattern) in patterns.iter().enumerate() {
        policy.set_codeowners(&format!("{pattern} @a"));
        for (path, pull) in paths.iter().zip(assess(&facts, &policy, NOW.parse().unwrap()).gate.pulls) {
            let is_owned = !pull.missing_code_owners.is_empty();
            if is_owned != ignored.contains(&*format!("{place}/{path}")) {
                wrong.push(format!("{pattern} on {path}: {is_owned}"));
            }
        }
    }
    assert_eq!(wrong.join("; "), "");
}

#[test]
#[rustfmt::skip]
fn each_owned_path_needs_one_of_its_owners() {
    let file = "/db/ @acme/data @erin\n/web/ @walt\n/ops/ @acme/ops";
    let by = |logins: &[&str], files: Value| json!({"reviews": approvals(logins), "files": files});
    let reader = with(review("erin", "APPROVED", 0), json!({"authorCanPushToRepository": false}));
    for (changes, expected) in [
        (by(&[], json!(["a"])), ""),
        (by(&[], json!(["db/a"])), "code_owner_missing"),
        (by(&["dana"], json!(["db/a"])), ""),
        (by(&["erin"], json!(["db/a", "web/a"])), "code_owner_missing"),
        (by(&["erin", "walt"], json!(["db/a", "web/a"])), ""),
        (by(&[], json!([{"path": "a", "previousPath": "db/a"}])), "code_owner_missing"),
        (json!({"reviews": [reader], "files": ["db/a"]}), "code_owner_missing"),
        (by(&["erin"], json!(["ops/a"])), "code_owners_unknown"),
        (by(&["erin"], json!(null)), "code_owners_unknown files_unknown"),
        (by(&[], json!(["config/OWNERS"])), "owner_approval_missing"),
        (by(&[], json!([".github/CODEOWNERS"])), "owner_approval_missing"),
    ] {
        assert_eq!(words(&owned(file, changes.clone())["missing"]), expected, "{changes}");
    }
    let unread = assessed("gate.codeowners = 'CODEOWNERS'", json!({"pulls": [pull(7)]}));
    assert_eq!(words(&unread["gate"]["pulls"][0]["missing"]), "code_owners_unknown");
}

#[test]
fn codeowners_is_read_beside_the_policy_and_is_part_of_its_logic() {
    let dir = Dir::new();
    dir.write("conf/assess.toml", "gate.codeowners = 'owners/CODEOWNERS'");
    let binding = json!({"id": 1, "pulls": [pull(7)], "legacy": {"gate": "met"}}).to_string();
    let tick = || dir.pipe("reconcile - --json --config conf/assess.toml", binding.clone());
    let is_edited =
        || dir.assess("readiness --config conf/assess.toml").stdout.contains("has not run under this policy");
    tick().exits(2).says("gate.codeowners").says("conf/owners/CODEOWNERS");

    dir.write("conf/owners/CODEOWNERS", "/src/ @reviewer\n!/src/a.rs @b\n");
    assert_eq!(tick().ok().says("warning: conf/owners/CODEOWNERS:2: skipped").json()["agreed"], 1);
    dir.write("conf/owners/CODEOWNERS", "# Who owns what\n/src/   @reviewer\n");
    assert!(!is_edited());
    dir.write("conf/owners/CODEOWNERS", "/src/ @someone\n");
    assert!(is_edited());
    assert_eq!(tick().ok().json()["diverged"], 1);
}

#[test]
fn show_explains_each_reason() {
    let dir = Dir::with_policy(
        "[gate]\nup_to_date = true\nresolve_threads = true\ncodeowners = 'CODEOWNERS'\nchecks = 'required'\n\
         rules = [{ name = 'two eyes', min_approvals = 2, paths = ['src'] }]",
    );
    dir.write("CODEOWNERS", "* @a @b");
    let refused = json!({
        "mergeStateStatus": "BEHIND", "reviewThreads": [{"isResolved": false}], "reviews": approvals(&["c"]),
        "statusCheckRollup": [{"name": "docs", "conclusion": "FAILURE"}],
    });
    let pulls = [with(pull(7), refused), with(pull(8), json!({"files": null}))];
    dir.tick([json!({"id": "T", "observed_at": NOW, "pulls": pulls})]);
    let shown = dir.assess("show T").ok().stdout;
    let about_pulls: Vec<_> = shown.lines().filter_map(|line| line.find('#').map(|at| &line[at..])).collect();
    insta::assert_snapshot!(about_pulls.join("\n"));
}
