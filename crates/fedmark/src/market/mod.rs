//! A market: its settings, queries and artifacts, read and checked.

mod admit;
mod builder;
mod conflicts;
mod locate;
mod sample;
mod settings;
mod task;
#[cfg(test)]
mod tests;
mod totals;

use std::path::{Path, PathBuf};

use admit::*;
pub use builder::*;
use conflicts::*;
use itertools::Itertools;
use locate::*;
pub use sample::*;
use settings::*;
use shapley::top_k::TopK;
use task::*;
use totals::*;

use crate::contract::Contract;
use crate::privacy::PrivacyTerms;
use crate::protocol::{Billing, Materials};
use crate::round::{Corpus, Plan, Round};
use crate::settlement::Settlement;
use crate::types::{PublicKey, Result};

/// A budget, queries and sellers' artifacts, read and checked.
#[derive(Clone, derive_more::Debug)]
#[debug("Market({contract:?})")]
pub struct Market {
    pub(crate) contract: Contract,
    pub(crate) seed: u64,
    pub(crate) materials: Materials,
    /// The clients that are served unpaid.
    pub(crate) public: Vec<String>,
    pub(crate) rules: Rules,
    pub(crate) billing: Billing,
    pub(crate) privacy: PrivacyTerms,
    /// Only a round among strangers needs one, so its error waits until then.
    auditor: files::Result<PathBuf>,
    warnings: Vec<String>,
}

impl Market {
    /// Starts a market that is made in memory, or that has parts of your own.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Reads a market's TOML file, or the `market.toml` of a folder, and all that it names.
    /// Each override is `key.path=value`.
    pub fn open(path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        Self::builder().file(path).settings(overrides).build()
    }

    /// The built-in market of six sellers, among them a copier and a useless one.
    pub fn sample(overrides: &[&str]) -> Result<Self> {
        Self::builder().sample().settings(overrides).build()
    }

    /// Turns a file of private examples into an update for the market at `path`, as JSON to list
    /// among its artifacts. It is clipped, given noise for `epsilon`, and masked.
    #[cfg(feature = "models")]
    #[doc(hidden)]
    pub fn update(path: &Path, examples: &Path, epsilon: files::Decimal) -> Result<String> {
        let (_, checked) = read_settings(Some(path), &Self::builder())?;
        crate::artifact::Update::of_file(checked.setup.recipe.as_ref(), examples, epsilon)
    }

    /// The terms of a market that sets none.
    #[cfg(feature = "service")]
    pub(crate) fn usual_contract() -> Result<Contract> {
        let unset = Self::builder().settings(&["budget=1", "task.queries=queries.jsonl"]);
        Ok(read_settings(None, &unset)?.1.contract)
    }

    pub(crate) fn auditor(&self) -> Result<PublicKey> {
        PublicKey::read(self.auditor.clone()?)
    }

    /// As it would be valued with no earlier round.
    pub(crate) fn round(&self) -> Round {
        self.materials.round(&self.contract, self.seed, &self.public, |_| Default::default(), &[])
    }

    /// What looked wrong in the input, without stopping the round.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The clients' names, in the order of commitment.
    pub fn clients(&self) -> impl ExactSizeIterator<Item = &str> {
        self.materials.offers.iter().map(|offer| &*offer.client).unique().collect_vec().into_iter()
    }

    /// The market's retrieval as a game whose players are the [`clients`](Self::clients). It gives both
    /// coalitions' utilities and exact values, so an estimator can be measured on it.
    pub fn game(&self) -> Result<TopK> {
        Corpus::screen(&self.round())?.game()
    }

    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub fn plan(&self) -> Result<Plan> {
        self.round().plan()
    }

    /// Values every client and decides the payments. Nothing is written but the store of graded
    /// answers, and the result does not depend on the number of threads.
    pub fn settle(&self) -> Result<Settlement> {
        self.round().settle()
    }

    /// On a rank other than the first: evaluates its share of the coalitions that the first asks for.
    #[doc(hidden)]
    pub fn assist(&self) -> Result<()> {
        self.materials.parts.utility.assist(&self.round())
    }

    /// From another thread, ends work on this market and its clones with
    /// [`Error::Interrupted`](crate::Error::Interrupted), before the next request or coalition.
    pub fn interrupt(&self) {
        self.materials.parts.stop.set();
    }
}
