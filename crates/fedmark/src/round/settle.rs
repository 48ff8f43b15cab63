//! A round's pure steps, from admitted passages to a settlement.

use std::time::Instant;

use rayon::prelude::*;
use serde::Serialize;
use shapley::top_k::{Ranking, TopK};

use super::corpus::Corpus;
use super::payment::{self, Award, MILLION, Outcome, Standing, Terms, fixed};
use super::pricing::{Pricing, Uncertainty};
use super::risk::{Assessment, assess};
use super::slices::Slices;
use super::value::{Credit, Values};
use super::{Client, Passage, Round};
use crate::error::Result;
use crate::money::Money;
use crate::retrieval::{Asked, ask};
use crate::settlement::{
    Counts, FORMAT, PassageValue, Quality, Settlement, Slice, Statement, Utilities,
};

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
    /// used twice, and so errs high.
    pub seconds: f64,
}

/// What the two ways of valuing have in common.
pub(super) struct Valued {
    pub(super) values: Values,
    pub(super) risks: Vec<Assessment>,
    pub(super) calls: usize,
}

/// How well the task is done with all sellers, and with those that are served.
pub(super) struct Served {
    pub(super) quality: Quality,
    pub(super) test: Option<Quality>,
    pub(super) utility: Option<Utilities>,
    pub(super) slices: Vec<Slice>,
}

impl Round {
    /// Values every client and decides the payments. Nothing is read or written, and the result
    /// does not depend on the number of threads.
    pub(crate) fn settle(&self) -> Result<Settlement> {
        let corpus = Corpus::new(self)?;
        if self.exams.is_some() {
            return corpus.settle_in_stages();
        }
        let slices = Slices::new(&corpus.asked);
        let values = corpus.values(&corpus.asked, |query| slices.shortage(&corpus.asked[query]))?;
        let risks = assess(&corpus, &values.clients, &[])?;
        self.pay(&corpus, Valued { values, risks, calls: 0 }, |is_served| {
            let won = corpus.won(&corpus.asked, is_served);
            let test = self.test.as_ref().map(|test| -> Result<Quality> {
                let asked = ask(&corpus.texts, &test.used)?;
                Ok(quality(test.without_evidence, &asked, &corpus.won(&asked, is_served)))
            });
            let quality = quality(self.queries.without_evidence, &corpus.asked, &won);
            Ok(Served {
                quality,
                test: test.transpose()?,
                utility: None,
                slices: slices.coverage(&won),
            })
        })
    }

    /// Scores, selects and pays. `serve` is told which clients are served.
    pub(super) fn pay(
        &self,
        corpus: &Corpus,
        Valued { values, risks, calls }: Valued,
        serve: impl FnOnce(&[bool]) -> Result<Served>,
    ) -> Result<Settlement> {
        let Pricing { currency, payment: policy, .. } = &self.pricing;
        let terms: Vec<Terms> = (self.clients.iter().zip(&values.clients).zip(&risks))
            .map(|((client, credit), risk)| self.terms(client, credit, risk))
            .collect();
        let awards = payment::awards(policy, &terms);
        let is_served = |award: &Award| matches!(award.outcome, Outcome::Paid | Outcome::Public);
        let Served { quality, test, utility, slices } =
            serve(&awards.iter().map(is_served).collect::<Vec<_>>())?;
        let statement = |(i, risk): (usize, Assessment)| {
            let Credit { ordered, unordered, std_error, .. } = values.clients[i];
            let doubt =
                self.sigma(&values.clients[i]) * policy.weights.uncertainty as f64 / MILLION as f64;
            Statement {
                id: self.clients[i].id.clone(),
                value: ordered,
                lower: ordered - doubt,
                upper: ordered + doubt,
                unordered,
                std_error,
                flags: risk.findings.iter().map(|finding| finding.flag).collect(),
                evidence: risk.findings,
                passages: corpus.kept[i],
                copies: risk.copies,
                near_copies: risk.near_copies,
                ..Statement::priced(currency, terms[i], &awards[i])
            }
        };
        let passage = |(&Passage { client, ref file, line, .. }, &value)| PassageValue {
            client,
            file: file.clone(),
            line,
            value,
        };
        Ok(Settlement {
            format: FORMAT,
            budget: currency.money(policy.budget),
            paid: currency.money(awards.iter().map(|award| award.payment).sum()),
            currency: currency.code.clone(),
            utility_price: currency.money(payment::utility_price(policy, &terms)),
            calls,
            quality,
            test,
            utility,
            slices,
            seed: self.seed.to_string(),
            contract: self.pricing.clone(),
            clients: risks.into_iter().enumerate().map(statement).collect(),
            passages: corpus.passages.iter().copied().zip(&values.passages).map(passage).collect(),
        })
    }

