//! A repository's open pulls, with every list followed to its end. No title, body or comment is asked for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Repository;
use super::gh::{Gh, GhFailure};
use crate::process::stop;

/// GitHub works out mergeability for each pull of a page, so pages of 100 time out in most busy repositories.
const PULLS_A_PAGE: usize = 25;
/// The most that GitHub gives of a list at once.
const ITEMS_A_PAGE: usize = 100;
/// Asking is what makes GitHub compute mergeability, and it takes about this long.
const COMPUTING: Duration = Duration::from_secs(2);

const FIELDS: &str = "number url state isDraft author { login } headRefOid baseRefName mergeable \
    mergeStateStatus reviewDecision changedFiles";

/// One of a pull's lists.
struct List {
    /// Where its connection is in a pull.
    pointer: &'static str,
    /// What to ask for, with `PAGE` for its arguments and `INFO` for what says that there is more.
    selection: &'static str,
}

const LISTS: [List; 5] = [
    List { pointer: "/labels", selection: "labels(PAGE) { INFO nodes { name } }" },
    List { pointer: "/files", selection: "files(PAGE) { INFO nodes { path changeType } }" },
    List { pointer: "/reviewThreads", selection: "reviewThreads(PAGE) { INFO nodes { isResolved } }" },
    List {
        pointer: "/reviews",
        selection: "reviews(PAGE, states: [APPROVED, CHANGES_REQUESTED, DISMISSED]) { INFO nodes { \
            author { login } authorAssociation authorCanPushToRepository state submittedAt commit { oid } } }",
    },
    List {
        pointer: "/commits/nodes/0/commit/statusCheckRollup/contexts",
        selection: "commits(last: 1) { nodes { commit { oid statusCheckRollup { contexts(PAGE) { INFO nodes { \
            __typename ... on StatusContext { context state createdAt } \
            ... on CheckRun { name status conclusion startedAt completedAt \
            checkSuite { app { slug } workflowRun { event workflow { name } } } } } } } } } }",
    },
];

const PAGE_INFO: &str = "pageInfo { hasNextPage endCursor }";

impl List {
    fn ask(&self, page: &str) -> String {
        self.selection.replace("PAGE", page).replace("INFO", PAGE_INFO)
    }
}

/// Each pull as GraphQL gives it, by number. It fails rather than leave one out.
pub(crate) fn open_pulls(gh: Gh, repository: &Repository) -> Result<Vec<Value>, GhFailure> {
    let mut fetch = Fetch { gh, repository, pulls_a_page: PULLS_A_PAGE, items_a_page: ITEMS_A_PAGE };
    let mut pulls = fetch.pages()?;
    let asked = Instant::now();
    for (number, pull) in &mut pulls {
        for list in &LISTS {
            fetch.follow(*number, pull, list)?;
        }
        fetch.add_previous_paths(*number, pull)?;
    }
    let uncomputed: Vec<_> =
        pulls.iter().filter(|(_, pull)| is_uncomputed(pull)).map(|(number, _)| *number).collect();
    if !uncomputed.is_empty() {
        stop::sleep(asked, COMPUTING);
        fetch.ask_again(&uncomputed, &mut pulls)?;
    }
    Ok(pulls.into_values().collect())
}

fn is_uncomputed(pull: &Value) -> bool {
    pull["mergeable"] == "UNKNOWN" || pull["mergeStateStatus"] == "UNKNOWN"
}

/// Where a connection goes on, unless it has ended.
fn next_cursor(connection: &Value) -> Option<Value> {
    let info = &connection["pageInfo"];
    (info["hasNextPage"] == true).then(|| info["endCursor"].clone())
}

fn malformed() -> GhFailure {
    GhFailure::Other("GitHub's answer is not whole: it lacks a pull, or the way to the next page".to_owned())
}

struct Fetch<'a> {
    gh: Gh,
    repository: &'a Repository,
    pulls_a_page: usize,
    items_a_page: usize,
}

