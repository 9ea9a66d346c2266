//! The example workflows, played through with a stand-in for GitHub.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::manifest::{catalog, manifest};
use crate::support::{Dir, Ran, is_installed, project, run};

/// Serves the two endpoints that the report calls, from the folder of artifacts.
const GH: &str = r#"#!/bin/sh
case "$*" in
  "api --paginate repos/team/shop/actions/artifacts?per_page=100 --jq "*) exec jq -r "$5" "$ARTIFACTS/list.json" ;;
  "api repos/team/shop/actions/artifacts/"*/zip) exec cat "$ARTIFACTS/$(basename "${2%/zip}").zip" ;;
esac
exit 1
"#;

/// A workflow's steps, by name.
fn steps(workflow: &str) -> HashMap<String, Value> {
    let text = std::fs::read_to_string(project("examples/actions").join(workflow)).unwrap();
    let workflow: Value = serde_saphyr::from_str(&text).unwrap();
    let steps =
        workflow["jobs"].as_object().unwrap().values().flat_map(|job| job["steps"].as_array().unwrap());
    steps.filter_map(|step| Some((step["name"].as_str()?.to_owned(), step.clone()))).collect()
}

struct GitHub {
    checkout: Dir,
    artifacts: Dir,
    listed: Vec<Value>,
}

impl GitHub {
    fn step(&self, script: &str, runner: &Dir) -> Ran {
        let mut command = self.checkout.command("bash");
        command.args(["-eo", "pipefail", "-c", &format!("PATH=$ARTIFACTS:$PATH\n{script}")]);
        command.env("RUNNER_TEMP", runner.path("")).env("GITHUB_STEP_SUMMARY", runner.path("summary"));
        command.env("ARTIFACTS", self.artifacts.path("")).env("GITHUB_REPOSITORY", "team/shop");
        run(command, "")
    }

    /// One run of the job, on a fresh runner, for a commit in the repository with this id.
    fn refresh(&mut self, job: &str, head_repository: u32) {
        let (steps, runner, id) = (steps("refresh-prices.yml"), Dir::new(), self.listed.len().to_string());
        self.checkout.write(".git/job", job);
        let ran = self.step(steps["Refresh prices"]["run"].as_str().unwrap(), &runner).ok();
        assert!(runner.path("assess.db").exists(), "{}", ran.stderr);
        let upload = |key: &str| steps["Keep the log"]["with"][key].as_str().unwrap();
        let files = upload("path").replace("${{ runner.temp }}", "$RUNNER_TEMP");
        self.step(&format!("zip -qj $ARTIFACTS/{id}.zip {files}; git checkout -q .; git clean -qf"), &runner)
            .ok();
        let name =
            upload("name").replace("${{ github.run_id }}", &id).replace("${{ github.run_attempt }}", "1");
        let workflow_run = json!({"repository_id": 1, "head_repository_id": head_repository});
        self.listed.push(json!({"id": id, "name": name, "expired": false, "workflow_run": workflow_run}));
    }

    /// The summary page, if the job succeeded.
    fn report(&mut self) -> Option<String> {
        let (steps, runner) = (steps("readiness.yml"), Dir::new());
        self.artifacts.write("list.json", json!({"artifacts": self.listed}).to_string());
        let succeeds =
            |name: &&str| self.step(steps[*name]["run"].as_str().unwrap(), &runner).code == Some(0);
        if !["Download the logs", "Find the logs with open divergences", "Report"].iter().all(succeeds) {
            return None;
        }
        let (upload, id) = (&steps["Keep them"]["with"], self.listed.len());
        let folder = upload["path"].as_str().unwrap().replace("${{ runner.temp }}", "$RUNNER_TEMP");
        // With no files there is no artifact.
        if self.step(&format!("cd {folder}; zip -qr $ARTIFACTS/{id}.zip ."), &runner).code == Some(0) {
            let workflow_run = json!({"repository_id": 1, "head_repository_id": 1});
            self.listed.push(
                json!({"id": id, "name": upload["name"], "expired": false, "workflow_run": workflow_run}),
            );
        }
        Some(runner.read("summary"))
    }
}

#[test]
fn a_hundred_runs_of_one_task_make_it_ready() {
    if !["jq", "zip", "unzip"].into_iter().all(is_installed) {
        return;
    }
    let mut github = GitHub { checkout: catalog(), artifacts: Dir::new(), listed: Vec::new() };
    github.artifacts.write("gh", GH);
    github.artifacts.sh("chmod +x gh").ok();
    github.checkout.write("task.json", manifest(&json!({})));
    github.checkout.write("refresh-prices.sh", "#!/bin/sh\nexec sh .git/job");
    github.checkout.write("assess.toml", "readiness.clean_for = '0s'");
    github.checkout.sh("chmod +x refresh-prices.sh; git add -A; git commit -qm 'Add the job'").ok();
    let verdict = |github: &mut GitHub| {
        let page = github.report().unwrap();
        let found = ["diverging", "insufficient", "✅ ready"].into_iter().find(|word| page.contains(word));
        found.unwrap_or_else(|| panic!("{page}"))
    };

    let good = "echo new > catalog/prices.json";
    let stray = "mkdir -p tmp; echo scratch > tmp/file";
    for _ in 0..10 {
        github.refresh(good, 1);
    }
    github.refresh(stray, 2);
    assert_eq!(verdict(&mut github), "insufficient");
    github.checkout.sh("rm -rf tmp").ok();
    github.refresh(stray, 1);
    assert_eq!(verdict(&mut github), "diverging");
    // The run's artifact expires, and then the first report's.
    for expired in [11, 12] {
        github.listed[expired]["expired"] = json!(true);
        assert_eq!(verdict(&mut github), "diverging");
    }

    let waiver = crate::docs::blocks("docs/ci.md", "sh").concat();
    github.checkout.sh(&format!("rm -rf tmp; {waiver}git add ci/waivers.db; git commit -qm Waive")).ok();
    for _ in 0..88 {
        github.refresh(good, 1);
    }
    let artifacts = github.listed.len();
    assert_eq!(verdict(&mut github), "✅ ready");
    assert_eq!(github.listed.len(), artifacts);
    std::fs::remove_file(github.artifacts.path("5.zip")).unwrap();
    assert_eq!(github.report(), None);
}
