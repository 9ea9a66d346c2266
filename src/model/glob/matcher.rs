//! Compiles globs, and caches the result.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};

const CACHED: usize = 2048;
/// A regex of up to this many bytes always compiles, so that can wait until it is needed.
const SMALL: usize = 2048;

/// A compiled glob. It runs globset's regex itself, because `GlobMatcher` lets each pattern's cache grow to
/// 10 MiB and panics on a pattern that is too large.
#[derive(Debug)]
pub(crate) struct Matcher {
    source: String,
    regex: OnceLock<Option<Regex>>,
    /// Text that every match has. Most globs are never compiled, since no path has theirs.
    literal: String,
    /// The glob's own non-ASCII characters, if it has a `?` or a `[!`. globset's `?` matches one byte. So `?` is
    /// compiled to accept these too, and every other non-ASCII character of a text is replaced by one byte.
    non_ascii: Option<BTreeSet<char>>,
}

impl Matcher {
    /// Compiling costs far more than an assessment, and bindings repeat their globs, so results are cached.
    /// With `spans`, `*` and `?` also match `/`.
    pub fn glob(glob: &str, spans: bool) -> Result<Arc<Self>, String> {
        // A shared regex is slower on every thread but the first to use it, so each has its own cache.
        thread_local! {
            static CACHE: RefCell<[HashMap<String, Arc<Matcher>>; 2]> = RefCell::default();
        }
        CACHE.with_borrow_mut(|caches| {
            let cache = &mut caches[usize::from(spans)];
            if let Some(matcher) = cache.get(glob) {
                return Ok(Arc::clone(matcher));
            }
            if cache.len() >= CACHED {
                // An arbitrary few go, so that a fleet with more globs than fit slows down only by degrees.
                let mut places = 0..;
                cache.retain(|_, _| places.next().is_some_and(|place| place % 16 != 0));
            }
            let matcher = Arc::new(Self::compile(glob, spans)?);
            cache.insert(glob.to_owned(), Arc::clone(&matcher));
            Ok(matcher)
        })
    }

    fn compile(glob: &str, spans: bool) -> Result<Self, String> {
        let non_ascii = (glob.contains('?') || glob.contains("[!"))
            .then(|| glob.chars().filter(|letter| !letter.is_ascii()).collect());
        let widened = non_ascii.as_ref().map(|letters| widen_question_marks(glob, letters, spans));
        let parsed = GlobBuilder::new(widened.as_deref().unwrap_or(glob))
            .literal_separator(!spans)
            .backslash_escape(false)
            .empty_alternates(true)
            .allow_unclosed_class(true)
            .build()
            .map_err(|error| format!("is malformed: {}", error.kind()))?;
        let literal = literals(glob).max_by_key(|run| run.len()).unwrap_or("").to_owned();
        let matcher = Self { source: parsed.regex().to_owned(), regex: OnceLock::new(), literal, non_ascii };
        if matcher.source.len() > SMALL && matcher.regex().is_none() {
            return Err("is too complex; split it into several".to_owned());
        }
        Ok(matcher)
    }

    fn regex(&self) -> Option<&Regex> {
        let build =
            || RegexBuilder::new(&self.source).dot_matches_new_line(true).dfa_size_limit(1 << 17).build();
        self.regex.get_or_init(|| build().ok()).as_ref()
    }

    pub fn is_match(&self, text: &str) -> bool {
        if self.regex.get().is_none() && !text.contains(&self.literal) {
            return false;
        }
        let kept = self.non_ascii.as_ref().filter(|_| !text.is_ascii());
        let narrowed =
            kept.map(|kept| text.replace(|letter: char| !letter.is_ascii() && !kept.contains(&letter), "\0"));
        self.regex().is_some_and(|regex| regex.is_match(narrowed.as_deref().unwrap_or(text).as_bytes()))
    }
}

/// The runs of plain text outside brackets and braces, all of which occur in any match.
pub(super) fn literals(glob: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut in_class) = (0usize, false);
    let is_special = move |letter| {
        match letter {
            ']' if in_class => in_class = false,
            _ if in_class => {}
            '[' => in_class = true,
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            '*' | '?' | ']' => {}
            _ => return depth > 0,
        }
        true
    };
    // The slashes around a `**` need not be there.
    glob.split(is_special).map(|run| run.trim_matches('/')).filter(|run| !run.is_empty())
}

/// Turns each `?` outside brackets into a choice between an ASCII character and these `letters`.
fn widen_question_marks(glob: &str, letters: &BTreeSet<char>, spans: bool) -> String {
    let ascii = if spans { "[\0-\x7f]" } else { "[\0-.0-\x7f]" };
    let choices: String = letters.iter().flat_map(|letter| [',', *letter]).collect();
    let mut widened = String::new();
    let mut in_brackets = false;
    for letter in glob.chars() {
        in_brackets = letter == '[' || (in_brackets && letter != ']');
        match letter {
            '?' if !in_brackets => widened.extend(["{", ascii, &choices, "}"]),
            _ => widened.push(letter),
        }
    }
    widened
}
