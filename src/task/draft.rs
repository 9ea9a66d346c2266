//! The text and the name of a new task spec.

use crate::model::glob::WidePattern;

const MAX_SLUG: usize = 40;

pub(crate) fn text(id: &str, title: &str, allowed_paths: Option<&[WidePattern]>) -> String {
    let paths = match allowed_paths {
        None => String::new(),
        Some([]) => "allowed_paths: []\n".to_owned(),
        Some(all) => {
            let rows: String = all.iter().map(|path| format!("  - {}\n", scalar(path.as_str()))).collect();
            format!("allowed_paths:\n{rows}")
        }
    };
    let heading = title.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("---\ntask_id: {}\ntitle: {}\n{paths}---\n\n# {heading}\n", scalar(id), scalar(title))
}

/// Always quoted, since `[Layer]` and `*.py` mean something else to YAML. A JSON string is a YAML one.
fn scalar(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Such as `7f3a9c21-ui-add-a-search-page.md`.
pub(crate) fn file_name(id: &str, title: &str) -> String {
    let both = format!("{id} {}", title.to_lowercase());
    let words: Vec<_> =
        both.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug: String = words.join("-").chars().take(MAX_SLUG + 9).collect();
    format!("{}.md", slug.trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::text::printable;
    use crate::task::spec::Spec;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_written_reads_back_whatever_the_title(title in "[ -~é]{0,20}\\PC{0,8}", path in "[*#&%@:'\"a\\[]{1,6}") {
            let paths = [WidePattern::new(&path).unwrap()];
            let spec = Spec::parse(&text("007", &printable(&title), Some(&paths))).unwrap();
            prop_assert_eq!(spec.task_id.as_deref(), Some("007"));
            prop_assert_eq!(spec.scope(&Default::default(), None).unwrap().allowed_paths, Some(paths.to_vec()));
        }
    }
}
