//! Words that are plain in their spelling, and still must not be kept: access tokens and addresses.
//!
//! Letter case never counts here, so a word that was kept is kept again when it is read back in lower case.

use core::net::{IpAddr, SocketAddr};

/// How the tokens of common services begin.
const PREFIXES: &[&str] = &[
    "aiza",
    "akia",
    "eyj",
    "gho_",
    "ghp_",
    "ghr_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "rk_live_",
    "sk-",
    "sk_live_",
    "sk_test_",
    "xoxb-",
    "xoxp-",
];
const MIN_TOKEN: usize = 20;
const MIN_RANDOM_RUN: usize = 16;
const ULID: usize = 26;

/// For ASCII text. Commit ids, hashes in hexadecimal, UUIDs and ULIDs are not secret.
pub(super) fn looks_secret(word: &str) -> bool {
    let all = |wanted: fn(&u8) -> bool| word.bytes().fold(true, |all, byte| all & wanted(&byte));
    if word.len() < MIN_RANDOM_RUN {
        return !all(|byte| !matches!(byte, b'.' | b'/' | b':')) && is_address(word);
    }
    let is_token = |part: &str| {
        let starts_with = |prefix: &&str| part[..prefix.len()].eq_ignore_ascii_case(prefix);
        part.len() >= MIN_TOKEN
            && PREFIXES.iter().any(starts_with)
            && part.contains(|c: char| c.is_ascii_digit())
    };
    !all(u8::is_ascii_hexdigit)
        && (is_address(word)
            || word.split(':').any(is_token)
            || word.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()).any(is_random))
}

fn is_address(word: &str) -> bool {
    let may_be_ip = word.starts_with(|first: char| first.is_ascii_digit()) || word.as_bytes().contains(&b':');
    word.as_bytes().windows(2).any(|pair| pair == b"//")
        || (may_be_ip && (word.parse::<IpAddr>().is_ok() || word.parse::<SocketAddr>().is_ok()))
}

/// Names have few digits among their letters, and about two vowels in five letters. Random letters have one.
fn is_random(run: &[u8]) -> bool {
    let count =
        |letters: &[u8]| run.iter().filter(|byte| letters.contains(&byte.to_ascii_lowercase())).count();
    if run.len() < MIN_RANDOM_RUN || run.iter().all(u8::is_ascii_hexdigit) {
        return false;
    }
    let is_ulid = run.len() == ULID && run[0] == b'0' && count(b"ilou") == 0;
    let switches = run.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
    let letters = run.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    !is_ulid && (switches > 4 || (letters >= MIN_TOKEN && count(b"aeiou") * 4 < letters))
}

#[cfg(test)]
mod tests {
    use crate::model::text::{Key, Token};

    #[test]
    fn tokens_and_addresses_are_hashed_and_ids_are_not() {
        let github = format!("ghp_{}1", "example".repeat(5));
        for (words, is_kept) in [
            (
                &[
                    &github,
                    "q7Zt2LmX9vB4nK8w",
                    "key:ZxQwRtPlKjHgFdSmNbVcXz",
                    "10.0.0.7",
                    "10.0.0.7:5432",
                    "fe80::1",
                ][..],
                false,
            ),
            (&["https://example.com/a", "//example.com", "ann@example.com"], false),
            (&[&"c4".repeat(20), &format!("sha256:{}", "0f".repeat(16)), "01ARZ3NDEKTSV4RRFFQ69G5FAV"], true),
            (
                &[
                    "123e4567-e89b-12d3-a456-426614174000",
                    "v1.2.3",
                    "release/2026.06",
                    "worker-20260604T090000Z",
                ],
                true,
            ),
            (
                &["Base64DecodingFailedError", "ArrayIndexOutOfBoundsException", "npm_install_has_failed"],
                true,
            ),
        ] {
            for word in words {
                let key = Key::new((*word).into());
                assert_eq!(key.0 == word, is_kept, "{word}");
                assert_eq!(Key::new(key.0.clone()), key);
                assert_eq!(Token::new(Token::new(word).as_str()), Token::new(&word.to_uppercase()));
            }
        }
    }
}
