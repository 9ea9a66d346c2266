//! Edits to `[boundary]`: build outputs, and what a role or a layer may write.

use super::{LOOKED_AT, Suspects, VALUES, typical};
use crate::assessment::boundary;
use crate::why::case::{Case, first};
use crate::why::edit::{Edit, Operation, PolicyDraft, Setting};

pub(super) fn edits(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    let shared = Setting::new(&["boundary"], "build_outputs");
    let roles = suspects.having("role");
    let of_roles = |key| roles.iter().map(move |role| Setting::new(&["boundary", "roles", role], key));
    let layers =
        suspects.having("layer").into_iter().map(|layer| Setting::new(&["boundary", "layers"], &layer));
    // A role without `writes` may write anywhere, and a list of one folder would take that away.
    let may_write_anywhere =
        |role: &String| draft.policy.file.boundary.roles.get(role).is_none_or(|it| it.writes.is_none());
    let writes = roles.iter().zip(of_roles("writes")).filter(|(role, _)| !may_write_anywhere(role));
    let writes: Vec<_> = writes.map(|(_, setting)| setting).chain(layers).collect();
    let outputs: Vec<_> = of_roles("build_outputs").chain([shared]).collect();
    let removals = |setting: &Setting| -> Vec<_> {
        draft
            .list(setting)
            .into_iter()
            .take(3 * VALUES)
            .map(|item| Operation::Remove(item.to_owned()))
            .collect()
    };

    let mut edits = Vec::new();
    match suspects.group.reason() {
        Some("outside_scope") => {
            let folders = typical(first(suspects.diverging, LOOKED_AT), suspects.agreeing, |case| {
                breached(case, draft)
            });
            for folder in &folders {
                edits.extend(outputs.iter().map(|setting| setting.loosen(Operation::Add(folder.clone()))));
            }
            // Such as `node_modules`, which is in many folders.
            let names = typical(suspects.diverging, suspects.agreeing, |case| {
                let nested = breached(case, draft).into_iter();
                nested
                    .filter_map(|it| Some(format!("**/{}/", it.strip_suffix('/')?.rsplit_once('/')?.1)))
                    .collect()
            });
            let wide = names
                .iter()
                .flat_map(|name| outputs.iter().map(|it| it.loosen(Operation::Add(name.clone()))));
            edits.extend(wide);
            for folder in &folders {
                let pattern = if folder.ends_with('/') { format!("{folder}**") } else { folder.clone() };
                edits.extend(writes.iter().map(|setting| setting.loosen(Operation::Add(pattern.clone()))));
            }
        }
        Some("denied") => {
            for setting in of_roles("denied") {
                edits.extend(removals(&setting).into_iter().map(|change| setting.loosen(change)));
            }
        }
        None if suspects.group.new == "pass" => {
            for setting in outputs.iter().chain(&writes) {
                edits.extend(removals(setting).into_iter().map(|change| setting.tighten(change)));
            }
            for path in suspects.having("path") {
                edits.extend(of_roles("denied").map(|setting| setting.tighten(Operation::Add(path.clone()))));
            }
        }
        _ => {}
    }
    edits
}

/// For each breach: the folders above it, or the file itself if it is at the root.
fn breached(case: &Case, draft: &PolicyDraft) -> Vec<String> {
    let breaches =
        case.facts().map(|facts| boundary::assess(facts, &draft.policy).breaches).unwrap_or_default();
    let mut found = Vec::new();
    for path in breaches.iter().take(20).map(|breach| breach.path.as_str()) {
        found.extend((!path.contains('/')).then(|| path.to_owned()));
        for (end, _) in path.match_indices('/').take(4) {
            found.push(path[..=end].to_owned());
        }
    }
    found
}
