//! BM25 with Lucene's IDF. Its statistics are taken once, so no score depends on the coalition.
//!
//! There is no stemming or stop list. Near-copies count in the statistics, so they can shift other
//! passages' ranks slightly.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Index, Retriever, Search};
use crate::types::{Result, Tally, words};

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// The default [`Retriever`]: BM25 over Unicode words, with k₁ = 1.2 and b = 0.75.
#[derive(Clone, Copy, Debug)]
pub struct Bm25;

impl Retriever for Bm25 {
    fn index<'a>(&self, search: &Search<'a>) -> Result<Index<'a>> {
        Ok(search.words.clone().ranker())
    }
}

/// Its postings hold finished term scores. Its words also serve to find near-copies.
#[derive(Default)]
pub(crate) struct InvertedIndex<'a> {
    numbers: HashMap<&'a str, u32>,
    /// By the word's number, which follows the order of first use.
    postings: Vec<(&'a str, Vec<(u32, f64)>)>,
    /// Each passage's distinct words, sorted. One that is withheld has none.
    words: Vec<Vec<u32>>,
}

impl<'a> InvertedIndex<'a> {
    /// Indexes normalised passages by their words, as Unicode's segmentation rules find them, or by
    /// their `tally` where they have one.
    pub(crate) fn new(passages: &[&'a str], tally: impl Fn(usize) -> Option<&'a Tally>) -> Self {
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
            let mut words: Vec<u32> = words(text).map(|word| index.number(word)).collect();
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

    /// How many passages hold `word`.
    pub(crate) fn frequency(&self, word: &str) -> usize {
        self.numbers.get(word).map_or(0, |&word| self.postings[word as usize].1.len())
    }

    /// The numbers of one passage's distinct words, sorted.
    pub(crate) fn words(&self, passage: usize) -> &[u32] {
        &self.words[passage]
    }

    /// A word that the query repeats counts each time.
    pub(crate) fn ranker(self: Arc<Self>) -> Index<'a> {
        Index::scored(self.words.len(), move |query, first, scores| {
            for &word in words(query).filter_map(|word| self.numbers.get(word)) {
                let list = &self.postings[word as usize].1;
                for &(passage, score) in
                    &list[list.partition_point(|own| (own.0 as usize) < first)..]
                {
                    let Some(sum) = scores.get_mut(passage as usize - first) else { break };
                    *sum += score;
                }
            }
        })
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
        let words =
            InvertedIndex::new(&["red fox, red hen", "red hen", "blue jay sings"], |_| None);
        Arc::new(words).ranker().top("red fox?", 1, &mut scores);
        // Mean length 3. "red" is in two passages of three, "fox" in one.
        let (red, fox) = (1.6_f64.ln(), (8.0_f64 / 3.0).ln());
        let expected = [red * 2.0 / 3.5 + fox / 2.5, red / 1.9, 0.0];
        for (score, expected) in scores.iter().zip(expected) {
            assert!((score - expected).abs() < 1e-15, "{score} is not {expected}");
        }
    }
}
