//! Retrieval as a game: who owns the passages that are ranked for each query, and which are gold.

mod bm25;
mod dense;
mod evidence;
pub(crate) mod export;
mod queries;
mod rank;

use unicode_normalization::UnicodeNormalization;

pub(crate) use bm25::{Index, Tally};
pub(crate) use dense::{Dense, Vector, dot};
pub(crate) use evidence::ask_among;
pub(crate) use queries::{Need, Queries, Query};

/// The form in which texts are compared: lower case, NFC, single spaces.
pub(crate) fn normalise(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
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
