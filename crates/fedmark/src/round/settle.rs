//! A round's pure steps, from admitted passages to a settlement.

use std::time::Instant;

use serde::Serialize;
use shapley::top_k::TopK;

use super::Round;
use super::payment::{self, Award, Outcome, Standing, Terms};
use super::pricing::{Players, Pricing};
use super::screen::{Screened, screen};
use super::value::{Corpus, Game};
use crate::error::Result;
use crate::money::Money;
use crate::retrieval::Queries;
use crate::settlement::{
    Copies, Counts, FORMAT, Flag, PassageValue, Quality, Settlement, Statement,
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
    /// Coalitions to evaluate. The closed form needs none.
    pub calls: usize,
    /// The expected time, from a trial on the first queries.
    pub seconds: f64,
}

impl Round {
    fn screened(&self) -> Screened {
        screen(self.passages.clone(), self.clients.len())
    }

    /// The game whose players are the clients.
    pub(crate) fn game(&self) -> Result<TopK> {
        let queries = &self.queries.used;
        Ok(Corpus::new(&self.screened()).game(queries, Players::Clients, self.pricing.top_k)?.top_k)
    }

    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let Pricing { currency, top_k, value, payment, .. } = &self.pricing;
        let queries = &self.queries.used;
        let trial = &queries[..queries.len().min(200)];
        let start = Instant::now();
        let screened = self.screened();
        let corpus = Corpus::new(&screened);
        let indexed = Instant::now();
        corpus.game(trial, value.players, *top_k)?.top_k.values();
        let others = self.test.iter().chain(&self.probes).map(|queries| queries.used.len());
        let all = queries.len() + others.sum::<usize>();
        let ranking = indexed.elapsed().mul_f64(all as f64 / trial.len() as f64);
        Ok(Plan {
            budget: currency.money(payment.budget),
            sellers: self.clients.len(),
            passages: screened.passages.len(),
            copies: self.passages.len() - screened.passages.len(),
            queries: queries.len(),
            calls: 0,
            seconds: (indexed - start + ranking).as_secs_f64(),
        })
    }

    /// Values every client and decides the payments. Nothing is read or written, and the result
    /// does not depend on the number of threads.
    pub(crate) fn settle(&self) -> Result<Settlement> {
        let Pricing { currency, top_k, value, payment, .. } = &self.pricing;
        let screened = self.screened();
        let corpus = Corpus::new(&screened);
        let game_of = |q: &Queries| corpus.game(&q.used, value.players, *top_k);
        let game = game_of(&self.queries)?;
        let player_values = game.top_k.values();
        let values = game.by_client(&player_values);

        let terms: Vec<Terms> = (values.iter().zip(&self.clients))
            .map(|(&value, client)| Terms {
                value: payment::fixed(value),
                cost: client.cost,
                privacy: client.privacy,
                manipulation: client.prior_risk,
                standing: if client.public { Standing::Public } else { Standing::ForSale },
                owner: (client.owner.as_ref())
                    .and_then(|_| self.clients.iter().position(|c| c.owner == client.owner)),
                ..Terms::default()
            })
            .collect();
        let awards = payment::awards(payment, &terms);

        let test = self.test.as_ref().map(|q| game_of(q).map(|game| quality(&game, q, &awards)));
        let passages = screened.passages.iter().zip(&player_values);
        let passages = passages.filter(|_| value.players == Players::Passages);
        Ok(Settlement {
            format: FORMAT,
            budget: currency.money(payment.budget),
            paid: currency.money(awards.iter().map(|award| award.payment).sum()),
            currency: currency.code.clone(),
            calls: 0,
            quality: quality(&game, &self.queries, &awards),
            test: test.transpose()?,
            seed: self.seed.to_string(),
            contract: self.pricing.clone(),
            clients: (0..values.len())
                .map(|i| self.statement(&screened, i, values[i], terms[i], awards[i]))
                .collect(),
            passages: passages
                .map(|(p, &value)| PassageValue {
                    client: p.client,
                    file: p.file.clone(),
                    line: p.line,
                    value,
                })
                .collect(),
        })
    }

    fn statement(
        &self,
        screened: &Screened,
        client: usize,
        value: f64,
        terms: Terms,
        award: Award,
    ) -> Statement {
        let tally = &screened.tallies[client];
        let flags = [
            (Flag::Duplicate, tally.is_mostly_copied(client)),
            (Flag::Empty, tally.kept == 0 && tally.copies_of.is_empty()),
        ];
        let copies = |(&of, &passages): (&usize, &usize)| Copies {
            of: self.clients[of].id.clone(),
            passages,
        };
        Statement {
            id: self.clients[client].id.clone(),
            value,
            lower: value,
            upper: value,
            flags: flags.into_iter().filter_map(|(flag, is)| is.then_some(flag)).collect(),
            passages: tally.kept,
            copies: tally.copies_of.iter().map(copies).collect(),
            ..Statement::priced(&self.pricing.currency, terms, &award)
        }
    }
}

fn quality(game: &Game, queries: &Queries, awards: &[Award]) -> Quality {
    Quality {
        all: game.quality(|_| true),
        selected: game.quality(|i| matches!(awards[i].outcome, Outcome::Paid | Outcome::Public)),
        queries: Counts {
            used: queries.used.len(),
            unsold: game.unsold,
            without_evidence: queries.without_evidence,
        },
    }
}
