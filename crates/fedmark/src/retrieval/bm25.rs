//! BM25 with Lucene's IDF. Its statistics are taken once, so no score depends on the coalition.

use std::collections::HashMap;

use rayon::prelude::*;
use unicode_segmentation::UnicodeSegmentation;

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// An inverted index whose postings hold finished term scores.
pub(crate) struct Index<'a> {
    postings: HashMap<&'a str, Vec<(usize, f64)>>,
    passages: usize,
}

impl<'a> Index<'a> {
    /// Indexes normalised passages by their words, as Unicode's segmentation rules find them.
    pub(crate) fn new(passages: &[&'a str]) -> Self {
        let mut postings: HashMap<&str, Vec<(usize, f64)>> = HashMap::new();
        let mut lengths = vec![0.0; passages.len()];
        for (passage, text) in passages.iter().enumerate() {
            for word in text.unicode_words() {
                lengths[passage] += 1.0;
                let list = postings.entry(word).or_default();
                match list.last_mut() {
                    Some((last, frequency)) if *last == passage => *frequency += 1.0,
                    _ => list.push((passage, 1.0)),
                }
            }
        }
        let mean_length = lengths.iter().sum::<f64>() / passages.len() as f64;
        postings.par_iter_mut().for_each(|(_, list)| {
            let idf = idf(passages.len(), list.len());
            for (passage, frequency) in list {
                *frequency = idf * saturation(*frequency, lengths[*passage] / mean_length);
            }
        });
        Self { postings, passages: passages.len() }
    }

    /// Fills `scores` with each passage's score. A word that the query repeats counts each time.
    pub(crate) fn score(&self, query: &str, scores: &mut Vec<f64>) {
        scores.clear();
        scores.resize(self.passages, 0.0);
        for list in query.unicode_words().filter_map(|word| self.postings.get(word)) {
            list.iter().for_each(|&(passage, score)| scores[passage] += score);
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
