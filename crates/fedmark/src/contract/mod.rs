//! The contract: the settings that shape prices, as a round's card signs them.

#[cfg(feature = "models")]
mod agent;
mod grading;
mod recipe;
mod template;
mod written;

use std::collections::BTreeSet;

use derive_more::Display;
pub(crate) use grading::*;
pub(crate) use recipe::*;
use serde::{Deserialize, Serialize};
pub(crate) use template::*;
pub(crate) use written::*;

#[cfg(feature = "models")]
pub(crate) use self::agent::Agent;

use crate::payment::{MILLION, ONE, Policy, Rule, Tolerance};
use crate::types::{Currency, is_default};

/// Without models, a card's agent is only carried along, so that its signature can be checked.
#[cfg(not(feature = "models"))]
type Agent = serde_json::Value;

/// Checked settings. They hold no path, so their JSON is the same everywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contract {
    pub(crate) currency: Currency,
    pub(crate) top_k: usize,
    pub(crate) value: Valuing,
    pub(crate) payment: Policy,
    pub(crate) risk: Screening,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pipeline: Option<Box<Recipe>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outside: Option<Outside>,
    /// The parts that were the operator's own code, without which the round cannot be replayed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) custom: BTreeSet<Part>,
    /// Unless it is BM25's, an export's or the pipeline's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ranking: Option<Ranking>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) passage_size: Option<usize>,
}

/// A ranking by a sentence-transformers model, alone or with BM25.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ranking {
    pub(crate) retriever: RetrieverKind,
    pub(crate) embedder: String,
}

impl Ranking {
    /// As the card has it, with a name in place of a path.
    pub(crate) fn public(&self) -> Self {
        let mut ranking = self.clone();
        shorten(&mut ranking.embedder);
        ranking
    }
}

/// A utility that comes from outside this program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outside {
    Answers(Box<Grading>),
    /// The operator's command or code, with the cap on its calls.
    Command {
        calls: Option<usize>,
    },
    /// How much of each logged answer the passages support.
    Support,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Utility,
    Retriever,
    Detector,
}

impl Contract {
    /// How far a replay may be from the recorded terms. A model's arithmetic differs in its last bits
    /// between processors, which can turn an answer that was nearly a tie.
    pub(crate) fn tolerance(&self) -> Tolerance {
        let has_model =
            self.pipeline.as_deref().is_some_and(Recipe::has_model) || self.ranking.is_some();
        match has_model || self.has_command() {
            true => Tolerance { utility: ONE as u64 / 1000, share: MILLION as u64 / 100 },
            false => Tolerance { utility: 1000, share: 1 },
        }
    }

    /// The most characters in a passage that is cut from a document, or 0 for no cuts.
    pub(crate) fn passage_size(&self) -> usize {
        self.passage_size.unwrap_or(1000)
    }

    pub(crate) fn is_of_support(&self) -> bool {
        self.outside == Some(Outside::Support)
    }

    pub(crate) fn rule(&self) -> &'static Rule {
        self.payment.mode.rule()
    }

    /// Whether the utility is that of the operator's command or code.
    pub(crate) fn has_command(&self) -> bool {
        matches!(self.outside, Some(Outside::Command { .. }))
    }

    pub(crate) fn grading(&self) -> Option<&Grading> {
        if let Some(Outside::Answers(grading)) = &self.outside { Some(grading) } else { None }
    }
}

/// `[value]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Valuing {
    /// The players of the Shapley game. With `[answers]`, the default is `"clients"`.
    pub(crate) players: Players,
    /// What σ measures in the payment rule.
    pub(crate) uncertainty: Uncertainty,
}

/// Who plays the game whose values are paid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Players {
    /// A seller's value is the sum over its passages, so splitting a corpus among several names
    /// does not change the total.
    #[default]
    Passages,
    /// Whole sellers, as in the FedMark-FM paper.
    Clients,
}

/// What the payment's σ measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Uncertainty {
    /// The error from sampling coalitions, which is 0 for exact values.
    #[default]
    Estimate,
    /// Also the error from treating the queries as a sample of future ones.
    Queries,
}

/// `[risk]`, with shares in millionths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Screening {
    /// The similarity from which a passage is a near-copy.
    pub(crate) similarity: i64,
    /// The share of a client's passages that may repeat one other's.
    pub(crate) overlap: i64,
    pub(crate) instructions: bool,
    pub(crate) contradictions: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) model: bool,
    /// Clients that the operator knows to act together.
    pub(crate) rings: Vec<Vec<String>>,
    /// Clients whose flags an auditor has overturned.
    pub(crate) cleared: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) originals: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) syndicated: Vec<String>,
}
