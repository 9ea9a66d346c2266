//! Surfaces: the questions that the old system and the new one both answer.

use std::collections::BTreeSet;
use std::time::Duration;

use compact_str::CompactString;

use super::answer::Answer;
use super::file::{PolicyFile, SurfaceRules, Unordered};
use super::stock::Stock;
use super::{Invalid, fingerprint};
use crate::model::glob::Wildcard;
use crate::model::text::{Token, is_unprintable, not_among, quoted, same_name};

/// GitHub's own verdict, compared with the gate under `--from gh`.
pub(crate) const GITHUB: &str = "mergeStateStatus";
/// The surfaces of the pre-push hook, of supervised runs and of a coding agent's hook.
pub(crate) const PRE_PUSH: &str = "pre-push";
pub(crate) const RUN: &str = "run";
pub(crate) const AGENT: &str = "agent";

#[derive(Clone, Debug)]
pub(crate) struct Surface {
    pub name: CompactString,
    /// `None` for a surface that only `record` and `Shadow` write.
    pub answer: Option<Answer>,
    pub means: Vec<Meaning>,
    /// The words that a legacy `true` and `false` stand for, unless `means` has those themselves.
    flags: Vec<Token>,
    /// The stock predicate that is computed where the host gives no answer.
    pub stock: Option<Stock>,
    /// The policy asks for it, so readiness lists it even if it was never compared.
    pub configured: bool,
    pub rules: SurfaceRules,
    /// A hash of every rule that its outcomes depend on.
    pub fingerprint: u64,
}

/// A word of the old check, and the new answers that agree with it.
#[derive(Clone, Debug)]
pub(crate) struct Meaning {
    token: Token,
    pub word: CompactString,
    pub agrees_with: Vec<&'static str>,
}

impl Meaning {
    fn new(word: &str, agrees_with: &[&'static str]) -> Self {
        Self {
            token: Token::new(word),
            word: word.trim().to_lowercase().into(),
            agrees_with: agrees_with.to_vec(),
        }
    }
}

impl Surface {
    /// A surface that the policy says nothing about.
    pub fn plain(name: &str, answer: Option<Answer>) -> Self {
        let words = answer.map_or(&[][..], Answer::words);
        Self {
            name: name.into(),
            answer,
            means: words.iter().map(|word| Meaning::new(word, &[word])).collect(),
            flags: words
                .iter()
                .filter(|_| answer.is_some_and(Answer::takes_flags))
                .map(|word| Token::new(word))
                .collect(),
            stock: None,
            configured: false,
            rules: SurfaceRules::default(),
            fingerprint: 0,
        }
    }

    pub fn meaning(&self, word: &Token) -> Option<&Meaning> {
        let find = |word: &Token| self.means.iter().find(|meaning| meaning.token == *word);
        find(word).or_else(|| match word.as_str() {
            "true" | "1" => find(&Token::TRUE).or_else(|| find(self.flags.first()?)),
            "false" | "0" => find(&Token::FALSE).or_else(|| find(self.flags.get(1)?)),
            _ => None,
        })
    }

    pub fn timeout(&self) -> Duration {
        self.rules.timeout.unwrap_or(Duration::from_secs(10))
    }

