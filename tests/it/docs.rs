//! The docs' commands and snippets, run as they are written.

use std::fs;
use std::process::Command;

use crate::support::{Dir, eventually, is_installed, project, run};

/// The contents of a page's fenced blocks in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = fs::read_to_string(project(page)).unwrap();
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(str::to_owned).collect()
}

/// Runs a page's `console` blocks in one shell, in a stand-in for a clone. `...` is the rest of an output.
fn follow(page: &str) -> Dir {
    let dir = Dir::new();
    std::os::unix::fs::symlink(project("fixtures"), dir.path("fixtures")).unwrap();
    let transcript = format!("\n{}", blocks(page, "console").concat());
    let steps: Vec<_> =
        transcript.split("\n$ ").skip(1).map(|step| step.split_once('\n').unwrap_or((step, ""))).collect();
    assert!(steps.len() >= 2);
    let script: String = steps
        .iter()
        .map(|(command, _)| format!("{}\necho ===\n", command.replace("cargo run --", "assess")))
        .collect();
    let ran = dir.sh(&script).ok();
    assert_eq!(ran.stderr, "");
    for ((command, shown), printed) in steps.iter().zip(ran.stdout.split("===\n")) {
        match shown.trim_end().strip_suffix("...") {
            Some(start) => assert!(printed.starts_with(start), "{command}\n{printed}"),
            None => assert_eq!(printed.trim_end(), shown.trim_end(), "{command}"),
        }
    }
    dir
}

#[test]
fn the_readme_shows_what_its_commands_print() {
    follow("README.md");
}

#[test]
fn the_documented_gh_command_is_the_one_that_is_advised() {
    let advice = Dir::new().pipe("eval - --from gh", r#"{"number": 1}"#).stderr;
    let fields = advice.split_once("--json ").unwrap().1.trim();
    assert!(blocks("docs/github.md", "sh")[2].contains(&format!("--json {fields} |")));
}

#[test]
fn the_example_policies_are_read() {
    for example in ["docs/gate.md", "docs/assessment.md"].map(|page| blocks(page, "toml")).concat() {
        example.parse::<assess::Policy>().unwrap();
    }
}

#[test]
fn the_guide_shows_what_its_commands_print() {
    let dir = follow("docs/guide.md");
    if let Some(mut host) = host(&dir, "python", &blocks("docs/guide.md", "python").concat()) {
        host.current_dir(dir.path("demo"));
        assert_eq!(run(host, "").ok().stdout, "False\n");
    }
}

/// Saves a snippet beside the clients, as if they were installed, and gives the command that runs it.
fn host(dir: &Dir, language: &str, snippet: &str) -> Option<Command> {
    let (interpreter, file) = match language {
        "sh" => ("sh", "host.sh"),
        "python" => ("python3", "host.py"),
        _ => ("node", "host.mjs"),
    };
    dir.write(file, snippet);
    fs::create_dir(dir.path("node_modules")).unwrap();
    std::os::unix::fs::symlink(project("clients/node"), dir.path("node_modules/assess-shadow")).unwrap();
    let mut command = dir.command(interpreter);
    command.arg(dir.path(file)).env("PYTHONPATH", project("clients/python"));
    is_installed(interpreter).then_some(command)
}

#[test]
fn each_host_feeds_record_and_is_the_same_when_assess_fails_or_is_gone() {
    for (page, language) in
        [("docs/record.md", "sh"), ("docs/clients.md", "python"), ("docs/clients.md", "js")]
    {
        for fault in ["", "log", "gone"] {
            let dir = Dir::new();
            let program = if fault == "gone" { "not-installed" } else { "assess" };
            let snippet = blocks(page, language)[0].replace("assess record", &format!("{program} record"));
            let Some(mut host) = host(&dir, language, &snippet) else { continue };
            host.env("ASSESS_BIN", program);
            if fault == "log" {
                dir.write("assess.db", "not a database at all");
            }
            let ran = run(host, "").ok();
            assert_eq!(ran.stdout + &ran.stderr, "1250\n", "{language} {fault}");
            if fault.is_empty() {
                eventually("the line is logged", || dir.rows() == ["order-17 price 1250 1249 changed 1"]);
            }
        }
    }
}

#[test]
fn each_client_takes_an_answer() {
    for language in ["python", "js"] {
        let dir = Dir::new();
        if let Some(host) = host(&dir, language, &blocks("docs/clients.md", language)[1]) {
            assert_eq!(run(host, "").ok().stdout, "running\n");
        }
    }
}

#[test]
fn the_crontab_line_runs_a_tick() {
    let dir = Dir::with_policy("");
    dir.write("bindings.sh", r#"echo '{"id": "A", "legacy": {"worker": "running"}}'"#);
    let line = blocks("docs/running.md", "crontab")
        .concat()
        .replace("/usr/local/bin/", "")
        .replace("/etc/assess/", "./");
    let ran =
        dir.sh(&format!("chmod +x bindings.sh; HOME=$PWD; {}", line.splitn(6, ' ').last().unwrap())).ok();
    assert_eq!((ran.stdout + &ran.stderr, dir.rows().len()), (String::new(), 1));
}

#[test]
fn every_policy_in_the_docs_is_valid() {
    let pages = fs::read_dir(project("docs")).unwrap().map(|page| page.unwrap().path());
    let policies: Vec<_> = pages
        .filter(|page| page.extension().unwrap() == "md")
        .flat_map(|page| blocks(page.to_str().unwrap(), "toml"))
        .collect();
    assert!(policies.len() >= 3);
    for policy in policies {
        assert_eq!(policy.parse::<assess::Policy>().err(), None, "{policy}");
    }
}
