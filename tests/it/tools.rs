//! The real programs that `.ci/tools` installs.

use std::path::PathBuf;

use crate::support::{can_test, project};

pub fn tool(name: &str) -> PathBuf {
    project("target/test-tools").join(name)
}

/// A shell command that puts these folders of tools first on `PATH`. `None` if the tools are not installed.
pub fn path_with(folders: &[&str]) -> Option<String> {
    let start: String = folders.iter().map(|folder| format!("'{}':", tool(folder).display())).collect();
    can_test(tool("git/bin/git").exists(), "the tools that .ci/tools installs")
        .then(|| format!("PATH={start}$PATH"))
}

/// Shell commands that make a Node project which installs husky, without a network.
pub fn husky_project() -> String {
    let package = r#"{"scripts": {"prepare": "husky"}, "devDependencies": {"husky": "file:husky.tgz"}}"#;
    format!(
        "cp '{}' .; echo '{package}' >package.json; echo node_modules/ >>.gitignore",
        tool("husky.tgz").display()
    )
}
