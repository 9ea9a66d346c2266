//! Small edits to a policy's text, which keep its comments and layout.

use serde_json::Value as Json;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Key, RawString, Table, TableLike, Value};

use crate::de::names::{same_key, same_name};
use crate::policy::Policy;

const MARK: &str = "\u{feff}";
const GUESS: &str = "# guessed by assess why: remove it unless it is noise";

/// A policy with its text.
#[derive(Clone)]
pub(crate) struct PolicyDraft {
    document: DocumentMut,
    /// The document itself has no byte-order mark, and ends every line with a bare line feed.
    has_mark: bool,
    has_crlf: bool,
    pub policy: Policy,
}

/// A key of the policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Setting {
    table: Vec<String>,
    key: String,
    /// A key within the value, as the phase in `stuck_after`.
    inner: Option<String>,
    /// What the key stands for while it is not written.
    default: Option<Json>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Set(Json),
    Unset,
    /// To or from a list.
    Add(String),
    AddAll(Vec<String>),
    /// With a comment that asks the user to check it.
    AddGuess(String),
    Remove(String),
    AddEntry(Vec<(&'static str, Json)>),
    /// The entry is the first in which this key has this text.
    RemoveEntry(&'static str, String),
    SetInEntry(&'static str, String, (&'static str, Json)),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Edit {
    setting: Setting,
    operation: Operation,
    /// The policy then lets more through, or counts more as equal.
    pub looser: bool,
    /// An edit that goes with it.
    second: Option<Box<Edit>>,
}

impl Setting {
    pub fn new(table: &[&str], key: &str) -> Self {
        let table = table.iter().map(|name| (*name).to_owned()).collect();
        Self { table, key: key.to_owned(), inner: None, default: None }
    }

    pub fn within(self, inner: &str) -> Self {
        Self { inner: Some(inner.to_owned()), ..self }
    }

    pub fn or(self, default: Json) -> Self {
        Self { default: Some(default), ..self }
    }

    pub fn loosen(&self, operation: Operation) -> Edit {
        Edit { setting: self.clone(), operation, looser: true, second: None }
    }

    pub fn tighten(&self, operation: Operation) -> Edit {
        Edit { setting: self.clone(), operation, looser: false, second: None }
    }

    fn find<'a>(&self, document: &'a DocumentMut) -> Option<&'a Item> {
        let step = |item: &'a Item, name: &String| {
            let table = item.as_table_like()?;
            table.get(&spelling(table, name))
        };
        self.table.iter().chain([&self.key]).chain(&self.inner).try_fold(document.as_item(), step)
    }
}

impl PolicyDraft {
    /// `policy` is what the text says, with its CODEOWNERS file.
    pub fn new(text: &str, policy: Policy) -> Result<Self, toml_edit::TomlError> {
        Ok(Self {
            document: text.parse()?,
            has_mark: text.starts_with(MARK),
            has_crlf: text.contains("\r\n"),
            policy,
        })
    }

    pub fn text(&self) -> String {
        let text = format!("{}{}", if self.has_mark { MARK } else { "" }, self.document);
        if self.has_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }

    /// The items of a list, as they are written.
    pub(super) fn list(&self, setting: &Setting) -> Vec<&str> {
        setting.find(&self.document).map(texts).unwrap_or_default()
    }

    /// `None` if the edit changes nothing, or makes no valid policy.
    pub(super) fn with(&self, edit: &Edit) -> Option<Self> {
        let mut document = self.document.clone();
        std::iter::once(edit).chain(edit.second.as_deref()).try_for_each(|edit| edit.apply(&mut document))?;
        let mut policy: Policy = document.to_string().parse().ok()?;
        policy.share_codeowners(self.policy.codeowners());
        (policy.file != self.policy.file).then_some(Self { document, policy, ..*self })
    }
}

impl Edit {
    pub fn and(self, second: Self) -> Self {
        Self { second: Some(Box::new(second)), ..self }
    }

    pub fn key(&self) -> &str {
        &self.setting.key
    }

