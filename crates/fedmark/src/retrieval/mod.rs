//! Retrieval as a game: who owns the passages that are ranked for each query, and which are gold.

mod bm25;
mod dense;
mod evidence;
mod rank;

use std::path::Path;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub(crate) use bm25::{Index, Tally};
pub(crate) use dense::{Dense, Vector, dot};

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

impl Query {
    pub(crate) fn normalised(self) -> Self {
        let [evidence, wrong] = [self.evidence, self.wrong].map(|pieces| {
            pieces.iter().map(|piece| normalise(piece)).filter(|piece| !piece.is_empty()).collect()
        });
        let slice = self.slice.map(|name| normalise(&name)).filter(|name| !name.is_empty());
        Self { query: normalise(&self.query), evidence, slice, wrong }
    }
}

/// The queries of one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Queries {
    /// Those with evidence.
    pub(crate) used: Vec<Query>,
    /// Those with wrong answers.
    #[serde(default)]
    pub(crate) traps: Vec<Query>,
    pub(crate) without_evidence: usize,
}

impl Queries {
    /// A pipeline scores answers, so its queries need no evidence.
    pub(crate) fn read(path: &Path, needs_evidence: bool) -> files::Result<Self> {
        let mut queries = Self::default();
        for record in files::read_records::<Query>(path)? {
            let query = record.value.normalised();
            if query.query.is_empty() {
                let message = "`query` is empty; write the question, or remove the record";
                return Err(files::Error::at(path, Some(record.line), message));
            }
            queries.traps.extend((!query.wrong.is_empty()).then(|| query.clone()));
            if query.evidence.is_empty() {
                queries.without_evidence += 1;
            } else {
                queries.used.push(query);
            }
        }
        if queries.used.is_empty() && needs_evidence {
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
