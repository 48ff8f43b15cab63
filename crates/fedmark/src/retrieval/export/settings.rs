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
    /// Records of `prefix` and `client` that map URLs or paths to sellers.
    pub(crate) sources: Option<PathBuf>,
    /// The most queries sent to the reader, up to 100,000. A longer log is sampled. By default, as
    /// many as `answers.requests` surely covers.
    pub(crate) sample: Option<usize>,
    /// The paths of the log's fields, if they have unusual names.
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
    /// The query's time. Set `""` if the log has no times and lies wholly in the period.
    pub(crate) time: Option<String>,
    /// The list of retrieved contexts, best first.
    pub(crate) contexts: Option<String>,
    /// A context's text.
    pub(crate) text: Option<String>,
    /// A context's URL, path or id, or a list of these beside the contexts.
    pub(crate) source: Option<String>,
    /// A context's seller, if `log.sources` is not set.
    pub(crate) client: Option<String>,
    /// A result's score (higher is better), in a log with one row per result.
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