    fn apply(&self, document: &mut DocumentMut) -> Option<()> {
        let Setting { table, key, inner, default } = &self.setting;
        let mut parent: &mut dyn TableLike = document.as_table_mut();
        for name in table {
            let mut empty = Table::new();
            empty.set_implicit(true);
            parent = child(parent, name, Item::Table(empty))?.as_table_like_mut()?;
        }
        if self.operation == Operation::Unset {
            return parent.remove(&spelling(parent, key)).map(drop);
        }
        let empty = match (default, &self.operation) {
            (Some(default), _) => Item::Value(value_of(default)),
            (None, Operation::AddEntry(_)) => Item::ArrayOfTables(ArrayOfTables::new()),
            _ if inner.is_some() => Item::Value(toml_edit::InlineTable::new().into()),
            _ => Item::Value(Array::new().into()),
        };
        let mut item = child(parent, key, empty)?;
        if let Some(inner) = inner {
            let is_new =
                item.as_table_like().is_some_and(|table| !table.contains_key(&spelling(table, inner)));
            child(item.as_table_like_mut()?, inner, Item::Value(Array::new().into()))?;
            if let Some(inline) =
                item.as_inline_table_mut().filter(|table| is_new && !table.to_string().contains('\n'))
            {
                inline.fmt();
            }
            item = child(item.as_table_like_mut()?, inner, Item::None)?;
        }
        apply_to(item, &self.operation)
    }

    /// What to paste into the policy to get `edited`.
    pub fn as_toml(&self, edited: &PolicyDraft) -> String {
        let edits = std::iter::once(self).chain(self.second.as_deref());
        edits.map(|edit| edit.own_toml(edited)).collect::<Vec<_>>().join("\n")
    }

    fn own_toml(&self, edited: &PolicyDraft) -> String {
        let Setting { table, key, .. } = &self.setting;
        let table = table.iter().map(|name| Key::new(name).to_string()).collect::<Vec<_>>().join(".");
        let item = Setting { inner: None, ..self.setting.clone() }.find(&edited.document);
        let line = |(key, value): &(&str, Json)| format!("\n{key} = {}", value_of(value));
        let entry = |by, text: &str| format!("[[{table}.{key}]] with {by} {}", Value::from(text));
        match (&self.operation, item) {
            (Operation::RemoveEntry(by, text), _) => format!("# remove the {}", entry(by, text)),
            (Operation::SetInEntry(by, text, field), _) => {
                format!("# in the {}{}", entry(by, text), line(field))
            }
            (Operation::AddEntry(fields), Some(Item::ArrayOfTables(_))) => {
                format!("[[{table}.{key}]]{}", fields.iter().map(line).collect::<String>())
            }
            (_, Some(item)) => {
                let value = item.clone().into_value().as_ref().map(on_one_line).unwrap_or_default();
                format!("[{table}]\n{} = {value}", Key::new(key))
            }
            (_, None) => format!("# remove {key} from [{table}]"),
        }
    }
}

fn apply_to(item: &mut Item, operation: &Operation) -> Option<()> {
    match operation {
        Operation::Set(json) => set(item, json),
        Operation::Unset => {}
        Operation::Add(text) => {
            if texts(item).contains(&text.as_str()) {
                return None;
            }
            if !item.is_array() {
                set(item, &texts(item).into());
            }
            push(item.as_array_mut()?, text.into());
        }
        Operation::AddAll(texts) => {
            texts.iter().try_for_each(|text| apply_to(item, &Operation::Add(text.clone())))?;
        }
        Operation::AddGuess(text) => {
            apply_to(item, &Operation::Add(text.clone()))?;
            comment_on_last(item.as_array_mut()?, GUESS);
        }
        Operation::Remove(text) => {
            let list = item.as_array_mut()?;
            let place = list.iter().position(|value| value.as_str() == Some(text))?;
            remove(list, place);
        }
        Operation::AddEntry(fields) => {
            let entry: Table = fields.iter().map(|(key, value)| (*key, value_of(value))).collect();
            match item {
                Item::ArrayOfTables(entries) => entries.push(entry),
                _ => push(item.as_array_mut()?, entry.into_inline_table().into()),
            }
        }
        Operation::RemoveEntry(by, text) => {
            let place = entry_with(item, by, text)?;
            match item {
                Item::ArrayOfTables(entries) => drop(entries.remove(place)),
                _ => remove(item.as_array_mut()?, place),
            }
        }
        Operation::SetInEntry(by, text, (key, json)) => {
            let place = entry_with(item, by, text)?;
            let entry: &mut dyn TableLike = match item {
                Item::ArrayOfTables(entries) => entries.get_mut(place)?,
                _ => item.as_array_mut()?.get_mut(place)?.as_inline_table_mut()?,
            };
            set(child(entry, key, Item::Value(value_of(json)))?, json);
        }
    }
    Some(())
}

