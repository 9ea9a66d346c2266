//! `assess spec new`.

use crate::support::Dir;

#[test]
fn a_new_spec_rules_the_commits_that_name_it() {
    let dir = Dir::repo(&[("assess.toml", "[boundary]\nspecs = './tasks/'"), ("sub/file", "")]);
    let made = dir
        .sh("cd sub; assess spec new --title '[UI] \"Search\": #1/../x' --allowed-paths 'site/**, *.css'")
        .ok();
    let path = made.stdout.trim();
    let (id, slug) = path.rsplit_once("/tasks/").unwrap().1.split_once('-').unwrap();
    assert_eq!(slug, "ui-search-1-x.md");
    assert!(made.stderr.contains(&format!("may write site/**, *.css; put [task:{id}]")), "{}", made.stderr);

    let commit = |file: &str| {
        dir.write(file, "");
        dir.sh(&format!("git add -A; git commit -qm '[task:{id}]'; assess boundary commits 'HEAD^!'"))
    };
    commit("theme/dark.css").ok();
    commit("src/main.rs").exits(1);
}

#[test]
fn the_same_title_twice_gives_two_tasks() {
    let dir = Dir::repo(&[]);
    let new = || dir.assess("spec new --title Tidy").ok().says("may write anywhere").stdout;
    let (first, second) = (new(), new());
    assert!(first.starts_with("docs/planning/specs/") && first != second, "{first}{second}");
    assert!(dir.read(first.trim()).ends_with("title: \"Tidy\"\n---\n\n# Tidy\n"));
}

#[test]
fn an_empty_list_is_read_only_and_a_layer_is_looked_up() {
    let dir = Dir::repo(&[("assess.toml", "[boundary.layers]\natlas = ['wiki/**']")]);
    dir.sh("assess spec new --title Review --allowed-paths ''").ok().says("is read-only");
    dir.sh("assess spec new --title '[Atlas] Map'").ok().says("may write wiki/**");
    dir.sh("assess spec new --title '[Atlaz] Map'")
        .ok()
        .says("will be `unknown`")
        .says("did you mean `atlas`");
}

#[test]
fn nothing_is_written_for_a_bad_request() {
    let dir = Dir::repo(&[]);
    dir.assess("spec new --title T --allowed-paths ../x")
        .exits(2)
        .says("--allowed-paths: the pattern \"../x\"");
    dir.sh("assess spec new --title ' '").exits(2).says("--title is empty");
    dir.write("assess.toml", "[boundary]\nspecs = 'docs/../../out'");
    dir.assess("spec new --title T").exits(2).says("boundary.specs");
    assert!(!dir.path("docs").exists());
    Dir::new().assess("spec new --title T").exits(2).says("not in a git repository");
}
