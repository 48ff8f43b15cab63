//! What settling a round would take.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Corpus, Round};
use crate::error::Result;
use crate::grading::Forecast;
use crate::money::Money;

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
}

impl Round {
    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let start = Instant::now();
        let corpus = Corpus::new(self)?;
        let (indexed, asked, mut api) = (Instant::now(), corpus.asked.len(), None);
        let (queries, calls, valuing) = if self.exams.is_some() {
            corpus.plan_stages()?
        } else if let Some(grading) = &self.hooks.grading {
            let (calls, forecast) = corpus.plan_answers(grading)?;
            let allowed = grading.per_minute.map_or(f64::INFINITY, |rate| f64::from(rate) / 60.0);
            let seconds = forecast.requests as f64 / allowed.min(grading.workers as f64);
            api = Some(forecast);
            (asked, calls, Duration::from_secs_f64(seconds))
        } else if self.hooks.command.is_some() {
            let calls = corpus.plan_command()?;
            (asked, calls, Duration::from_secs(calls as u64))
        } else {
            let trial = &corpus.asked[..asked.min(200)];
            corpus.values(trial, |_| 0.0)?;
            let others = self.test.iter().chain(&self.probes).map(|queries| queries.used.len());
            let all = asked + others.sum::<usize>();
            (asked, 0, indexed.elapsed().mul_f64(all as f64 / trial.len() as f64))
        };
        Ok(Plan {
            budget: self.pricing.currency.money(self.pricing.payment.budget),
            sellers: self.clients.len(),
            passages: corpus.passages.len(),
            copies: corpus.copies.len(),
            queries,
            calls,
            seconds: (indexed - start + valuing).as_secs_f64(),
            shallow: corpus.shallow(),
            api,
        })
    }
}
