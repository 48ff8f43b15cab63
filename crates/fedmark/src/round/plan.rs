//! What settling a round would take.

use std::time::Instant;

use serde::Serialize;

use super::{Corpus, Round};
use crate::settlement::Usage;
use crate::types::{Money, Result};

/// What settling a market would take.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The most that could be paid.
    pub budget: Money,
    /// Clients in the market.
    pub sellers: usize,
    /// Passages to value.
    pub passages: usize,
    /// Passages dropped as copies.
    pub copies: usize,
    /// Passages that would be withheld.
    pub withheld: usize,
    /// Queries that set the prices.
    pub queries: usize,
    /// The most coalitions to evaluate. The closed form needs none.
    pub calls: usize,
    /// The expected time, from a trial on the first queries. For a pipeline it takes no answer to be
    /// used twice, and so errs high. A request or a command's call is not tried, and counts as a second.
    pub seconds: f64,
    /// As in [`Counts::shallow`](crate::Counts::shallow).
    pub shallow: usize,
    /// What would be asked of the API, if answers are graded.
    pub api: Option<Forecast>,
    /// What looks wrong, such as evidence that no passage holds.
    pub warnings: Vec<String>,
}

/// What settling a round would still ask of its API.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The most requests, not counting retries.
    pub requests: u64,
    /// Roughly their tokens, if every reply is as long as it may be.
    pub tokens: u64,
    /// Replies that the store has already.
    pub stored: u64,
    /// By earlier runs of this round.
    pub spent: Usage,
    /// `answers.requests`.
    pub request_cap: u32,
    /// `answers.tokens`.
    pub token_cap: Option<u64>,
    /// `answers.per_minute`.
    pub per_minute: Option<u32>,
}

impl Round {
    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let start = Instant::now();
        let corpus = Corpus::screen(self)?;
        let mut plan = Plan {
            budget: self.contract.currency.money(self.contract.payment.budget),
            sellers: self.clients.len(),
            passages: corpus.passages.len(),
            copies: corpus.copies.len(),
            queries: corpus.asked.len(),
            calls: 0,
            seconds: start.elapsed().as_secs_f64(),
            shallow: corpus.shallow(),
            api: None,
            withheld: corpus.withheld.len(),
            warnings: corpus.warnings(),
        };
        self.parts.utility.plan(&corpus, &mut plan).map(|()| plan)
    }
}
