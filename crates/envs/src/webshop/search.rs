//! Search as WebShop's Lucene index does it: BM25 over stemmed words, without stop words.

use std::collections::{BTreeMap, HashMap};

use rust_stemmers::{Algorithm, Stemmer};

use super::catalogue::tidy;

/// Pyserini's defaults, which WebShop keeps.
const K1: f64 = 0.9;
const B: f64 = 0.4;

/// Lucene's English stop words.
const STOP_WORDS: [&str; 33] = [
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it",
    "no", "not", "of", "on", "or", "such", "that", "the", "their", "then", "there", "these",
    "they", "this", "to", "was", "will", "with",
];

/// The words of a text in lower case, without stop words and possessive endings.
pub(crate) fn words(text: &str) -> Vec<String> {
    let text = tidy(text).replace('’', "'");
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'');
    let words = words.map(|word| word.strip_suffix("'s").unwrap_or(word).trim_matches('\''));
    words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word)).map(Into::into).collect()
}

/// How often each stem occurs. Ordered, so that scores are always summed the same way.
fn terms(text: &str) -> BTreeMap<String, f64> {
    let (stemmer, mut counts) = (Stemmer::create(Algorithm::English), BTreeMap::new());
    for word in words(text) {
        *counts.entry(stemmer.stem(&word).into_owned()).or_default() += 1.0;
    }
    counts
}

pub(crate) struct Index {
    /// For each term, the documents that have it and what it adds to their scores.
    postings: HashMap<String, Vec<(usize, f64)>>,
}

impl Index {
    pub(crate) fn new(documents: impl Iterator<Item = String>) -> Self {
        let (mut postings, mut lengths) = (HashMap::<_, Vec<_>>::new(), Vec::<f64>::new());
        for (document, terms) in documents.map(|text| terms(&text)).enumerate() {
            lengths.push(terms.values().sum());
            for (term, count) in terms {
                postings.entry(term).or_default().push((document, count));
            }
        }
        let total = lengths.len() as f64;
        let mean_length = lengths.iter().sum::<f64>() / total;
        for list in postings.values_mut() {
            let having = list.len() as f64;
            let rarity = (1.0 + (total - having + 0.5) / (having + 0.5)).ln();
            for (document, count) in list {
                let damping = K1 * (1.0 - B + B * lengths[*document] / mean_length);
                *count = rarity * *count / (*count + damping);
            }
        }
        Self { postings }
    }

    /// The best documents that share a term with the query. Ties go to the earlier.
    pub(crate) fn search(&self, query: &str, most: usize) -> Vec<usize> {
        let mut scores = HashMap::<usize, f64>::new();
        for (term, count) in terms(query) {
            for &(document, score) in self.postings.get(&term).into_iter().flatten() {
                *scores.entry(document).or_default() += count * score;
            }
        }
        let mut ranked: Vec<_> = scores.into_iter().collect();
        ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        ranked.into_iter().take(most).map(|(document, _)| document).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_terms_and_short_documents_rank_first() {
        let texts =
            ["red shoes for the road", "Women's running shoe", "red hat", "red shoes", "tea"];
        let index = Index::new(texts.map(String::from).into_iter());
        assert_eq!(index.search("shoe", 50), [3, 0, 1]);
        assert_eq!(index.search("RED runs, women", 2), [1, 2]);
        assert!(index.search("the coffee", 50).is_empty());
        // One of five documents has it, and that one has 1 term against a mean of 2.2.
        let expected = 4f64.ln() / (1.0 + 0.9 * (0.6 + 0.4 / 2.2));
        assert!((index.postings["tea"][0].1 - expected).abs() < 1e-12);
    }
}
