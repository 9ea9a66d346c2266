//! The YAML between the `---` lines that start a Markdown file.

/// What is wrong with a file, and on which line, from 1.
pub(crate) type Fault = (usize, String);

#[derive(Debug, PartialEq)]
pub(crate) struct Frontmatter<'a> {
    pub yaml: &'a str,
    /// The line of the opening `---`.
    pub line: usize,
}

pub(crate) fn split(text: &str) -> Result<Frontmatter<'_>, Fault> {
    let text = text.trim_start_matches('\u{feff}');
    let body = text.trim_start();
    let line = 1 + text[..text.len() - body.len()].matches('\n').count();
    let (first, rest) = body.split_at(body.find(['\r', '\n']).unwrap_or(body.len()));
    if first.trim_end() != "---" {
        return Err((
            line,
            "there is no frontmatter; start with `title` and `allowed_paths` between --- lines".into(),
        ));
    }
    let rest = ["\r\n", "\n", "\r"].iter().find_map(|ending| rest.strip_prefix(ending)).unwrap_or(rest);
    let mut length = 0;
    for row in rest.split_inclusive(['\r', '\n']) {
        if matches!(row.trim_end(), "---" | "...") {
            return Ok(Frontmatter { yaml: &rest[..length], line });
        }
        length += row.len();
    }
    Err((line, "the frontmatter that starts here is never closed; end it with a --- line".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_yaml_ends_at_the_first_closing_line() {
        for (text, expected) in [
            ("---\na: 1\n---\nbody\n---\n", Ok(("a: 1\n", 1))),
            ("\u{feff}\r\n\r\n--- \r\na: 1\r\n---", Ok(("a: 1\r\n", 3))),
            ("---\ra: 1\r...\r", Ok(("a: 1\r", 1))),
            ("---\na: |\n  ---\n---\n", Ok(("a: |\n  ---\n", 1))),
            ("---\n---\n", Ok(("", 1))),
            ("\n---\na: 1\n", Err(2)),
            ("# Title\n---\na: 1\n---\n", Err(1)),
            ("---", Err(1)),
            ("", Err(1)),
        ] {
            let found = split(text).map(|found| (found.yaml, found.line)).map_err(|fault| fault.0);
            assert_eq!(found, expected, "{text:?}");
        }
    }
}
