//! Edits to `[gate]` and `[teams]`.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::{LOOKED_AT, Suspects, VALUES, named, values_of};
use crate::model::glob::normal;
use crate::model::pull::{Pull, items};
use crate::model::text::same_name;
use crate::model::traits::TraitPattern;
use crate::policy::gate::{CheckName, Decider};
use crate::why::case::{Case, first};
use crate::why::edit::{Edit, Operation, PolicyDraft, Setting};

/// The traits by which a new rule may pick its pulls, besides tags and paths.
const RULE_TRAITS: &[&str] = &["phase", "label", "author", "base", "repo", "role", "group", "layer"];

fn gate(key: &str) -> Setting {
    Setting::new(&["gate"], key)
}

fn set(value: impl Into<Json>) -> Operation {
    Operation::Set(value.into())
}

pub(super) fn edits(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    match suspects.group.reason() {
        Some(reason) => loosen(reason, suspects, draft),
        None if suspects.group.new == "met" => {
            [tighten(suspects, draft), decide_list(suspects, draft), new_rules(suspects, draft)].concat()
        }
        None => Vec::new(),
    }
}

/// The items of a list for which the trait holds, or does not, in some diverging binding.
fn listed(
    suspects: &Suspects<'_>,
    draft: &PolicyDraft,
    key: &str,
    name: &str,
    holds: bool,
) -> Vec<Operation> {
    let items =
        draft.list(&gate(key)).into_iter().filter(|item| suspects.any(&format!("{name}={item}"), holds));
    items.take(2 * VALUES).map(|item| Operation::Remove(item.to_owned())).collect()
}

/// The names in a list of checks that match what the diverging bindings have under this trait.
fn listed_checks(suspects: &Suspects<'_>, names: &[CheckName], name: &str) -> Vec<Operation> {
    let checks = suspects.having(name);
    let matching = names.iter().filter(|it| checks.iter().any(|check| it.matches(check)));
    matching.map(|it| Operation::Remove(it.as_str().to_owned())).collect()
}

fn add(values: Vec<String>) -> Vec<Operation> {
    values.into_iter().map(Operation::Add).collect()
}

fn add_checks(names: Vec<String>) -> Vec<Operation> {
    add(names.iter().map(|name| CheckName::escape(name)).collect())
}

fn approvals(suspects: &Suspects<'_>) -> BTreeSet<u64> {
    suspects.having("approvals").iter().filter_map(|count| count.parse().ok()).collect()
}

/// For pulls that the old check lets through in spite of this reason.
fn loosen(reason: &str, suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    let rules = &draft.policy.file.gate;
    let if_any = |text, change| Vec::from_iter(suspects.any(text, true).then_some(change));
    let keep_stale = || ("stale_approvals", if_any("review.stale=true", set("keep")));
    let changes = match reason {
        "checks_failed" | "checks_pending" => {
            let name = if reason == "checks_failed" { "check.failed" } else { "check.pending" };
            vec![
                ("required_checks", listed_checks(suspects, &rules.required_checks, name)),
                ("ignored_checks", add_checks(suspects.having(name))),
                ("checks", vec![set("required")]),
                ("ignored_checks", all_but_the_decisive(suspects, name)),
            ]
        }
        "review_missing" => vec![
            keep_stale(),
            ("trusted_reviewers", add(suspects.having("approver"))),
            ("reviewers", if_any("review.dropped=no_write_access", set("anyone"))),
            ("min_approvals", approvals(suspects).into_iter().rev().map(set).collect()),
        ],
        "changes_requested" => vec![("reviewers", vec![set("writers")])],
        "label_blocked" => {
            vec![("blocking_labels", listed(suspects, draft, "blocking_labels", "label", true))]
        }
        "label_missing" => {
            vec![("required_labels", listed(suspects, draft, "required_labels", "label", false))]
        }
        "project_approval_missing" | "owner_approval_missing" => {
            vec![("owners", add(suspects.having("approver"))), ("stale_approvals", vec![set("keep")])]
        }
        "behind" => vec![("up_to_date", vec![set(false)])],
        "threads_open" => vec![("resolve_threads", vec![set(false)])],
        "code_owner_missing" => vec![keep_stale(), ("codeowners", vec![Operation::Unset])],
        "rule_unmet" => vec![keep_stale(), ("rules", weaker_rules(suspects, draft))],
        _ => Vec::new(),
    };
    let mut edits = Vec::new();
    if matches!(reason, "code_owner_missing" | "rule_unmet") {
        for (team, _) in draft.policy.file.teams.iter().take(2 * VALUES) {
            let team = Setting::new(&["teams"], team.as_str());
            edits.extend(add(suspects.having("approver")).into_iter().map(|change| team.loosen(change)));
        }
    }
    for (key, changes) in changes {
        let is_stricter = reason == "changes_requested";
        edits.extend(
            changes
                .into_iter()
                .map(|it| if is_stricter { gate(key).tighten(it) } else { gate(key).loosen(it) }),
        );
    }
    if reason.ends_with("approval_missing") {
        edits.extend(decide_list(suspects, draft));
    }
    if reason == "review_missing" {
        edits.extend(exemption(suspects, draft));
    }
    edits
}

