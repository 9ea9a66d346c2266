//! `init`, `schema`, `completions` and `--help`.

use std::fs;

use serde_json::{Value, json};

use crate::samples::pair;
use crate::support::{Dir, project};

#[test]
fn init_writes_a_policy_whose_comments_work_too_and_never_replaces_one() {
    let dir = Dir::new();
    dir.assess("init").ok();
    dir.assess("eval -").ok();
    let uncomment = |line: &str| {
        format!(
            "{}\n",
            line.strip_prefix("# ")
                .filter(|rest| rest.contains(" = ") || rest.starts_with('['))
                .unwrap_or(line)
        )
    };
    let edited: String = dir.read("assess.toml").lines().map(uncomment).collect();
    dir.write("assess.toml", &edited);
    assert_eq!(dir.tick([json!({"id": "A", "legacy": {"workerBusy": true}})])["diverged"], 1);
    dir.assess("init").exits(2).says("already there");
    assert_eq!(dir.read("assess.toml"), edited);
}

#[test]
fn the_fixtures_fit_their_schemas_and_mistakes_do_not() {
    let read = |name: &str| fs::read_to_string(project("fixtures").join(name)).unwrap();
    let json_lines =
        |name| read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let bindings = json_lines("cases.jsonl")
        .into_iter()
        .map(|case| case["binding"].clone())
        .chain(json_lines("fleet.jsonl"));
    for (input, good, bad) in [
        (
            "binding",
            bindings.collect(),
            vec![json!({}), json!({"id": 1, "scope": {"write": []}}), json!({"id": 1, "pulls": 7})],
        ),
        (
            "policy",
            vec![toml::from_str(&read("assess.toml")).unwrap()],
            vec![json!({"gate": {"stale_approvals": "no"}}), json!({"gates": {}})],
        ),
        (
            "manifest",
            vec![serde_json::from_str(&read("tasks/refresh-prices.json")).unwrap()],
            vec![json!({"task_id": "x"})],
        ),
        (
            "assessment",
            ["", "--explain"]
                .map(|option| Dir::new().pipe(&format!("eval - {option}"), read("fleet.jsonl")).stdout)
                .concat()
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect(),
            vec![json!({"binding": "A"})],
        ),
        ("record", vec![pair("A", json!([1]), Value::Null)], vec![json!({"binding": "A"})]),
    ] {
        let schema =
            jsonschema::validator_for(&Dir::new().assess(&format!("schema {input}")).ok().json()).unwrap();
        for value in &good {
            assert_eq!(schema.validate(value).map_err(|error| error.to_string()), Ok(()), "{input}");
        }
        assert!(bad.iter().all(|value| !schema.is_valid(value)), "{input}");
    }
}

#[test]
fn completions_are_a_script_that_the_shell_accepts() {
    let completed = Dir::new().sh(r#"assess completions bash > script; bash -c '. ./script; COMP_WORDS=(assess rep); COMP_CWORD=1; _assess assess rep assess; echo $COMPREPLY'"#);
    assert_eq!(completed.ok().stdout, "replay\n");
}

#[test]
fn every_help_has_an_example() {
    let (dir, mut commands, mut checked) = (Dir::new(), vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = dir.assess(&format!("{command} --help")).ok().stdout;
        assert!(
            help.split_once("\nExample")
                .is_some_and(|(_, example)| example.contains(&format!("assess{command}"))),
            "{command}"
        );
        let is_heading = |line: &str| ["Commands:", "The main path, in order:"].contains(&line);
        let listed = help.lines().skip_while(|line| !is_heading(line));
        let listed = listed.take_while(|line| *line != "Options:" && *line != "Arguments:");
        let listed = listed.filter(|line| line.starts_with("  "));
        let names =
            listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
        commands.extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        checked += 1;
    }
    assert!(checked > 25, "{checked}");
}

#[test]
fn long_work_shows_progress_on_a_terminal_only() {
    if !crate::support::is_installed("script") {
        return;
    }
    let dir = Dir::with_policy("surfaces.worker.command = ['sleep', '0.05']");
    dir.write("fleet.jsonl", crate::samples::lines((0..66).map(|id| json!({"id": id, "phase": "build"}))));
    let tick = "assess reconcile fleet.jsonl --config assess.toml";
    assert!(dir.sh(&format!("TERM=xterm script -qec '{tick}' /dev/null")).ok().stdout.contains('%'));
    assert_eq!(dir.sh(tick).ok().stderr, "");
}