fn entry_with(entries: &Item, key: &str, text: &str) -> Option<usize> {
    let entries = entries.clone().into_value().ok()?;
    entries.as_array()?.iter().position(|entry| {
        let found = entry.as_inline_table().and_then(|entry| TableLike::get(entry, &spelling(entry, key)));
        found.is_some_and(|item| texts(item).contains(&text))
    })
}

fn set(item: &mut Item, json: &Json) {
    let mut value = value_of(json);
    if let Some(before) = item.as_value() {
        value.decor_mut().clone_from(before.decor());
    }
    *item = Item::Value(value);
}

fn raw(text: Option<&RawString>) -> String {
    text.and_then(RawString::as_str).unwrap_or_default().to_owned()
}

/// In a list with a line for each item, the new one gets a line too, and the last one keeps its comment.
fn push(list: &mut Array, value: Value) {
    let trailing = raw(Some(list.trailing()));
    let Some(last) = list.iter_mut().last() else { return list.push(value) };
    let (before, after) = (raw(last.decor().prefix()), raw(last.decor().suffix()) + &trailing);
    last.decor_mut().set_suffix("");
    match (before.rsplit_once('\n'), after.rsplit_once('\n')) {
        (Some((_, indent)), Some((comments, end))) => {
            list.push_formatted(value.decorated(format!("{comments}\n{indent}"), ""));
            list.set_trailing(format!("\n{end}"));
        }
        _ => {
            list.push_formatted(value.decorated(" ", ""));
            list.set_trailing(after);
        }
    }
}

/// The item gets a line of its own, since an inline table may have a comment only within a list.
fn comment_on_last(list: &mut Array, comment: &str) {
    let trailing = raw(Some(list.trailing()));
    let Some(last) = list.iter_mut().last() else { return };
    if !raw(last.decor().prefix()).contains('\n') {
        last.decor_mut().set_prefix(format!("{}\n  ", trailing.trim_end()));
    }
    list.set_trailing_comma(true);
    list.set_trailing(format!(" {comment}\n{}", trailing.rsplit_once('\n').map_or("", |(_, indent)| indent)));
}

/// The comments around the item stay.
fn remove(list: &mut Array, place: usize) {
    let removed = list.remove(place);
    let before = raw(removed.decor().prefix());
    let around = before.clone() + &raw(removed.decor().suffix());
    let comments = around.rsplit_once('\n').map_or("", |(comments, _)| comments);
    let joined = |next: String| match (comments.contains('#'), next.starts_with('\n')) {
        (true, true) => format!("{comments}{next}"),
        (true, false) => format!("{comments}\n{next}"),
        (false, _) => next,
    };
    if let Some(next) = list.get_mut(place) {
        let own = raw(next.decor().prefix());
        next.decor_mut().set_prefix(if own.contains('\n') { joined(own) } else { before });
    } else {
        list.set_trailing(joined(raw(Some(list.trailing()))));
    }
}

/// The key as the table has it, since a policy's keys are read in any letter case.
fn spelling(table: &dyn TableLike, name: &str) -> String {
    let find = |same: fn(&str, &str) -> bool| table.iter().map(|(key, _)| key).find(|key| same(key, name));
    find(same_name).or_else(|| find(same_key)).unwrap_or(name).to_owned()
}