/// Where the cause is that certain checks did not fail, the old check may disregard all the others.
fn all_but_the_decisive(suspects: &Suspects<'_>, name: &str) -> Vec<Operation> {
    let checks = suspects.diverging.iter().flat_map(|case| case.traits.values(name));
    let checks: BTreeSet<_> = checks.map(CheckName::escape).collect();
    let is_cause = suspects.conditions.unless.iter().any(|pattern| pattern.name() == name);
    Vec::from_iter(
        (is_cause && checks.len() <= 3 * VALUES).then(|| Operation::AddAll(checks.into_iter().collect())),
    )
}

/// A rule can only ask for more. So to exempt some pulls, the gate asks less of all, and a new rule asks for the rest
/// from every other pull.
fn exemption(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Option<Edit> {
    let mut marks = suspects.conditions.when.iter().filter(|pattern| pattern.name() != "approvals");
    let mark = marks.next().filter(|_| marks.next().is_none())?;
    let exempt = match mark.as_str().strip_prefix("path=") {
        Some(path) => ("except", [path].into()),
        None => ("unless", [is_for_rules(mark).then(|| mark.as_str())?].into()),
    };
    let needed = ("min_approvals", draft.policy.file.gate.min_approvals().into());
    let rule = Operation::AddEntry(vec![("name", "approvals".into()), exempt, needed]);
    Some(gate("min_approvals").loosen(set(*approvals(suspects).first()?)).and(gate("rules").tighten(rule)))
}

fn weaker_rules(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Operation> {
    let unmet = suspects.having("rule.unmet");
    let mut changes = Vec::new();
    for rule in
        draft.policy.file.gate.rules.iter().filter(|rule| unmet.iter().any(|it| same_name(it, &rule.name.0)))
    {
        let name = || rule.name.0.to_string();
        let in_rule = |key, value: Json| Operation::SetInEntry("name", name(), (key, value));
        for pattern in suspects.conditions.when.iter().filter(|pattern| is_for_rules(pattern)) {
            let unless = rule.unless.iter().map(ToString::to_string).chain([pattern.as_str().to_owned()]);
            changes.push(in_rule("unless", unless.collect()));
        }
        changes.extend(
            (rule.min_approvals() > 1).then(|| in_rule("min_approvals", (rule.min_approvals() - 1).into())),
        );
        changes.push(Operation::RemoveEntry("name", name()));
    }
    changes
}

/// For pulls that the old check refuses, and the gate does not.
fn tighten(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    let rules = &draft.policy.file.gate;
    let when = |is_so: bool, change| Vec::from_iter(is_so.then_some(change));
    let mut required = suspects.having("check.optional");
    required.extend(suspects.lacking(checks_of));
    let changes = [
        ("min_approvals", approvals(suspects).into_iter().map(|count| set(count + 1)).collect()),
        ("stale_approvals", when(!rules.dismisses_stale(), set("dismiss"))),
        ("reviewers", when(rules.counts_anyone(), set("writers"))),
        ("up_to_date", when(suspects.any("behind=true", true), set(true))),
        ("resolve_threads", when(suspects.any("threads=open", true), set(true))),
        ("ignored_checks", listed_checks(suspects, &rules.ignored_checks, "check.ignored")),
        ("checks", when(!rules.counts_all_checks(), set("all"))),
        ("required_checks", add_checks(required)),
        ("blocking_labels", add(suspects.having("label"))),
        ("required_labels", add(suspects.lacking(|case| values_of(case, "label")))),
        ("trusted_reviewers", listed(suspects, draft, "trusted_reviewers", "approver", true)),
        ("owners", listed(suspects, draft, "owners", "approver", true)),
    ];
    let mut edits: Vec<_> = changes
        .into_iter()
        .flat_map(|(key, changes)| changes.into_iter().map(move |it| gate(key).tighten(it)))
        .collect();
    // An outsider's request for changes then counts too.
    edits.extend(
        suspects.any("review.dropped=no_write_access", true).then(|| gate("reviewers").loosen(set("anyone"))),
    );
    edits
}

fn pulls(case: &Case) -> impl Iterator<Item = &Pull> {
    case.facts().into_iter().flat_map(|facts| facts.own_open_pulls())
}

fn checks_of(case: &Case) -> Vec<String> {
    let checks = pulls(case).flat_map(|pull| items(&pull.status_check_rollup));
    checks.filter_map(|check| Some(check.name.as_ref().or(check.context.as_ref())?.0.to_string())).collect()
}

/// Entries to add, to remove, or to hand to the other decider.
pub(super) fn decide_list(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    let list = gate("decide");
    let is_looser = suspects.group.direction == crate::compare::Direction::Looser;
    let paths: BTreeSet<_> = first(suspects.diverging, LOOKED_AT)
        .iter()
        .flat_map(|case| pulls(case).flat_map(Pull::paths))
        .map(normal)
        .collect();
    let entries = draft.policy.file.gate.decide.iter();
    let applying =
        entries.filter(|entry| entry.paths.iter().any(|it| paths.iter().any(|path| it.guards(path))));
    let mut edits = Vec::new();
    for entry in applying.take(2 * VALUES) {
        let (by, text) = match (&entry.name, entry.paths.first()) {
            (Some(name), _) => ("name", name.clone()),
            (None, first) => ("paths", first.map(|it| it.as_str().to_owned()).unwrap_or_default()),
        };
        let hand_to =
            |decider: Decider| Operation::SetInEntry(by, text.clone(), ("decide", decider.as_str().into()));
        edits.extend(if is_looser {
            vec![list.tighten(hand_to(Decider::User))]
        } else {
            vec![
                list.loosen(hand_to(Decider::Project)),
                list.loosen(Operation::RemoveEntry(by, text.clone())),
            ]
        });
    }
    // A rule says more plainly that a pull needs more approvals.
    let is_about_approvals = suspects.conditions.patterns().any(|pattern| pattern.name() == "approvals");
    for path in suspects.having("path").into_iter().filter(|_| is_looser && !is_about_approvals) {
        for decider in [Decider::User, Decider::Project] {
            let fields = vec![("paths", [&*path].into()), ("decide", decider.as_str().into())];
            edits.push(list.tighten(Operation::AddEntry(fields)));
        }
    }
    edits
}

fn is_for_rules(pattern: &TraitPattern) -> bool {
    RULE_TRAITS.contains(&pattern.name()) || pattern.name().starts_with("tag.")
}

/// Rules for the pulls that have the cause's traits: one for each thing that the old check may ask of them.
fn new_rules(suspects: &Suspects<'_>, draft: &PolicyDraft) -> Vec<Edit> {
    let conditions = suspects.conditions;
    let texts = |patterns: &[TraitPattern]| -> Vec<String> {
        patterns.iter().filter(|it| is_for_rules(it)).map(|it| it.as_str().to_owned()).collect()
    };
    let (paths, when, unless) =
        (named(&conditions.when, "path"), texts(&conditions.when), texts(&conditions.unless));
    let words = paths.iter().chain(&when).cloned().chain(unless.iter().map(|it| format!("not {it}")));
    let about = words.collect::<Vec<_>>().join(", ").replace("/**", "").replace("tag.", "");
    let is_free =
        |name: &String| !draft.policy.file.gate.rules.iter().any(|rule| same_name(&rule.name.0, name));
    let mut names = std::iter::once(about.clone()).chain((2..).map(|number| format!("{about} {number}")));
    let Some(name) = names.find(is_free).filter(|_| !about.is_empty()) else { return Vec::new() };

    let mut needs: Vec<(&str, Json)> = vec![("block", true.into())];
    needs.extend(approvals(suspects).into_iter().map(|count| ("min_approvals", (count + 1).into())));
    needs.extend(
        suspects
            .lacking(checks_of)
            .iter()
            .map(|check| ("required_checks", [CheckName::escape(check)].into())),
    );
    let teams = draft.policy.file.teams.iter().take(2 * VALUES);
    needs.extend(teams.map(|(team, _)| ("from", [format!("@{}", team.as_str())].into())));
    let approvers = suspects.lacking(|case| values_of(case, "approver"));
    needs.extend((1..=approvers.len()).map(|count| ("from", approvers[..count].into())));

    let lists = [("paths", paths), ("when", when), ("unless", unless)];
    let applies =
        lists.iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (*key, Json::from(&list[..])));
    let entry =
        |need| [("name", name.as_str().into())].into_iter().chain(applies.clone()).chain([need]).collect();
    needs.into_iter().map(|need| gate("rules").tighten(Operation::AddEntry(entry(need)))).collect()
}
