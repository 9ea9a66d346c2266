//! Python writes `NaN`, `Infinity` and `-Infinity` into JSON, where no parser has to accept them.

use crate::model::record::NotFinite;

/// The text with valid JSON in place of each of those words. `None` if it has none.
pub(crate) fn with_stand_ins(text: &[u8]) -> Option<Vec<u8>> {
    let mut mended = Vec::new();
    let mut copied = 0;
    let mut place = 0;
    let mut in_string = false;
    while let Some(byte) = text.get(place) {
        let is_here = |number: &NotFinite| text[place..].starts_with(number.word().as_bytes());
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => place += 1,
            b'N' | b'I' | b'-' if !in_string && place >= copied => {
                if let Some(number) = NotFinite::ALL.into_iter().find(is_here) {
                    mended.extend_from_slice(&text[copied..place]);
                    mended.extend_from_slice(number.json().as_bytes());
                    copied = place + number.word().len();
                }
            }
            _ => {}
        }
        place += 1;
    }
    (copied > 0).then(|| [&mended, &text[copied..]].concat())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_bare_words_are_replaced() {
        let mended = super::with_stand_ins(br#"["\"NaN", -1, -Infinity]"#).unwrap();
        assert_eq!(mended, br#"["\"NaN", -1, {"$numberDouble":"-Infinity"}]"#);
        assert_eq!(super::with_stand_ins(br#"{"NaN": "Infinity\\"}"#), None);
    }
}
