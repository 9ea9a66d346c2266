//! `--format github`: annotations, and the step's summary.

use crate::support::{Dir, Ran};

/// It would be a command to the runner, and markup in the summary.
const HOSTILE: &str = "a,b%0A\n::add-mask::x ##[error]y `<b>@team";
const AS_A_PROPERTY: &str = r"a%2Cb%250A\n%3A%3Aadd-mask%3A%3Ax ##[error]y `<b>@team";
const AS_A_MESSAGE: &str = r"a,b%250A\n::add-mask::x ##[error]y `<b>@team";

/// Runs a step whose summary already has text, and gives the summary too.
fn step(dir: &Dir, script: &str) -> (Ran, String) {
    dir.write(".git/summary", "earlier");
    let ran = dir.sh(&format!("export GITHUB_STEP_SUMMARY=$PWD/.git/summary NAME='{HOSTILE}'; {script}"));
    (ran, dir.read(".git/summary"))
}

fn repo() -> Dir {
    Dir::repo(&[("src/a.rs", "a"), ("z.md", "z")])
}

#[test]
fn an_audit_annotates_each_breach_and_paths_stay_text() {
    let audit = "before=$(assess boundary snapshot --writes 'src/**'); JOB; assess boundary audit $before --format github";
    let (ran, summary) = step(&repo(), &audit.replace("JOB", "rm z.md; touch \"$NAME\" src/b.rs"));
    let why = "is outside the scope, which may write src/**";
    assert_eq!(
        ran.exits(1).stdout,
        format!(
            "::error title=assess,file=z.md::deleted: z.md {why}\n\
             ::error title=assess,file={AS_A_PROPERTY}::created: {AS_A_MESSAGE} {why}\n\
             assess boundary audit: breach\n"
        )
    );
    let as_code = HOSTILE.replace('\n', r"\n");
    assert_eq!(
        summary,
        format!(
            "earlier\n\n### assess boundary audit: breach\n\n- `deleted: z.md {why}`\n- `` created: {as_code} {why} ``\n"
        )
    );

    let (ran, summary) = step(&repo(), &audit.replace("JOB", "true"));
    assert_eq!(ran.ok().stdout, "assess boundary audit: pass\n");
    assert!(summary.contains("### assess boundary audit: pass"));

    let (ran, summary) = step(&repo(), &audit.replace("JOB", "touch $(seq 500); rm z.md"));
    assert!(
        ran.stdout.starts_with("::error title=assess,file=z.md") && ran.stdout.contains("::and 401 more\n")
    );
    assert_eq!(summary.matches("\n- ").count(), 101);
}

#[test]
fn commits_are_annotated_with_their_names() {
    let script =
        "touch \"$NAME\"; git add -A; git commit -qm one; assess boundary commits 'HEAD^!' --format github";
    let dir = repo();
    let (ran, summary) = step(&dir, &format!("{script} --writes 'src/**'"));
    let commit = dir.sh("git rev-parse --short=12 HEAD").stdout;
    let expected = format!(
        "::error title=assess,file={AS_A_PROPERTY}::commit {}: {AS_A_MESSAGE} is outside",
        commit.trim()
    );
    let ran = ran.exits(1);
    assert!(ran.stdout.starts_with(&expected) && ran.stdout.lines().count() == 2, "{}", ran.stdout);
    assert!(summary.contains("### assess boundary commits: breach\n\n- `` commit "), "{summary}");

    let unknown =
        "git commit -q --allow-empty -m '[task:nobody]'; assess boundary commits 'HEAD^!' --format github";
    assert!(step(&dir, unknown).0.exits(2).stdout.starts_with("::error title=assess::commit "));
}

#[test]
fn a_shadow_run_only_warns_and_leaves_the_output_and_status_of_the_command() {
    let job =
        "--format github --writes 'src/**' -- sh -c 'touch \"$NAME\"; printf out; printf err >&2; exit 3'";
    for (mode, level, status, verdict) in
        [("shadow", "warning", 3, "--enforce would refuse this run"), ("enforce", "error", 125, "refused")]
    {
        let (ran, summary) = step(&repo(), &format!("assess run --{mode} {job}"));
        let ran =
            ran.exits(status).says(&format!("\n::{level} title=assess,file={AS_A_PROPERTY}::created: "));
        assert_eq!(ran.stdout, "out");
        for line in ran.stderr.lines().filter(|line| line.contains("##[") || line.starts_with("::")) {
            assert!(line.starts_with(&format!("::{level} ")) || line.starts_with("::notice "), "{line}");
        }
        assert!(summary.contains(&format!("### assess run --{mode}: {verdict}\n")), "{summary}");
    }
    let no_summary = format!("GITHUB_STEP_SUMMARY=/nowhere/summary assess run --shadow {job}");
    step(&repo(), &no_summary).0.exits(3).says("cannot add to GITHUB_STEP_SUMMARY").says("::warning ");
    let no_scope = step(&repo(), "assess run --shadow --format github -- true").0;
    no_scope.ok().says("::warning title=assess::there is no scope");
}
