//! `[log]`, and all else that decides how one is read.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::types::Days;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogSettings {
    /// Records of `prefix` and `client`, which [give each URL or path its publisher](logs.md#publishers).
    pub(crate) sources: Option<PathBuf>,
    /// The most queries that a reader is asked about, up to 100,000. A longer log is
    /// [sampled](logs.md#long-logs). By default, as many as `answers.requests` is sure to cover.
    pub(crate) sample: Option<usize>,
    /// The path of each field, where it has none of the [usual names](logs.md#layouts).
    pub(crate) fields: Fields,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fields {
    /// The question.
    pub(crate) query: Option<String>,
    /// The answer that was given.
    pub(crate) answer: Option<String>,
    /// When it was asked. `""` says that the log has no times, and that all of it lies in the period.
    pub(crate) time: Option<String>,
    /// The list of what was retrieved, best first.
    pub(crate) contexts: Option<String>,
    /// Within a context, its text.
    pub(crate) text: Option<String>,
    /// Within a context, its URL, path or id. It may instead be a list beside the contexts.
    pub(crate) source: Option<String>,
    /// Likewise its publisher, if there is no table of `sources`.
    pub(crate) client: Option<String>,
    /// In a row for each result, its score, which is higher for better.
    pub(crate) score: Option<String>,
}

/// What a log is read for.
pub(crate) enum Purpose {
    /// Crediting its own answers, from all of a query's contexts or from the first so many.
    Support { shown: Option<usize> },
    /// Ranking for these normalised queries.
    Listed(HashSet<String>),
    /// Asking its queries again. `affordable` gives the size of a sample, from the most contexts of a query.
    Asking { affordable: Option<Box<dyn Fn(usize) -> usize>> },
}

pub(crate) struct Reading<'a> {
    pub(crate) log: &'a LogSettings,
    pub(crate) purpose: Purpose,
    pub(crate) period: Option<Days>,
    pub(crate) zone: &'a TimeZone,
    pub(crate) top_k: usize,
    pub(crate) seed: u64,
    /// Whether ties go by the passages' hashes, and not by the order of the rows.
    pub(crate) is_orderless: bool,
}
