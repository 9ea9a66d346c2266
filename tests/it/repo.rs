//! Real git repositories for the tests.

use crate::support::Dir;

impl Dir {
    /// A new repository on the branch `main`, with these files in its first commit.
    pub fn repo(files: &[(&str, &str)]) -> Self {
        let dir = Self::new();
        for (name, contents) in files {
            dir.write(name, contents);
        }
        dir.sh("git init -q -b main . && git add -A && git commit -q --allow-empty -m start").ok();
        dir
    }
}