    fn configure(&mut self, rules: &SurfaceRules) -> Result<(), (&'static str, String)> {
        match (self.answer, rules.answer) {
            (Some(own), Some(given)) if own != given => {
                return Err((
                    "answer",
                    format!("this surface is always compared with `{own}`; choose another name"),
                ));
            }
            (None, Some(_)) => *self = Self::plain(&self.name, rules.answer),
            (None, None) if rules.means.is_some() || rules.command.is_some() => {
                return Err((
                    "answer",
                    format!("is missing; set it to one of: {}", Answer::WORDS.join(", ")),
                ));
            }
            _ => {}
        }
        if let (Some(answer), Some(means)) = (self.answer, &rules.means) {
            let known = |word: &str| {
                let found = answer.words().iter().copied().find(|known| *known == word);
                found.ok_or_else(|| ("means", not_among(&format!("{answer} answer"), word, answer.words())))
            };
            self.means.clear();
            for (word, answers) in &means.0 {
                if word.contains(':') || same_name(word, "error") {
                    return Err((
                        "means",
                        format!("{} cannot be a word: `error` and `:` are reserved", quoted(word)),
                    ));
                }
                let answers: Vec<_> =
                    answers.iter().map(|answer| known(&answer.0)).collect::<Result<_, _>>()?;
                self.means.push(Meaning::new(word, &answers));
            }
            let lists: BTreeSet<BTreeSet<_>> =
                self.means.iter().map(|it| it.agrees_with.iter().collect()).collect();
            if self.means.len() > 1 && lists.len() == 1 {
                let why = "gives every word the same answers, so it cannot tell them apart; list under each word only its own";
                return Err(("means", why.to_owned()));
            }
        }
        if rules.command.as_ref().is_some_and(|command| command.first().is_none_or(String::is_empty)) {
            return Err(("command", "is empty; write it as [\"./check.sh\", \"argument\"]".to_owned()));
        }
        check_pointers("ignore", &rules.ignore)?;
        if let Unordered::At(pointers) = &rules.unordered {
            check_pointers("unordered", pointers)?;
        }
        let retires = rules.retires.clone().or(self.rules.retires.take());
        self.rules = SurfaceRules { retires, ..rules.clone() };
        self.configured = true;
        Ok(())
    }
}

/// Whether `--surface` selects this one. `only` is in lower case.
pub(crate) fn is_selected(name: &str, only: Option<&Wildcard>) -> bool {
    only.is_none_or(|glob| glob.matches(&name.to_lowercase()))
}

/// A surface's name is printed in reports, metrics and suggested commands.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if name.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !name.contains(is_unprintable) {
        return Ok(());
    }
    Err("has a control character; name the surface with plain text".to_owned())
}

fn check_pointers(key: &'static str, pointers: &[String]) -> Result<(), (&'static str, String)> {
    // The empty pointer is the whole value: a list there may be unordered, but ignoring it would compare nothing.
    for pointer in pointers.iter().filter(|pointer| !pointer.is_empty() || key != "unordered") {
        let advice = if !pointer.starts_with('/') {
            "write it as /items/*/id"
        } else if pointer.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            "write `~` as ~0, and a `/` within a key as ~1"
        } else if pointer.split('/').any(|step| step == "**" || step.ends_with("[*]")) {
            "write a lone * for each step that may be anything, as in /items/*/id"
        } else {
            continue;
        };
        return Err((key, format!("{} is not a JSON pointer; {advice}", quoted(pointer))));
    }
    Ok(())
}

/// The built-in surfaces, the stock ones and the policy's own, in that order.
pub(super) fn all(file: &PolicyFile) -> Result<Vec<Surface>, Invalid> {
    let built_in = Answer::ALL.iter().map(|answer| (answer.as_str(), *answer));
    let others = [
        (GITHUB, Answer::Gate),
        (PRE_PUSH, Answer::Boundary),
        (RUN, Answer::Boundary),
        (AGENT, Answer::Boundary),
    ];
    let mut surfaces: Vec<_> =
        built_in.chain(others).map(|(name, answer)| Surface::plain(name, Some(answer))).collect();

    let mut switched_on = Vec::new();
    for name in &file.legacy.stock {
        let refuse = |_| Invalid::at(&["legacy", "stock"], not_among("stock predicate", name, Stock::WORDS));
        match name.trim() {
            "*" => switched_on.extend(Stock::ALL),
            name => switched_on.push(name.parse::<Stock>().map_err(refuse)?),
        }
    }
    surfaces.extend(Stock::ALL.iter().map(|&stock| Surface {
        means: stock.means().iter().map(|(word, answers)| Meaning::new(word, answers)).collect(),
        flags: stock.means().iter().map(|(word, _)| Token::new(word)).collect(),
        stock: switched_on.contains(&stock).then_some(stock),
        configured: switched_on.contains(&stock),
        rules: SurfaceRules { retires: Some(stock.retires().to_owned()), ..SurfaceRules::default() },
        ..Surface::plain(stock.as_str(), Some(stock.answer()))
    }));

    for (name, rules) in &file.surfaces.0 {
        check_name(name).map_err(|why| Invalid::at(&["surfaces", name], why))?;
        let index = surfaces.iter().position(|surface| same_name(&surface.name, name)).unwrap_or_else(|| {
            surfaces.push(Surface::plain(name, None));
            surfaces.len() - 1
        });
        surfaces[index].configure(rules).map_err(|(key, why)| Invalid::at(&["surfaces", name, key], why))?;
    }
    for surface in &mut surfaces {
        surface.fingerprint = fingerprint::of_surface(file, surface);
    }
    Ok(surfaces)
}
