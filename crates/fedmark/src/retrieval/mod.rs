//! Retrieval as a game: who owns the passages that BM25 ranks for each query, and which are gold.

mod bm25;
mod evidence;

use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shapley::top_k::Ranking;
use unicode_normalization::UnicodeNormalization;

pub(crate) use bm25::Index;
pub(crate) use evidence::gold_passages;

/// The form in which texts are compared: lower case, NFC, single spaces.
pub(crate) fn normalise(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// A query with at least one piece of evidence, all normalised.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Query {
    pub(crate) query: String,
    #[serde(default)]
    pub(crate) evidence: Vec<String>,
}

/// The queries of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Queries {
    pub(crate) used: Vec<Query>,
    pub(crate) without_evidence: usize,
}

impl Queries {
    pub(crate) fn read(path: &Path) -> files::Result<Self> {
        let mut queries = Self { used: Vec::new(), without_evidence: 0 };
        for record in files::read_records::<Query>(path)? {
            let query = normalise(&record.value.query);
            if query.is_empty() {
                let message = "`query` is empty; write the question, or remove the record";
                return Err(files::Error::at(path, Some(record.line), message));
            }
            let pieces = record.value.evidence.iter().map(|piece| normalise(piece));
            match pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>() {
                evidence if evidence.is_empty() => queries.without_evidence += 1,
                evidence => queries.used.push(Query { query, evidence }),
            }
        }
        if queries.used.is_empty() {
            let message = "no query has evidence; give records a `query`, and as `evidence` a list \
                           of the passages that answer it";
            return Err(files::Error::at(path, None, message));
        }
        Ok(queries)
    }
}

/// Each query's ranking, given its gold passages and the player that each passage belongs to.
pub(crate) fn rankings(
    index: &Index,
    queries: &[Query],
    golds: &[Vec<usize>],
    player_of: impl Fn(usize) -> usize + Sync,
) -> Vec<Ranking> {
    let rank = |scores: &mut Vec<f64>, (query, golds): (&Query, &Vec<usize>)| {
        index.score(&query.query, scores);
        // A score of zero is not retrieved, and nothing below the last gold passage matters.
        let retrieved_golds = golds.iter().map(|&gold| scores[gold]).filter(|&score| score > 0.0);
        let floor = retrieved_golds.fold(f64::INFINITY, f64::min);
        let mut passages: Vec<usize> = (0..scores.len()).filter(|&p| scores[p] >= floor).collect();
        // The sort is stable, so ties go to the earlier passage.
        passages.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        Ranking::new(passages.into_iter().map(|p| (player_of(p), golds.contains(&p))))
    };
    queries.par_iter().zip(golds).map_init(Vec::new, rank).collect()
}
