//! A recipe's models, loaded once and shared by every coalition.

use std::sync::Arc;

use core_compute::Device;
use lm::Reader;

use super::{AgentRunner, Aggregator, CachedReader, Features, Source};
use crate::artifact::Content;
use crate::contract::{Recipe, RetrieverKind, last_part};
use crate::retrieval::{Index, Retriever, Search};
use crate::round::{Parts, Task};
use crate::system::{ServedModel, say};
use crate::types::{Error, Result};

pub(crate) struct Stack {
    /// With the paths of this machine.
    pub(crate) recipe: Recipe,
    pub(crate) features: Features,
    pub(super) reader: Option<CachedReader>,
    pub(super) agent: Option<AgentRunner>,
    pub(super) aggregator: Option<Aggregator>,
}

impl Stack {
    /// Models that are not at hand are downloaded.
    pub(crate) fn load(recipe: Recipe, device: &Device) -> Result<Self> {
        let (mut source, mut agent) = (None, None);
        if let Some((name, rules)) = recipe.reader.as_ref().zip(recipe.agent.as_ref()) {
            agent = Some(AgentRunner::load(name, rules, device)?);
        } else if let Some(name) = &recipe.reader {
            source = Some(Source::Local(Reader::open(name, device, say)?.into()));
        } else if let Some(endpoint) = &recipe.endpoint {
            let served = ServedModel::new(endpoint, "pipeline", recipe.max_tokens.map(usize::from));
            let served = served.map_err(|error| Error::at("`pipeline.endpoint`", error))?;
            source = Some(Source::Served(served.into()));
        }
        Ok(Self {
            features: Features::open(recipe.embedder.as_deref(), device)?,
            reader: source.map(CachedReader::new),
            agent,
            aggregator: recipe.updates.as_ref().map(Aggregator::new).transpose()?,
            recipe,
        })
    }

    /// Makes it the round's utility and its retriever, where the settings ask for that.
    pub(crate) fn install(self: Arc<Self>, task: &Task, parts: &mut Parts) {
        if self.recipe.retriever != RetrieverKind::Bm25 {
            parts.retriever = self.clone();
        }
        if task.questions.is_some() {
            parts.utility = self;
        }
    }

    /// How many prompts the reader has run.
    pub(crate) fn reader_runs(&self) -> usize {
        self.reader.as_ref().map_or(0, CachedReader::runs)
    }

    /// How `content` conflicts with the contract, if it does. Its type must be one that the card takes.
    pub(crate) fn objection(&self, content: &Content) -> Result<Option<String>> {
        let lora = match content {
            Content::Adapter(adapter) => &adapter.lora,
            Content::Update(own) => return Ok(own.objection(&self.recipe, self.features.width()?)),
            _ => return Ok(None),
        };
        let reader = last_part(self.recipe.reader.as_deref().unwrap_or_default());
        let base = last_part(lora.base().unwrap_or("no named model"));
        if !base.eq_ignore_ascii_case(reader) {
            return Ok(Some(format!("it adapts `{base}`, but the contract's model is `{reader}`")));
        }
        // One trial also finds a head of the wrong size, and weights so large that they overflow.
        let trial = match (&self.agent, self.reader.as_ref().map(|reader| &reader.source)) {
            (Some(agent), _) => agent.try_out(lora),
            (_, Some(Source::Local(reader))) => reader.with_adapter(lora).and_then(|adapted| {
                let (own, usual) = (&self.recipe.choices, ["yes", "no"].map(String::from));
                let choices = if own.is_empty() { &usual[..] } else { own };
                let scores = adapted.choose(&[lm::Question { prompt: "A trial.", choices }])?;
                scores[0].iter().all(|x| x.is_finite()).then_some(()).ok_or(lm::Error::NonFinite)
            }),
            _ => Ok(()),
        };
        match trial {
            Err(error) if !error.is_input() && !matches!(error, lm::Error::NonFinite) => {
                Err(error.into())
            }
            other => Ok(other.err().map(|error| error.to_string())),
        }
    }
}

impl Retriever for Stack {
    fn index<'a>(&self, search: &Search<'a>) -> Result<Index<'a>> {
        self.features.rank(search, self.recipe.retriever)
    }
}
