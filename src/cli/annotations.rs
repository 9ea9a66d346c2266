//! `--format github`: a verdict as annotations for GitHub Actions, and on the step's summary page.

use std::fs::File;
use std::io::Write;

use super::messages;
use super::render::readiness::markdown::code;
use super::render::{boundary, tasks};
use crate::assessment::boundary::{Boundary, Breach};
use crate::model::scope::ChangeKind;
use crate::model::text::{cut, printable};
use crate::ops::audit::RolledBack;
use crate::ops::push::RangeVerdict;

/// GitHub shows ten annotations of a step, and leaves the rest in its log. It takes a summary of up to 1 MiB.
const LISTED: usize = 100;
const MAX_LINE: usize = 1000;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum VerdictFormat {
    #[default]
    Text,
    /// Annotations for GitHub Actions, and a report in $GITHUB_STEP_SUMMARY
    Github,
}

/// All but its heading is users' text.
pub(super) struct Annotations {
    heading: String,
    /// Each with the file that it is about, if any.
    faults: Vec<(Option<String>, String)>,
    notes: Vec<String>,
}

impl Annotations {
    /// `reasons` are faults that are not the boundary's, and `option` is the one that lists every path.
    pub fn of_audit(
        heading: String,
        reasons: &[String],
        found: &Boundary,
        done: &RolledBack,
        option: &str,
    ) -> Self {
        let others = [
            boundary::not_restored(done, option),
            reasons.to_vec(),
            Vec::from_iter(found.unknown_because.clone()),
        ];
        let mut faults: Vec<_> = others.into_iter().flatten().map(|reason| (None, reason)).collect();
        faults.extend(by_damage(&found.breaches).map(|it| (Some(it.path.clone()), boundary::message(it))));
        Self { heading, faults, notes: boundary::rollback(done, option) }
    }

    pub fn of_commits(verdicts: &RangeVerdict) -> Self {
        let mut faults = Vec::new();
        for verdict in &verdicts.commits {
            let name = tasks::name(verdict);
            faults.extend(
                by_damage(&verdict.breaches)
                    .map(|it| (Some(it.path.clone()), format!("{name}: {}", it.message))),
            );
            faults.extend(verdict.unknown_because.iter().map(|why| (None, format!("{name}: {why}"))));
        }
        Self { heading: format!("assess boundary commits: {}", verdicts.state), faults, notes: Vec::new() }
    }

    /// Appends to the summary, and gives the lines for the runner to read. They are errors, unless `only_warns`.
    pub fn publish(mut self, only_warns: bool) -> String {
        if let more @ 1.. = self.faults.len().saturating_sub(LISTED) {
            self.faults.truncate(LISTED);
            self.notes.insert(0, format!("and {more} more"));
        }
        if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
            let file = File::options().append(true).create(true).open(&path);
            if let Err(error) = file.and_then(|mut file| file.write_all(self.summary().as_bytes())) {
                messages::warn(format_args!(
                    "cannot add to GITHUB_STEP_SUMMARY, {}: {error}",
                    path.display()
                ));
            }
        }
        let level = if only_warns { "warning" } else { "error" };
        let faults = self.faults.iter().map(|(path, text)| {
            let file = path
                .as_ref()
                .map(|path| format!(",file={}", escape(path).replace(':', "%3A").replace(',', "%2C")));
            format!("::{level} title=assess{}::{}", file.unwrap_or_default(), escape(&cut(text, MAX_LINE)))
        });
        let notes = self.notes.iter().map(|note| format!("::notice title=assess::{}", escape(note)));
        faults.chain(notes).chain([self.heading]).collect::<Vec<_>>().join("\n")
    }

    /// It starts a block of its own, whatever the job left at the end of the file.
    fn summary(&self) -> String {
        let lines = self.faults.iter().map(|(_, text)| text).chain(&self.notes);
        let list: String = lines.map(|line| format!("- {}\n", code(&cut(line, MAX_LINE)))).collect();
        format!("\n\n### {}\n\n{list}", self.heading)
    }
}

/// Deletions first, and new files last.
fn by_damage(breaches: &[Breach]) -> impl Iterator<Item = &Breach> {
    let mut sorted: Vec<_> = breaches.iter().collect();
    sorted.sort_by_key(|it| (it.change != Some(ChangeKind::Deleted), it.change == Some(ChangeKind::Created)));
    sorted.into_iter()
}

/// No line break is left, so the text cannot start a command of its own.
fn escape(text: &str) -> String {
    printable(text).replace('%', "%25")
}