    fn sigma(&self, credit: &Credit) -> f64 {
        match self.pricing.value.uncertainty {
            Uncertainty::Estimate => credit.sampling,
            Uncertainty::Queries => credit.std_error,
        }
    }

    fn terms(&self, client: &Client, credit: &Credit, risk: &Assessment) -> Terms {
        let millionths = |share: f64| (share.clamp(0.0, 1.0) * MILLION as f64).round() as i64;
        let value = fixed(credit.ordered);
        Terms {
            value,
            sigma: fixed(self.sigma(credit)),
            cost: client.cost,
            privacy: client.privacy,
            duplicate: millionths(risk.duplicate()),
            manipulation: millionths(risk.manipulation()),
            scarcity: if value > 0 { millionths(credit.scarce / credit.ordered) } else { 0 },
            standing: match (client.public, risk.is_barred) {
                (true, _) => Standing::Public,
                (false, true) => Standing::Barred,
                (false, false) => Standing::ForSale,
            },
            owner: risk.owner,
            sybils: risk.sybils,
            ring: risk.ring,
        }
    }

    /// The unordered game whose players are the clients.
    pub(crate) fn game(&self) -> Result<TopK> {
        let corpus = Corpus::new(self)?;
        let rank = |scores: &mut Vec<f64>, query| {
            let ranked = corpus.index.down_to_last_gold(query, scores).into_iter();
            Ranking::new(ranked.map(|(passage, gold)| (corpus.passages[passage].client, gold)))
        };
        let rankings = corpus.asked.par_iter().map_init(Vec::new, rank).collect();
        Ok(TopK::new(self.clients.len(), self.pricing.top_k, rankings)?)
    }

    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let start = Instant::now();
        let corpus = Corpus::new(self)?;
        let indexed = Instant::now();
        let (queries, calls, valuing) = if self.exams.is_some() {
            corpus.plan_stages()?
        } else {
            let trial = &corpus.asked[..corpus.asked.len().min(200)];
            corpus.values(trial, |_| 0.0)?;
            let others = self.test.iter().chain(&self.probes).map(|queries| queries.used.len());
            let all = corpus.asked.len() + others.sum::<usize>();
            (corpus.asked.len(), 0, indexed.elapsed().mul_f64(all as f64 / trial.len() as f64))
        };
        Ok(Plan {
            budget: self.pricing.currency.money(self.pricing.payment.budget),
            sellers: self.clients.len(),
            passages: corpus.passages.len(),
            copies: corpus.copies.len(),
            queries,
            calls,
            seconds: (indexed - start + valuing).as_secs_f64(),
        })
    }
}

impl Corpus<'_> {
    /// For each query, whether all passages put gold in its top k, and whether those served do.
    fn won(&self, asked: &[Asked], is_served: &[bool]) -> Vec<[bool; 2]> {
        let is_served = |passage: usize| is_served[self.passages[passage].client];
        let k = self.round.pricing.top_k;
        let won = |scores: &mut Vec<f64>, query| {
            let ranked = self.index.down_to_last_gold(query, scores);
            let served = ranked.iter().filter(|&&(passage, _)| is_served(passage));
            [ranked.iter().take(k).any(|&(_, gold)| gold), served.take(k).any(|&(_, gold)| gold)]
        };
        asked.par_iter().map_init(Vec::new, won).collect()
    }
}

/// `won` tells for each query or episode whether all sellers answer it, and whether those served do.
pub(super) fn quality(without_evidence: usize, asked: &[Asked], won: &[[bool; 2]]) -> Quality {
    let [all, selected] =
        [0, 1].map(|side| won.iter().filter(|won| won[side]).count() as f64 / won.len() as f64);
    let is_unsold = |it: &&Asked| it.golds.is_empty() && !it.query.evidence.is_empty();
    let unsold = asked.iter().filter(is_unsold).count();
    Quality { all, selected, queries: Counts { used: won.len(), unsold, without_evidence } }
}