fn child<'a>(table: &'a mut dyn TableLike, name: &str, otherwise: Item) -> Option<&'a mut Item> {
    let key = spelling(table, name);
    if !table.contains_key(&key) {
        table.insert(&key, otherwise);
    }
    table.get_mut(&key)
}

fn texts(item: &Item) -> Vec<&str> {
    item.as_array()
        .map_or_else(|| Vec::from_iter(item.as_str()), |list| list.iter().filter_map(Value::as_str).collect())
}

fn value_of(json: &Json) -> Value {
    match json {
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or(0.0).into(), Value::from)
        }
        Json::Array(items) => items.iter().map(value_of).collect(),
        Json::Object(fields) => fields.iter().map(|(key, value)| (key, value_of(value))).collect(),
        Json::String(_) | Json::Null => json.as_str().unwrap_or_default().into(),
    }
}

fn on_one_line(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(on_one_line).collect::<Vec<_>>().join(", ")),
        Value::InlineTable(fields) => {
            let fields =
                fields.iter().map(|(key, value)| format!("{} = {}", Key::new(key), on_one_line(value)));
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.clone().decorated("", "").to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_comments_and_the_spelling_of_any_layout() {
        let checks = Setting::new(&["gate"], "ignored_checks");
        let (add, remove) = (Operation::Add("c".into()), Operation::Remove("b".into()));
        let rule = Operation::AddEntry(vec![("name", "r".into()), ("block", true.into())]);
        let rules = Setting::new(&["gate"], "rules");
        let build = Setting::new(&["liveness"], "stuck_after").within("build");
        let guess = Operation::AddGuess("c".into());
        for (before, setting, change, after) in [
            ("gate = {}\n", &checks, &guess, "gate = { ignored_checks = [\n  \"c\", GUESS\n] }\n"),
            (
                "gate.ignored_checks = ['a' # x\n] # y\n",
                &checks,
                &guess,
                "gate.ignored_checks = ['a', # x\n  \"c\", GUESS\n] # y\n",
            ),
            (
                "gate.ignored_checks = [\n\t'a', # x\n]\n",
                &checks,
                &guess,
                "gate.ignored_checks = [\n\t'a', # x\n\t\"c\", GUESS\n]\n",
            ),
            ("", &checks, &add, "[gate]\nignored_checks = [\"c\"]\n"),
            (
                "[Gate]\nignoredChecks = ['a'] # x\n",
                &checks,
                &add,
                "[Gate]\nignoredChecks = ['a', \"c\"] # x\n",
            ),
            (
                "gate.ignored_checks = [\n  'a', # x\n  'b' # y\n]\n",
                &checks,
                &add,
                "gate.ignored_checks = [\n  'a', # x\n  'b', # y\n  \"c\"\n]\n",
            ),
            (
                "gate.ignored_checks = [\n  'a', # x\n  'b',\n]\n",
                &checks,
                &remove,
                "gate.ignored_checks = [\n  'a', # x\n]\n",
            ),
            ("gate.ignored_checks = ['b', 'a']\n", &checks, &remove, "gate.ignored_checks = ['a']\n"),
            ("# x\r\n[gate]\r\n", &checks, &add, "# x\r\n[gate]\r\nignored_checks = [\"c\"]\r\n"),
            ("gate = {}\n", &rules, &rule, "gate = { rules = [{ name = \"r\", block = true }] }\n"),
            ("# x\n[gate]\n", &rules, &rule, "# x\n[gate]\n\n[[gate.rules]]\nname = \"r\"\nblock = true\n"),
            (
                "[liveness.stuck_after]\nbuild = '1h' # x\n",
                &build,
                &Operation::Set("2h".into()),
                "[liveness.stuck_after]\nbuild = \"2h\" # x\n",
            ),
        ] {
            let draft = PolicyDraft::new(before, before.parse().unwrap()).unwrap();
            assert_eq!(
                draft.with(&setting.loosen(change.clone())).unwrap().text(),
                after.replace("GUESS", GUESS)
            );
        }
    }
}
