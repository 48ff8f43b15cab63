//! What the operator asks, and knows of the sellers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::QuestionSets;
use crate::contract::Contract;
use crate::retrieval::{Candidates, LogSummary, Queries, Query, Support};
use crate::types::{Digest, Kind};

/// The operator's secrets, which no seller is shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Task {
    /// These set the prices.
    pub(crate) queries: Queries,
    /// These are only reported.
    pub(crate) test: Option<Queries>,
    /// These only raise flags. A settlement holds none of their text.
    pub(crate) probes: Option<Queries>,
    /// Sellers' owners, where the operator knows them.
    pub(crate) owners: BTreeMap<String, String>,
    /// A pipeline's, unless its utility is retrieval's alone.
    #[serde(default, rename = "exams", skip_serializing_if = "Option::is_none")]
    pub(crate) questions: Option<QuestionSets>,
    #[serde(default, rename = "rankings", skip_serializing_if = "Option::is_none")]
    pub(crate) candidates: Option<Arc<Candidates>>,
    /// What sellers' contracts promise them, which their rivals must not learn.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) minimums: BTreeMap<String, i64>,
    /// Of a log of which `queries` may hold only a part, or nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) log: Option<LogSummary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) support: Option<Arc<Support>>,
}

impl Task {
    pub(crate) fn all_queries(&self) -> impl Iterator<Item = &Query> + Clone {
        let files = [&self.queries].into_iter().chain(&self.test).chain(&self.probes);
        files.flat_map(|file| file.used.iter().chain(&file.traps))
    }

    /// Those that screening may use, which the test queries are not.
    pub(crate) fn known_queries(&self) -> impl Iterator<Item = &Query> {
        self.queries.used.iter().chain(self.probes.iter().flat_map(|probes| &probes.used))
    }

    /// The types of artifact that can change its utility.
    pub(crate) fn kinds(&self, contract: &Contract) -> Vec<Kind> {
        match self.questions.as_ref().zip(contract.pipeline.as_ref()) {
            _ if contract.has_command() => Kind::ALL.into(),
            Some((questions, recipe)) => questions.kinds(recipe),
            None => vec![Kind::Retrieval],
        }
    }

    /// A commitment to its queries and their results alone, by which a log that was paid for is known.
    pub(crate) fn seal_log(&self, salt: Digest) -> Digest {
        if let Some(log) = &self.log {
            return Digest::of("log", &(salt, log.digest));
        }
        let queries =
            self.queries.used.iter().map(|own| (&own.query, own.weight().to_bits().to_string()));
        Digest::of("log", &(salt, Vec::from_iter(itertools::sorted(queries)), &self.candidates))
    }

    /// The card's commitment to it.
    pub(crate) fn seal(&self, salt: Digest) -> Digest {
        Digest::of("task", &(salt, self))
    }
}
