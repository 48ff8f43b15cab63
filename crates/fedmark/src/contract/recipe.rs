//! `[pipeline]`: the stages, each with a default that works with no seller, and the utility.

use std::num::NonZeroUsize;
use std::path::Path;

use endpoint::Endpoint;
use files::Settings;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Agent, Template};
use crate::types::PublicKey;

const MAX_DEPTH: usize = 100_000;
const MAX_SHOTS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Recipe {
    /// How passages are ranked.
    #[default(RetrieverKind::Bm25)]
    pub(crate) retriever: RetrieverKind,
    /// The reader sees only passages that rank this high in the whole market (at most 100,000). A
    /// lower depth means fewer distinct contexts.
    #[default(1000)]
    pub(crate) depth: usize,
    /// A BERT or DistilBERT, mean-pooled, that embeds text for demonstrations, updates, the reward
    /// model and the guard. By default, hashed words are used.
    pub(crate) embedder: Option<String>,
    /// The model that answers queries, and to which adapters apply: a Hugging Face name or folder
    /// of T5, BERT, DistilBERT or a decoder that `ragen` loads. Without one, a query counts as
    /// answered when its evidence is retrieved.
    pub(crate) reader: Option<String>,
    /// An OpenAI-compatible server to use as the reader. It takes no adapters or updates.
    pub(crate) endpoint: Option<Endpoint>,
    /// The most tokens in a reply from `endpoint`, including thinking. By default 128, raised up to
    /// 8,192 when a reply is cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_tokens: Option<NonZeroUsize>,
    /// The possible answers to a query that lists none.
    pub(crate) choices: Vec<String>,
    /// The prompt template, unless a seller's is better.
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) template: Template,
    /// How many demonstrations a prompt shows, at most 32.
    #[default(2)]
    pub(crate) shots: usize,
    /// How a coalition's adapters are combined. By default `"logit_sum"`, or `"merge"` for an
    /// agent.
    pub(crate) combine: Option<Combine>,
    /// Settings for [private updates](privacy.md).
    pub(crate) updates: Option<Updates>,
    /// A file of safe and unsafe prompts, hidden from sellers, that scores the guard.
    pub(crate) safety_probes: Option<String>,
    /// Makes the reader play an environment instead of answering queries. Use the limits and prompt
    /// that the sellers trained with.
    pub(crate) agent: Option<Agent>,
    /// The weights of the utility's terms.
    pub(crate) utility: UtilityWeights,
    /// Values each stage with earlier stages present and later ones absent.
    #[default(true)]
    pub(crate) ordered: bool,
    /// The most coalitions evaluated: by default 26 per player, plus checks. `--dry-run` shows the
    /// count and a generous estimate of the time.
    pub(crate) calls: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum RetrieverKind {
    Bm25,
    /// Cosine similarity of embeddings.
    Dense,
    /// Reciprocal rank fusion of both.
    Hybrid,
}

/// How a coalition's adapters act together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Combine {
    /// Sums their changes to the base model's logits.
    LogitSum,
    /// Averages their changes to the weights.
    Merge,
    /// Uses the most confident adapter for each query.
    Route,
}

/// `[pipeline.updates]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Updates {
    /// The public key of the helper, the third party that removes masks.
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) helper: PublicKey,
    /// The command that runs the helper, such as `ssh helper fedmark unmask --key helper.key`.
    pub(crate) command: Option<String>,
    /// The helper's secret key file, instead of `command`. This lets the operator unmask any
    /// update.
    pub(crate) key: Option<String>,
    /// The fewest updates that a coalition needs for them to apply. The helper enforces its own
    /// `--least`.
    #[serde(default = "default_least")]
    pub(crate) least: usize,
    /// The step size. It multiplies the mean update, which is clipped again in case a seller did
    /// not clip.
    #[serde(default = "default_rate")]
    pub(crate) rate: f64,
}

fn default_least() -> usize {
    2
}

fn default_rate() -> f64 {
    100.0
}

/// `[pipeline.utility]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UtilityWeights {
    /// Rewards right answers.
    #[default(1.0)]
    pub(crate) quality: f64,
    /// Rewards the guard's accuracy on `safety_probes`.
    #[default(1.0)]
    pub(crate) safety: f64,
    /// Rewards answers that are right in every paraphrase.
    pub(crate) robustness: f64,
    /// Penalises tokens read.
    pub(crate) latency: f64,
    /// Penalises the sellers' ε.
    pub(crate) privacy: f64,
    /// Penalises the sellers' costs.
    pub(crate) cost: f64,
}

