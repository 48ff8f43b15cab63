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
use super::value::Credit;
use super::{Client, Passage, Round};
use crate::error::Result;
use crate::money::Money;
use crate::retrieval::{Asked, Queries, ask};
use crate::settlement::{Counts, FORMAT, PassageValue, Quality, Settlement, Statement};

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
    /// Coalitions to evaluate. The closed form needs none.
    pub calls: usize,
    /// The expected time, from a trial on the first queries.
    pub seconds: f64,
}

impl Round {
    /// Values every client and decides the payments. Nothing is read or written, and the result
    /// does not depend on the number of threads.
    pub(crate) fn settle(&self) -> Result<Settlement> {
        let Pricing { currency, payment: policy, .. } = &self.pricing;
        let corpus = Corpus::new(self)?;
        let slices = Slices::new(&corpus.asked);
        let values = corpus.values(&corpus.asked, |query| slices.shortage(&corpus.asked[query]))?;
        let risks = assess(&corpus, &values.clients)?;
        let terms: Vec<Terms> = (self.clients.iter().zip(&values.clients).zip(&risks))
            .map(|((client, credit), risk)| self.terms(client, credit, risk))
            .collect();
        let awards = payment::awards(policy, &terms);

        let won = corpus.won(&corpus.asked, &awards);
        let test = self.test.as_ref().map(|test| -> Result<Quality> {
            let asked = ask(&corpus.texts, &test.used)?;
            Ok(quality(test, &asked, &corpus.won(&asked, &awards)))
        });
        let statement = |(i, risk): (usize, Assessment)| {
            let Credit { ordered, unordered, std_error, .. } = values.clients[i];
            let doubt = self.sigma(std_error) * policy.weights.uncertainty as f64 / MILLION as f64;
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
            calls: 0,
            quality: quality(&self.queries, &corpus.asked, &won),
            test: test.transpose()?,
            slices: slices.coverage(&won),
            seed: self.seed.to_string(),
            contract: self.pricing.clone(),
            clients: risks.into_iter().enumerate().map(statement).collect(),
            passages: corpus.passages.iter().copied().zip(&values.passages).map(passage).collect(),
        })
    }

    fn sigma(&self, std_error: f64) -> f64 {
        match self.pricing.value.uncertainty {
            Uncertainty::Estimate => 0.0,
            Uncertainty::Queries => std_error,
        }
    }

    fn terms(&self, client: &Client, credit: &Credit, risk: &Assessment) -> Terms {
        let millionths = |share: f64| (share.clamp(0.0, 1.0) * MILLION as f64).round() as i64;
        let value = fixed(credit.ordered);
        Terms {
            value,
            sigma: fixed(self.sigma(credit.std_error)),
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
        let trial = &corpus.asked[..corpus.asked.len().min(200)];
        corpus.values(trial, |_| 0.0)?;
        let others = self.test.iter().chain(&self.probes).map(|queries| queries.used.len());
        let all = corpus.asked.len() + others.sum::<usize>();
        let ranking = indexed.elapsed().mul_f64(all as f64 / trial.len() as f64);
        Ok(Plan {
            budget: self.pricing.currency.money(self.pricing.payment.budget),
            sellers: self.clients.len(),
            passages: corpus.passages.len(),
            copies: corpus.copies.len(),
            queries: corpus.asked.len(),
            calls: 0,
            seconds: (indexed - start + ranking).as_secs_f64(),
        })
    }
}

impl Corpus<'_> {
    /// For each query, whether all passages put gold in its top k, and whether those served do.
    fn won(&self, asked: &[Asked], awards: &[Award]) -> Vec<[bool; 2]> {
        let is_served = |passage: usize| {
            matches!(awards[self.passages[passage].client].outcome, Outcome::Paid | Outcome::Public)
        };
        let k = self.round.pricing.top_k;
        let won = |scores: &mut Vec<f64>, query| {
            let ranked = self.index.down_to_last_gold(query, scores);
            let served = ranked.iter().filter(|&&(passage, _)| is_served(passage));
            [ranked.iter().take(k).any(|&(_, gold)| gold), served.take(k).any(|&(_, gold)| gold)]
        };
        asked.par_iter().map_init(Vec::new, won).collect()
    }
}

fn quality(queries: &Queries, asked: &[Asked], won: &[[bool; 2]]) -> Quality {
    let [all, selected] =
        [0, 1].map(|side| won.iter().filter(|won| won[side]).count() as f64 / won.len() as f64);
    let unsold = asked.iter().filter(|query| query.golds.is_empty()).count();
    let queries = Counts { used: asked.len(), unsold, without_evidence: queries.without_evidence };
    Quality { all, selected, queries }
}
