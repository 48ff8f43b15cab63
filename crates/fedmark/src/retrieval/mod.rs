//! Retrieval as a game: who owns the passages that BM25 ranks for each query, and which are gold.

mod bm25;
mod evidence;
mod rank;

use std::path::Path;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub(crate) use bm25::{Index, Tally};

/// The form in which texts are compared: lower case, NFC, single spaces.
pub(crate) fn normalise(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// A query and the texts that answer it, all normalised.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Query {
    pub(crate) query: String,
    #[serde(default)]
    pub(crate) evidence: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) slice: Option<String>,
    /// Answers known to be wrong. Only hidden probes use them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) wrong: Vec<String>,
}

/// The queries of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Queries {
    /// Those with evidence.
    pub(crate) used: Vec<Query>,
    /// Those with wrong answers.
    #[serde(default)]
    pub(crate) traps: Vec<Query>,
    pub(crate) without_evidence: usize,
}

impl Queries {
    pub(crate) fn read(path: &Path) -> files::Result<Self> {
        let mut queries = Self { used: Vec::new(), traps: Vec::new(), without_evidence: 0 };
        for record in files::read_records::<Query>(path)? {
            let query = normalise(&record.value.query);
            if query.is_empty() {
                let message = "`query` is empty; write the question, or remove the record";
                return Err(files::Error::at(path, Some(record.line), message));
            }
            let Query { evidence, slice, wrong, .. } = record.value;
            let [evidence, wrong] = [evidence, wrong].map(|pieces| {
                pieces
                    .iter()
                    .map(|piece| normalise(piece))
                    .filter(|piece| !piece.is_empty())
                    .collect()
            });
            let slice = slice.map(|name| normalise(&name)).filter(|name| !name.is_empty());
            let query = Query { query, evidence, slice, wrong };
            queries.traps.extend((!query.wrong.is_empty()).then(|| query.clone()));
            if query.evidence.is_empty() {
                queries.without_evidence += 1;
            } else {
                queries.used.push(query);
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

/// A query, and the passages that own its evidence.
pub(crate) struct Asked<'a> {
    pub(crate) query: &'a Query,
    pub(crate) golds: Vec<usize>,
}

/// Finds each query's gold among `passages`.
pub(crate) fn ask<'a>(passages: &[&str], queries: &'a [Query]) -> files::Result<Vec<Asked<'a>>> {
    let golds = evidence::gold_passages(passages, queries).map_err(|error| {
        files::Error::at("the queries", None, format!("too much evidence ({error}); use fewer"))
    })?;
    Ok(queries.iter().zip(golds).map(|(query, golds)| Asked { query, golds }).collect())
}
