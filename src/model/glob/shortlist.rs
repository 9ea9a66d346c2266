//! Finds the few of many patterns that a text may match, in one pass over the text.

use aho_corasick::AhoCorasick;
use foldhash::HashMap;
use smallvec::SmallVec;

/// Texts of which at least one occurs wherever an item matches. The first is the likeliest.
pub(crate) type Clue = SmallVec<[String; 1]>;

/// Items, by their numbers.
pub(crate) type Candidates = SmallVec<[usize; 16]>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Shortlist {
    searcher: Option<AhoCorasick>,
    /// The items behind each of the searcher's texts.
    items: Vec<SmallVec<[usize; 1]>>,
    /// The items that have no clue.
    always: Vec<usize>,
}

impl Shortlist {
    /// Takes, for each item, the clues of each way in which it can match. Of those, the least shared is used.
    pub fn new(items: impl IntoIterator<Item = Vec<Vec<Clue>>>) -> Self {
        let numbered = items.into_iter().enumerate();
        let ways: Vec<_> =
            numbered.flat_map(|(item, ways)| ways.into_iter().map(move |way| (item, way))).collect();
        let mut shared: HashMap<&str, usize> = HashMap::default();
        for clue in ways.iter().flat_map(|(_, clues)| clues) {
            *shared.entry(&clue[0]).or_default() += 1;
        }
        let mut by_text: HashMap<&str, SmallVec<[usize; 1]>> = HashMap::default();
        let mut always = Vec::new();
        for (item, clues) in &ways {
            match clues.iter().min_by_key(|clue| (shared[&*clue[0]], std::cmp::Reverse(clue[0].len()))) {
                Some(clue) => {
                    for text in clue {
                        by_text.entry(text).or_default().push(*item);
                    }
                }
                None => always.push(*item),
            }
        }
        let (texts, items): (Vec<_>, Vec<_>) = by_text.into_iter().unzip();
        if texts.is_empty() {
            return Self { always, ..Self::default() };
        }
        match AhoCorasick::new(texts) {
            Ok(searcher) => Self { searcher: Some(searcher), items, always },
            Err(_) => Self { always: ways.iter().map(|(item, _)| *item).collect(), ..Self::default() },
        }
    }

    /// Every item that may match one of the texts, in order.
    pub fn candidates(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Candidates {
        if self.items.is_empty() && self.always.is_empty() {
            return Candidates::new();
        }
        let mut found = Candidates::new();
        if let Some(searcher) = &self.searcher {
            for text in texts {
                found.extend(
                    searcher.find_overlapping_iter(text.as_ref()).map(|hit| hit.pattern().as_usize()),
                );
            }
        }
        found.sort_unstable();
        found.dedup();
        let mut items: Candidates =
            found.iter().flat_map(|text| &self.items[*text]).chain(&self.always).copied().collect();
        items.sort_unstable();
        items.dedup();
        items
    }
}
