//! Our own utilities, and the choice among them that a market's settings make.

mod answers;
mod command;
mod distributed;
#[cfg_attr(not(feature = "models"), path = "no_models.rs")]
mod pipeline;
mod support;
mod top_k;

use std::sync::Arc;

use answers::Answers;
use command::Command;
use distributed::{assist, delegate};
pub(crate) use pipeline::Stack;
#[cfg(feature = "models")]
pub use pipeline::unmask;
use pipeline::{Dense, Orders};
#[cfg(feature = "models")]
pub(crate) use pipeline::{EvaluationSet, Features, Pipeline};
use support::BySupport;
use top_k::TopKRecall;

use crate::artifact::Offer;
use crate::contract::{Contract, Grading, Ranking, Recipe};
use crate::retrieval::{Bm25, Retriever};
use crate::round::{Detector, Parts, Task, Utility};
use crate::system::{Shell, Stop};
use crate::types::Result;

/// The operator's settings for our own parts, with this machine's paths, and their models.
#[derive(Clone, Default)]
pub(crate) struct Setup {
    pub(crate) recipe: Option<Recipe>,
    pub(crate) stack: Option<Arc<Stack>>,
    pub(crate) grading: Option<Grading>,
    pub(crate) command: Option<String>,
    pub(crate) shell: Shell,
    pub(crate) detector: Option<Arc<dyn Detector>>,
    pub(crate) ranking: Option<Ranking>,
    pub(crate) retriever: Option<Arc<dyn Retriever>>,
}

impl Setup {
    /// Loads the recipe's models, unless it has them, and any that screens or ranks passages.
    pub(crate) fn load(
        &mut self,
        contract: &Contract,
        device: &core_compute::Device,
    ) -> Result<()> {
        if contract.risk.model {
            self.detector = Some(Arc::new(Orders::load(device)?));
        }
        if let Some(ranking) = &self.ranking {
            self.retriever = Some(Arc::new(Dense::load(ranking, device)?));
        }
        if let (Some(recipe), None) = (&self.recipe, &self.stack) {
            self.stack = Some(Stack::load(recipe.clone(), device)?.into());
        }
        Ok(())
    }

    pub(crate) fn parts(&self, task: &Task) -> Parts {
        let Self { stack, grading, command, shell, detector, retriever, .. } = self.clone();
        let utility: Arc<dyn Utility> = match (grading, command) {
            (Some(grading), _) => Arc::new(Answers { grading, shell }),
            (_, Some(command)) => Arc::new(Command { command, shell }),
            _ if task.support.is_some() => Arc::new(BySupport),
            _ => Arc::new(TopKRecall),
        };
        let exported = task.candidates.clone().map(|own| own as Arc<dyn Retriever>);
        let retriever = exported.or(retriever).unwrap_or(Arc::new(Bm25));
        let mut parts = Parts {
            utility,
            retriever,
            detectors: Vec::from_iter(detector),
            stop: Stop::default(),
        };
        if let Some(stack) = stack {
            stack.install(task, &mut parts);
        }
        parts
    }

    /// Rejects an offer that does not fit the contract's models.
    pub(crate) fn vet(&self, offer: &mut Offer) -> Result<()> {
        let objection = match (offer.other(), &self.stack) {
            (None, _) => None,
            (Some(_), None) => Some("the contract has no pipeline".to_owned()),
            (Some(content), _) if content.epsilon() > offer.privacy => {
                Some("it declares less than the ε that it was made with".to_owned())
            }
            (Some(content), Some(stack)) => stack.objection(content)?,
        };
        if let Some(objection) = objection {
            offer.content = Err(objection);
        }
        Ok(())
    }
}
