//! The imports run one way, as DESIGN.md says.

use std::path::Path;

use crate::support::project;

const PURE: [&str; 5] = ["model", "policy", "assessment", "compare", "readiness"];
const OUTSIDE: [&str; 5] = ["input", "store", "process", "repo", "task"];
const ON_TOP: [&str; 3] = ["source", "render", "cli"];

fn code_in(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| code_in(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn each_module_uses_only_those_below_it_and_sql_and_git_stay_in_theirs() {
    let modules = [&PURE[..], &OUTSIDE, &ON_TOP].concat();
    for (place, module) in modules.iter().enumerate() {
        let code = code_in(&project("src").join(module));
        let mut forbidden = modules[place + 1..].to_vec();
        if OUTSIDE.contains(module) {
            forbidden.extend(
                OUTSIDE.iter().filter(|other| *other != module && (*module, **other) != ("repo", "process")),
            );
        }
        let mut forbidden: Vec<_> = forbidden.iter().map(|other| format!("crate::{other}::")).collect();
        forbidden.extend(
            [("store", "rusqlite"), ("repo", "git2")]
                .iter()
                .filter(|own| own.0 != *module)
                .map(|own| own.1.to_owned()),
        );
        if PURE.contains(module) {
            forbidden.extend(
                ["std::fs", "std::env", "std::process", "std::io", "std::thread", "::now()"]
                    .map(String::from),
            );
        }
        assert_eq!(forbidden.iter().find(|text| code.contains(*text)), None, "in {module}");
    }
}