impl Fetch<'_> {
    /// Asks about the repository, for smaller pages each time that GitHub times out. `selection` gets the number
    /// of pulls and of list items to ask for, and uses `$after` if there is a cursor.
    fn ask(&mut self, after: &Value, selection: impl Fn(usize, usize) -> String) -> Result<Value, GhFailure> {
        let variables = json!({"owner": self.repository.owner, "name": self.repository.name, "after": after});
        loop {
            let asked = selection(self.pulls_a_page, self.items_a_page);
            let cursor = if asked.contains("$after") { ", $after: String" } else { "" };
            let query = format!(
                "query($owner: String!, $name: String!{cursor}) {{ repository(owner: $owner, name: $name) {{ {asked} }} }}"
            );
            match self.gh.graphql(&query, &variables) {
                Err(GhFailure::TimedOut)
                    if selection(self.pulls_a_page.div_ceil(2), self.items_a_page) != asked =>
                {
                    self.pulls_a_page = self.pulls_a_page.div_ceil(2);
                }
                Err(GhFailure::TimedOut) if self.items_a_page > 10 => self.items_a_page /= 2,
                answer => return answer?.get_mut("repository").map(Value::take).ok_or_else(malformed),
            }
        }
    }

    /// The oldest come first, so a pull that is opened meanwhile shifts no page.
    fn pages(&mut self) -> Result<BTreeMap<u64, Value>, GhFailure> {
        let (mut pulls, mut after) = (BTreeMap::new(), Value::Null);
        loop {
            let answer = self.ask(&after, |pulls, items| {
                let lists = LISTS.map(|list| list.ask(&format!("first: {items}"))).join(" ");
                format!(
                    "pullRequests(states: OPEN, orderBy: {{ field: CREATED_AT, direction: ASC }}, \
                     first: {pulls}, after: $after) {{ {PAGE_INFO} nodes {{ {FIELDS} {lists} }} }}"
                )
            })?;
            let page = &answer["pullRequests"];
            for pull in page["nodes"].as_array().ok_or_else(malformed)? {
                pulls.insert(pull["number"].as_u64().ok_or_else(malformed)?, pull.clone());
            }
            match next_cursor(page) {
                None => return Ok(pulls),
                Some(next) if next.is_null() || next == after => return Err(malformed()),
                Some(next) => after = next,
            }
        }
    }

    /// If the pull gets a new head meanwhile, the list stays marked as having more, and so reads as incomplete.
    fn follow(&mut self, number: u64, pull: &mut Value, list: &List) -> Result<(), GhFailure> {
        let head = pull["headRefOid"].clone();
        let Some(connection) = pull.pointer_mut(list.pointer) else { return Ok(()) };
        while let Some(after) = next_cursor(connection) {
            let answer = self.ask(&after, |_, items| {
                let more = list.ask(&format!("first: {items}, after: $after"));
                format!("pullRequest(number: {number}) {{ headRefOid {more} }}")
            })?;
            let now = &answer["pullRequest"];
            if now["headRefOid"] != head {
                break;
            }
            let more = now.pointer(list.pointer).ok_or_else(malformed)?;
            match (connection["nodes"].as_array_mut(), more["nodes"].as_array()) {
                (Some(nodes), Some(added)) if !after.is_null() && next_cursor(more) != Some(after) => {
                    nodes.extend_from_slice(added);
                }
                _ => return Err(malformed()),
            }
            connection["pageInfo"] = more["pageInfo"].clone();
        }
        Ok(())
    }

    /// Only REST says where a renamed file was. Without that, the list reads as incomplete.
    fn add_previous_paths(&self, number: u64, pull: &mut Value) -> Result<(), GhFailure> {
        let files = pull.pointer_mut("/files/nodes").and_then(Value::as_array_mut).into_iter().flatten();
        let renamed: Vec<_> = files.filter(|file| file["changeType"] == "RENAMED").collect();
        if renamed.is_empty() {
            return Ok(());
        }
        let listed = match self.gh.list(&format!("repos/{}/pulls/{number}/files", self.repository)) {
            Err(failure) if failure.is_general() => return Err(failure),
            listed => listed.unwrap_or_default(),
        };
        let previous: BTreeMap<_, _> =
            listed.iter().map(|file| (file["filename"].as_str(), &file["previous_filename"])).collect();
        for file in renamed {
            if let Some(path) = previous.get(&file["path"].as_str()).copied().cloned() {
                file["previousPath"] = path;
            }
        }
        Ok(())
    }

    fn ask_again(&mut self, mut numbers: &[u64], pulls: &mut BTreeMap<u64, Value>) -> Result<(), GhFailure> {
        while !numbers.is_empty() {
            let answer = self.ask(&Value::Null, |pulls, _| {
                let ask = |number| format!("p{number}: pullRequest(number: {number}) {{ headRefOid mergeable mergeStateStatus }} ");
                numbers.iter().take(pulls).map(ask).collect()
            })?;
            let (asked, rest) = numbers.split_at(numbers.len().min(self.pulls_a_page));
            for number in asked {
                let now = &answer[format!("p{number}")];
                if let Some(pull) =
                    pulls.get_mut(number).filter(|pull| pull["headRefOid"] == now["headRefOid"])
                {
                    pull["mergeable"] = now["mergeable"].clone();
                    pull["mergeStateStatus"] = now["mergeStateStatus"].clone();
                }
            }
            numbers = rest;
        }
        Ok(())
    }
}