impl Recipe {
    pub(crate) fn resolve_paths(settings: &mut Settings) {
        settings.resolve_if_exists(&["pipeline.reader", "pipeline.embedder"]);
        settings.resolve_paths(&["pipeline.safety_probes", "pipeline.updates.key"]);
        #[cfg(feature = "models")]
        Agent::resolve_paths(settings);
    }

    pub(crate) fn has_reader(&self) -> bool {
        self.reader.is_some() || self.endpoint.is_some()
    }

    pub(crate) fn has_model(&self) -> bool {
        self.has_reader() || self.embedder.is_some()
    }

    /// Whether a stranger's recipe can be run here: it must start no command and call no server.
    pub(crate) fn is_replayable(&self) -> bool {
        let is_closed = cfg_select! {
            feature = "models" => self.agent.as_ref().is_none_or(Agent::is_closed),
            _ => false,
        };
        let has_keys = self.updates.iter().all(|updates| updates.key.is_some());
        is_closed && self.endpoint.is_none() && has_keys
    }

    /// An agent writes whole replies, so only one set of weights can act.
    pub(crate) fn combine(&self) -> Combine {
        let usual = if self.agent.is_some() { Combine::Merge } else { Combine::LogitSum };
        self.combine.unwrap_or(usual)
    }

    /// The recipe as the card has it: with names in place of paths, and no way to the helper.
    pub(crate) fn public(&self) -> Self {
        let mut recipe = self.clone();
        let paths = [&mut recipe.reader, &mut recipe.embedder, &mut recipe.safety_probes];
        paths.into_iter().flatten().for_each(shorten);
        if let Some(updates) = &mut recipe.updates {
            (updates.command, updates.key) = (None, None);
        }
        #[cfg(feature = "models")]
        recipe.agent.iter_mut().for_each(Agent::shorten_paths);
        recipe
    }

    pub(crate) fn check(&self, settings: &Settings) -> files::Result<()> {
        let require = |ok, key, message| settings.require(ok, &format!("pipeline.{key}"), message);
        let (is_local, is_served) = (self.reader.is_some(), self.endpoint.is_some());
        require(!(is_local && is_served), "endpoint", "give this or `reader`, not both")?;
        let remedy = "name an `embedder` too, such as sentence-transformers/all-MiniLM-L6-v2";
        let can_rank = self.retriever == RetrieverKind::Bm25 || self.embedder.is_some();
        require(can_rank, "retriever", remedy)?;
        settings.require_within("pipeline.shots", self.shots, 0..=MAX_SHOTS)?;
        settings.require_within("pipeline.depth", self.depth, 1..=MAX_DEPTH)?;
        require(self.choices.len() != 1, "choices", "list two or more")?;
        let UtilityWeights { quality, safety, robustness, latency, privacy, cost } = self.utility;
        let names = ["quality", "safety", "robustness", "latency", "privacy", "cost"];
        let weights = [quality, safety, robustness, latency, privacy, cost];
        for (name, weight) in names.iter().zip(weights) {
            settings.require_within(&format!("pipeline.utility.{name}"), weight, 0.0..=100.0)?;
        }
        if let Some(Updates { command, key, least, rate, .. }) = &self.updates {
            let is_scored = is_local && !self.choices.is_empty() && self.agent.is_none();
            let both = "updates change a `reader`'s scores of `choices`; set both";
            require(is_scored, "updates", both)?;
            let one = "give either the `command` that asks the helper, or its secret `key`";
            require(command.is_some() != key.is_some(), "updates", one)?;
            require(*least >= 2, "updates.least", "choose 2 or more; a sum of one hides nothing")?;
            settings.require_within("pipeline.updates.rate", *rate, 0.0..=1e6)?;
        }
        #[cfg(feature = "models")]
        if let Some(agent) = &self.agent {
            require(is_local, "agent", "name the model that plays as `pipeline.reader`")?;
            require(self.combine() == Combine::Merge, "combine", "an agent's adapters `merge`")?;
            require(
                self.safety_probes.is_none(),
                "safety_probes",
                "an agent has no guard to score with these probes; remove this",
            )?;
            agent.check(settings)?;
        }
        Ok(())
    }
}

pub(super) fn shorten(path: &mut String) {
    if Path::new(path).is_absolute() {
        *path = last_part(path).to_owned();
    }
}

/// What two names of one model share, though one be a folder and the other a hub's.
pub(crate) fn last_part(name: &str) -> &str {
    name.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or(name)
}
