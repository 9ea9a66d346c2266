//! Compiles globs, and caches the result.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};

const CACHED: usize = 256;

/// A compiled glob.
#[derive(Clone, Debug)]
pub(crate) struct Matcher(Arc<Regex>);

impl Matcher {
    pub fn new(regex: &str) -> Result<Self, String> {
        let built = RegexBuilder::new(regex).dot_matches_new_line(true).dfa_size_limit(1 << 17).build();
        built
            .map(|regex| Self(Arc::new(regex)))
            .map_err(|_| "is too complex; split it into several".to_owned())
    }

    /// Compiling costs many times a whole assessment, and a fleet repeats its globs, so they are remembered.
    pub fn glob(glob: &str, spans: bool) -> Result<Self, String> {
        // A regex that threads share is slower for all but its first user, so each has its own.
        thread_local! {
            static CACHE: RefCell<[HashMap<String, Matcher>; 2]> = RefCell::default();
        }
        CACHE.with_borrow_mut(|caches| {
            let cache = &mut caches[usize::from(spans)];
            if let Some(matcher) = cache.get(glob) {
                return Ok(matcher.clone());
            }
            if cache.len() >= CACHED {
                cache.clear();
            }
            Self::compile(glob, spans).inspect(|matcher| drop(cache.insert(glob.to_owned(), matcher.clone())))
        })
    }

    fn compile(glob: &str, spans: bool) -> Result<Self, String> {
        // To globset `?` is one byte. A NUL holds its place, and then becomes one character.
        let parsed = GlobBuilder::new(&glob.replace('?', "\0"))
            .literal_separator(!spans)
            .backslash_escape(false)
            .empty_alternates(true)
            .allow_unclosed_class(true)
            .build()
            .map_err(|error| format!("is malformed: {}", error.kind()))?;
        Self::new(&parsed.regex().replace('\0', if spans { "(?u:.)" } else { "(?u:[^/])" }))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }
}
