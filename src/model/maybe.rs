//! Logic over answers that may be unknown, which is `None`.

/// True if one is, and false only if all are known to be.
pub(crate) fn any(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(false);
    for answer in answers {
        match answer {
            Some(true) => return answer,
            Some(false) => {}
            None => result = None,
        }
    }
    result
}

/// False if one is, and true only if all are known to be.
pub(crate) fn all(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    not(any(answers.into_iter().map(not)))
}

/// The answer that all give, for alternatives of which it is not known which is the real one. False if there are none.
pub(crate) fn unanimous(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    answers.into_iter().reduce(|left, right| left.filter(|_| left == right)).unwrap_or(Some(false))
}

pub(crate) fn not(answer: Option<bool>) -> Option<bool> {
    answer.map(|holds| !holds)
}
