//! BM25 with Lucene's IDF. Its statistics are taken once, so no score depends on the coalition.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;
use unicode_segmentation::UnicodeSegmentation;

use super::Dense;
use super::export::Lists;

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// All that scoring and screening are told of a passage whose text is withheld.
#[derive(Debug)]
pub(crate) struct Tally {
    /// In words.
    pub(crate) length: u32,
    /// Of each word that any query has. The words are distinct.
    pub(crate) counts: Vec<(Arc<str>, u32)>,
    pub(crate) addresses_the_model: bool,
}

/// An inverted index whose postings hold finished term scores.
#[derive(Default)]
pub(crate) struct Index<'a> {
    numbers: HashMap<&'a str, u32>,
    /// By the word's number, which follows the order of first use.
    postings: Vec<(&'a str, Vec<(u32, f64)>)>,
    /// Each passage's distinct words, sorted. One that is withheld has none.
    words: Vec<Vec<u32>>,
    /// If set, it gives the scores, and the words serve only to find near-copies.
    pub(crate) dense: Option<Dense>,
    /// Likewise, with the ranks of the operator's own search system.
    pub(crate) exported: Option<Lists>,
}

impl<'a> Index<'a> {
    #[cfg(test)]
    pub(crate) fn new(passages: &[&'a str]) -> Self {
        Self::with_tallies(passages, |_| None)
    }

    /// Indexes normalised passages by their words, as Unicode's segmentation rules find them, or by
    /// their `tally` where they have one.
    pub(crate) fn with_tallies(
        passages: &[&'a str],
        tally: impl Fn(usize) -> Option<&'a Tally>,
    ) -> Self {
        let mut index = Self::default();
        let mut lengths = Vec::with_capacity(passages.len());
        for (passage, text) in (0..).zip(passages) {
            if let Some(Tally { length, counts, .. }) = tally(passage as usize) {
                for (word, count) in counts {
                    let word = index.number(word) as usize;
                    index.postings[word].1.push((passage, f64::from(*count)));
                }
                lengths.push(f64::from(*length));
                index.words.push(Vec::new());
                continue;
            }
            let mut words: Vec<u32> = text.unicode_words().map(|word| index.number(word)).collect();
            lengths.push(words.len() as f64);
            words.sort_unstable();
            for same in words.chunk_by(u32::eq) {
                index.postings[same[0] as usize].1.push((passage, same.len() as f64));
            }
            words.dedup();
            index.words.push(words);
        }
        let mean_length = lengths.iter().sum::<f64>() / passages.len() as f64;
        index.postings.par_iter_mut().for_each(|(_, list)| {
            let idf = idf(passages.len(), list.len());
            for (passage, frequency) in list {
                *frequency = idf * saturation(*frequency, lengths[*passage as usize] / mean_length);
            }
        });
        index
    }

    fn number(&mut self, word: &'a str) -> u32 {
        *self.numbers.entry(word).or_insert_with(|| {
            self.postings.push((word, Vec::new()));
            self.postings.len() as u32 - 1
        })
    }

    /// Each word, by its number, with the count of passages that hold it.
    pub(crate) fn vocabulary(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.postings.iter().map(|(word, list)| (*word, list.len()))
    }

    /// The numbers of one passage's distinct words, sorted.
    pub(crate) fn words(&self, passage: usize) -> &[u32] {
        &self.words[passage]
    }

    /// Fills `scores` with each passage's score. A word that the query repeats counts each time.
    pub(super) fn score(&self, query: &str, scores: &mut Vec<f64>) {
        scores.clear();
        if let Some(dense) = &self.dense {
            return dense.score(query, scores);
        } else if let Some(lists) = &self.exported {
            scores.resize(self.words.len(), 0.0);
            let worst_first = lists.get(query).into_iter().flatten().rev();
            return worst_first
                .zip(1..)
                .for_each(|(&passage, rank)| scores[passage] = f64::from(rank));
        }
        scores.resize(self.words.len(), 0.0);
        for &word in query.unicode_words().filter_map(|word| self.numbers.get(word)) {
            for &(passage, score) in &self.postings[word as usize].1 {
                scores[passage as usize] += score;
            }
        }
    }
}

fn idf(passages: usize, containing: usize) -> f64 {
    (1.0 + ((passages - containing) as f64 + 0.5) / (containing as f64 + 0.5)).ln()
}

/// Lucene's form, without the constant factor k₁ + 1.
fn saturation(frequency: f64, relative_length: f64) -> f64 {
    frequency / (frequency + K1 * (1.0 - B + B * relative_length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_match_the_formula_worked_by_hand() {
        let mut scores = Vec::new();
        Index::new(&["red fox, red hen", "red hen", "blue jay sings"])
            .score("red fox?", &mut scores);
        // Mean length 3. "red" is in two passages of three, "fox" in one.
        let (red, fox) = (1.6_f64.ln(), (8.0_f64 / 3.0).ln());
        let expected = [red * 2.0 / 3.5 + fox / 2.5, red / 1.9, 0.0];
        for (score, expected) in scores.iter().zip(expected) {
            assert!((score - expected).abs() < 1e-15, "{score} is not {expected}");
        }
    }
}
