//! Fuzzes the parser that `PARSER` names in `src/fuzz.rs`, or all of them.
#![no_main]

static PARSER: std::sync::LazyLock<Option<String>> =
    std::sync::LazyLock::new(|| std::env::var("PARSER").ok());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| assess::fuzz::run(PARSER.as_deref(), bytes));
