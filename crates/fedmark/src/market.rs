//! A market, and the round that settles it.

use std::path::Path;
use std::time::Instant;

use files::Settings;
use serde::Serialize;
use shapley::top_k::TopK;

use crate::card::{self, Card, Players};
use crate::error::Result;
use crate::money::Money;
use crate::retrieval::Queries;
use crate::round::admit::{Admitted, Client, admit};
use crate::round::payment::{self, Award, Outcome, Terms};
use crate::round::screen::{Screened, screen};
use crate::round::value::{Corpus, Game};
use crate::sample::{MARKET_FILE, with_scratch_folder, write_sample};
use crate::settlement::{
    Contract, Copies, Counts, FORMAT, Flag, PassageValue, Quality, Settlement, Statement,
};

/// A budget, queries and sellers' passages, read and checked, with copies dropped.
#[derive(Clone, Debug)]
pub struct Market {
    card: Card,
    clients: Vec<Client>,
    screened: Screened,
    queries: Queries,
    test: Option<Queries>,
    warnings: Vec<String>,
}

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

impl Market {
    /// Reads a market's TOML file, or the `market.toml` of a folder, and all that it names.
    /// Each override is `key.path=value`.
    pub fn open(path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { &path.join(MARKET_FILE) } else { path };
        let mut settings = Settings::from_file(path)?;
        overrides.iter().try_for_each(|argument| settings.set(argument))?;
        let path = std::path::absolute(path).map_err(|e| files::Error::io(path, "read", &e))?;
        let (card, registry) = card::read(&mut settings, &path.with_file_name(""))?;

        let queries = Queries::read(&card.task.queries)?;
        let test = card.task.test.as_deref().map(Queries::read).transpose()?;
        let Admitted { clients, passages, warnings } = admit(registry, &settings, &card.currency)?;
        let screened = screen(passages, clients.len());
        Ok(Self { card, clients, screened, queries, test, warnings })
    }

    /// The built-in market of six sellers, among them a copier and a useless one.
    pub fn sample(overrides: &[&str]) -> Result<Self> {
        with_scratch_folder(|folder| Self::open(write_sample(folder)?, overrides))
    }

    /// What looked wrong in the input, without stopping the round.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The clients' names, in the order of commitment.
    pub fn clients(&self) -> impl ExactSizeIterator<Item = &str> {
        self.clients.iter().map(|client| client.id.as_str())
    }

    /// The market as a game whose players are the [`clients`](Self::clients). It gives both
    /// coalitions' utilities and exact values, so an estimator can be measured on it.
    pub fn game(&self) -> Result<TopK> {
        let task = &self.card.task;
        let queries = (task.queries.as_path(), self.queries.used.as_slice());
        Ok(Corpus::new(&self.screened).game(queries, Players::Clients, task.top_k)?.top_k)
    }

    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub fn plan(&self) -> Result<Plan> {
        let Card { task, players, currency, policy, .. } = &self.card;
        let queries = &self.queries.used;
        let trial = &queries[..queries.len().min(200)];
        let start = Instant::now();
        let corpus = Corpus::new(&self.screened);
        let indexed = Instant::now();
        corpus.game((&task.queries, trial), *players, task.top_k)?.top_k.values();
        let all = queries.len() + self.test.as_ref().map_or(0, |test| test.used.len());
        let ranking = indexed.elapsed().mul_f64(all as f64 / trial.len() as f64);
        Ok(Plan {
            budget: currency.money(policy.budget),
            sellers: self.clients.len(),
            passages: self.screened.passages.len(),
            copies: self.screened.tallies.iter().flat_map(|tally| tally.copies_of.values()).sum(),
            queries: queries.len(),
            calls: 0,
            seconds: (indexed - start + ranking).as_secs_f64(),
        })
    }

    /// Values every client and decides the payments. Nothing is written, and the result does not
    /// depend on the number of threads.
    pub fn settle(&self) -> Result<Settlement> {
        let Card { task, players, currency, policy, seed } = &self.card;
        let corpus = Corpus::new(&self.screened);
        let game = corpus.game((&task.queries, &self.queries.used), *players, task.top_k)?;
        let player_values = game.top_k.values();
        let values = game.by_client(&player_values);

        let exact = |(&value, client): (&f64, &Client)| {
            let value = payment::fixed(value);
            Terms { value, lower: value, cost: client.cost }
        };
        let terms: Vec<Terms> = values.iter().zip(&self.clients).map(exact).collect();
        let awards = payment::awards(policy, &terms);

        let test = match (&task.test, &self.test) {
            (Some(path), Some(test)) => Some(quality(
                &corpus.game((path, &test.used), *players, task.top_k)?,
                test,
                &awards,
            )),
            _ => None,
        };
        Ok(Settlement {
            format: FORMAT,
            budget: currency.money(policy.budget),
            paid: currency.money(awards.iter().map(|award| award.payment).sum()),
            currency: currency.code.clone(),
            calls: 0,
            quality: quality(&game, &self.queries, &awards),
            test,
            contract: Contract {
                seed: seed.to_string(),
                top_k: task.top_k,
                players: *players,
                payment: *policy,
            },
            clients: (0..values.len())
                .map(|i| self.statement(i, values[i], terms[i], awards[i]))
                .collect(),
            passages: match players {
                Players::Passages => self.passage_values(&player_values),
                Players::Clients => Vec::new(),
            },
        })
    }

    fn statement(&self, client: usize, value: f64, terms: Terms, award: Award) -> Statement {
        let money = |minor_units| self.card.currency.money(minor_units);
        let tally = &self.screened.tallies[client];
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
            selected: award.outcome == Outcome::Paid,
            payment: money(award.payment),
            flags: flags
                .into_iter()
                .filter_map(|(flag, applies)| applies.then_some(flag))
                .collect(),
            outcome: award.outcome,
            worth: money(award.worth),
            cost: money(terms.cost),
            cost_penalty: money(award.cost_penalty),
            passages: tally.kept,
            copies: tally.copies_of.iter().map(copies).collect(),
            terms,
        }
    }

    fn passage_values(&self, values: &[f64]) -> Vec<PassageValue> {
        let passages = self.screened.passages.iter().zip(values);
        passages
            .map(|(p, &value)| PassageValue {
                client: p.client,
                file: p.file.clone(),
                line: p.line,
                value,
            })
            .collect()
    }
}

fn quality(game: &Game, queries: &Queries, awards: &[Award]) -> Quality {
    Quality {
        all: game.quality(|_| true),
        selected: game.quality(|client| awards[client].outcome == Outcome::Paid),
        queries: Counts {
            used: queries.used.len(),
            unsold: game.unsold,
            without_evidence: queries.without_evidence,
        },
    }
}
