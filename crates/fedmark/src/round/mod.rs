//! One round, from admitted artifacts to a settlement. Its steps are in `settle.rs`.

mod checks;
mod choose;
mod closed_form;
mod coalition;
mod corpus;
mod credit;
mod earnings;
mod holders;
mod plan;
mod questions;
mod risk;
mod screen;
mod served;
mod settle;
mod task;
mod utility;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use choose::*;
pub use coalition::*;
pub use corpus::*;
pub(crate) use credit::*;
use holders::*;
pub use plan::*;
pub(crate) use questions::*;
pub(crate) use risk::*;
pub use screen::*;
pub(crate) use served::*;
pub(crate) use task::*;
pub use utility::*;

use crate::artifact::Artifact;
use crate::contract::Contract;
use crate::retrieval::Retriever;
use crate::system::Stop;
use crate::types::Passage;

/// All that a settlement depends on.
#[derive(Clone, derive_more::Debug)]
pub struct Round {
    pub(crate) contract: Contract,
    /// Chooses the hash functions that find near-copies, and the coalitions that are sampled.
    pub(crate) seed: u64,
    pub(crate) clients: Vec<Client>,
    /// In the order of commitment, copies included.
    pub(crate) passages: Vec<Passage>,
    /// The other artifacts, in the same order.
    pub(crate) artifacts: Vec<Artifact>,
    pub(crate) task: Arc<Task>,
    #[debug(skip)]
    pub(crate) parts: Parts,
    /// Whether it was settled before, so that no paid API may be asked again.
    pub(crate) is_replay: bool,
}

/// The parts of a round that can be replaced.
#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) utility: Arc<dyn Utility>,
    pub(crate) retriever: Arc<dyn Retriever>,
    /// Beside ours, which the contract turns on or off.
    pub(crate) detectors: Vec<Arc<dyn Detector>>,
    pub(crate) stop: Stop,
}

/// A seller, and what is known of it beside its artifacts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Client {
    pub(crate) id: String,
    /// Of all its artifacts, in minor units.
    pub(crate) cost: i64,
    /// The least that its contract gives it under royalties, in minor units.
    pub(crate) minimum: i64,
    /// Its privacy budget ε in millionths: the sum of what its artifacts declare.
    pub(crate) privacy: i64,
    /// Clients with the same owner are one player.
    pub(crate) owner: Option<String>,
    pub(crate) past: Past,
    /// Whether the operator vouches that what it holds is its own.
    pub(crate) is_original: bool,
    /// The operator's own corpus or a public one. It counts as earliest, and is served unpaid.
    pub(crate) public: bool,
}

/// What earlier rounds left a seller with.
#[derive(Clone, Debug, Default)]
pub(crate) struct Past {
    /// Its reputation, in millionths.
    pub(crate) risk: i64,
    /// Whether a verdict found that it cheated.
    pub(crate) is_fraud: bool,
    /// The sellers whose work a verdict found to be older than its own.
    pub(crate) yields_to: Vec<String>,
}

impl Client {
    /// Of two that hold the same text, the one with the lower number owns it, whoever came first.
    pub(crate) fn precedence(&self) -> u8 {
        match self {
            Self { public: true, .. } => 0,
            Self { is_original: true, .. } => 1,
            _ => 2 + u8::from(self.past.is_fraud),
        }
    }

    fn gives_way_to(&self, other: &Self) -> bool {
        other.precedence() < self.precedence() || self.past.yields_to.contains(&other.id)
    }
}

impl Round {
    /// For each client, the first client with the same owner.
    fn owners(&self) -> Vec<usize> {
        let mut firsts = HashMap::new();
        let first = |(number, client): (usize, &Client)| match &client.owner {
            Some(owner) if !client.public => *firsts.entry(owner.clone()).or_insert(number),
            _ => number,
        };
        self.clients.iter().enumerate().map(first).collect()
    }

    /// Whether nothing is held against a client, since it is public or was cleared.
    fn is_exempt(&self, client: usize) -> bool {
        let Client { id, public, .. } = &self.clients[client];
        *public || self.contract.risk.cleared.contains(id)
    }
}
