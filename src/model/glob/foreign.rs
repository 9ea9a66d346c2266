//! What other tools take a pattern to mean: classes, extended globs, ranges and regular expressions.

/// That reading, as a glob with classes, if it differs from ours. Where a glob cannot say the same, it says more.
pub(super) fn other_reading(text: &str) -> Option<String> {
    if text.starts_with('^') || text.ends_with('$') {
        let start = text.strip_prefix('^').and_then(|rest| rest.split(is_regex_syntax).next()).unwrap_or("");
        let folder = start.rsplit_once('/').map_or("", |(folder, _)| folder);
        return Some(if text.contains('|') { "**".to_owned() } else { format!("{folder}/**") });
    }
    // Without an early exit, the compiler tests many bytes at once.
    if !text.bytes().fold(false, |any, byte| any | matches!(byte, b'[' | b'(' | b'{')) {
        return None;
    }
    let other = without_ranges(&without_groups(&with_plain_classes(text)));
    (other != text || other.contains('[')).then_some(other)
}

fn is_regex_syntax(letter: char) -> bool {
    ".*+?()[]{}|$".contains(letter)
}

/// Keeps each class of letters, digits and ranges, and turns any other into `?`.
fn with_plain_classes(text: &str) -> String {
    let mut glob = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('[') {
        let end = if after.contains("[:") { after.find(":]]").map(|end| end + 2) } else { None };
        let Some(end) = end.or_else(|| after.find(']')) else { break };
        let members = &after[..end];
        let listed = members.strip_prefix(['!', '^']).unwrap_or(members).as_bytes();
        let is_plain = !listed.is_empty()
            && listed.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
            && listed.windows(3).all(|range| range[1] != b'-' || range[0] <= range[2]);
        glob.push_str(before);
        if is_plain {
            glob.extend(["[", &members.replace('^', "!"), "]"]);
        } else {
            glob.push('?');
        }
        rest = &after[end + 1..];
    }
    glob + &rest.replace('[', "?")
}

/// Turns `@(a|b)`, `?(a)` and `(a|b)` into braces, and `*(a)`, `+(a)` and `!(a)` into `*`.
fn without_groups(text: &str) -> String {
    let mut glob = text.to_owned();
    let mut searched = glob.len();
    // The last opening bracket is an innermost one.
    while let Some(open) = glob[..searched].rfind('(') {
        searched = open;
        let Some(close) = glob[open..].find(')').map(|length| open + length) else { continue };
        let choices = glob[open + 1..close].replace('|', ",");
        let (start, group) = match glob[..open].chars().next_back() {
            Some('@') => (open - 1, format!("{{{choices}}}")),
            Some('?') => (open - 1, format!("{{,{choices}}}")),
            Some('*' | '+' | '!') => (open - 1, "*".to_owned()),
            _ if glob[open..close].contains('|') => (open, format!("{{{choices}}}")),
            _ => continue,
        };
        glob.replace_range(start..=close, &group);
        searched = start;
    }
    glob
}

/// Turns a shell's `{1..9}` into `*`.
fn without_ranges(text: &str) -> String {
    let mut parts = text.split('{');
    let mut glob = parts.next().unwrap_or("").to_owned();
    for part in parts {
        match part.split_once('}').filter(|(inner, _)| inner.contains("..") && !inner.contains(',')) {
            Some((_, after)) => glob.extend(["*", after]),
            None => glob.extend(["{", part]),
        }
    }
    glob
}
