//! Value: exact Shapley values of retrieval quality, with passages or clients as the players.
//!
//! Queries are ranked and valued one at a time, so memory does not grow with their number.

use rayon::prelude::*;
use shapley::top_k::{Ranking, Valuer};

use super::corpus::{Corpus, Layer};
use super::pricing::Players;
use crate::error::Result;
use crate::retrieval::Asked;

/// What one client adds, as shares of the queries.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Credit {
    /// With each layer valued after those before it. This is what is paid for.
    pub(super) ordered: f64,
    /// The plain Shapley value, where it costs no further calls.
    pub(super) unordered: Option<f64>,
    /// The standard error of `ordered` on these queries, which is 0 unless coalitions are sampled.
    pub(super) sampling: f64,
    /// Of `ordered`, if the queries are a sample.
    pub(super) std_error: f64,
    /// `ordered`, with each query weighted by the shortage of its slice.
    pub(super) scarce: f64,
}

pub(super) struct Values {
    pub(super) clients: Vec<Credit>,
    /// Empty unless passages are the players.
    pub(super) passages: Vec<f64>,
}

/// Sums over some queries. An account is a client, or an owner where clients are the players.
struct Sums {
    accounts: Vec<[f64; 4]>,
    players: Vec<f64>,
}

/// The players of the ordered game.
struct Seating {
    player_of_passage: Vec<usize>,
    account: Vec<usize>,
    layer: Vec<usize>,
}

impl Corpus<'_> {
    /// `shortage` gives the weight of each query, by its number, in [`Credit::scarce`].
    pub(super) fn values(
        &self,
        asked: &[Asked],
        shortage: impl Fn(usize) -> f64 + Sync,
    ) -> Result<Values> {
        let seating = self.seating();
        let numbered: Vec<(&Asked, f64)> =
            asked.iter().enumerate().map(|(number, query)| (query, shortage(number))).collect();
        // The chunks do not depend on the number of threads, so neither does the rounding.
        let chunks = numbered.par_chunks(asked.len().div_ceil(32).max(1));
        let sums: Vec<Sums> =
            chunks.map(|chunk| self.sums(&seating, chunk)).collect::<Result<_>>()?;

        let queries = asked.len().max(1) as f64;
        let mean =
            |of: &dyn Fn(&Sums) -> f64| sums.iter().fold(0.0, |sum, s| sum + of(s)) / queries;
        let credit = |(account, part): (usize, f64)| {
            let [ordered, unordered, square, scarce] =
                [0, 1, 2, 3].map(|field| mean(&|sums| sums.accounts[account][field]));
            let variance = (square - ordered * ordered).max(0.0) / (queries - 1.0).max(1.0);
            let [ordered, unordered, std_error, scarce] =
                [ordered, unordered, variance.sqrt(), scarce].map(|whole| part * whole);
            Credit { ordered, unordered: Some(unordered), sampling: 0.0, std_error, scarce }
        };
        let passages = if self.players() == Players::Passages { self.passages.len() } else { 0 };
        Ok(Values {
            clients: self.parts_of_accounts().into_iter().map(credit).collect(),
            passages: (0..passages).map(|passage| mean(&|sums| sums.players[passage])).collect(),
        })
    }

    fn players(&self) -> Players {
        self.round.pricing.value.players
    }

    /// An owner plays once in each layer in which it has passages.
    fn seating(&self) -> Seating {
        let clients = self.passages.iter().map(|passage| passage.client);
        let layers = self.layers.iter().map(|&layer| layer as usize);
        let seats = 0..Layer::COUNT * self.owners.len();
        match self.players() {
            Players::Passages => Seating {
                player_of_passage: (0..self.passages.len()).collect(),
                account: clients.collect(),
                layer: layers.collect(),
            },
            Players::Clients => Seating {
                player_of_passage: (clients.zip(layers))
                    .map(|(client, layer)| Layer::COUNT * self.owners[client] + layer)
                    .collect(),
                account: seats.clone().map(|seat| seat / Layer::COUNT).collect(),
                layer: seats.map(|seat| seat % Layer::COUNT).collect(),
            },
        }
    }

    /// Each client's account and its part of it. An owner's clients share by their passages.
    fn parts_of_accounts(&self) -> Vec<(usize, f64)> {
        let mut held = vec![0; self.owners.len()];
        self.owners.iter().zip(&self.kept).for_each(|(&owner, kept)| held[owner] += kept);
        let part = |(client, &owner): (usize, &usize)| match self.players() {
            Players::Passages => (client, 1.0),
            Players::Clients => (owner, self.kept[client] as f64 / held[owner].max(1) as f64),
        };
        self.owners.iter().enumerate().map(part).collect()
    }

    fn sums(&self, seating: &Seating, queries: &[(&Asked, f64)]) -> Result<Sums> {
        let Seating { player_of_passage, account, layer } = seating;
        let clients = self.owners.len();
        let mut sums =
            Sums { accounts: vec![[0.0; 4]; clients], players: vec![0.0; account.len()] };
        let mut valuer = Valuer::new(account.len(), self.round.pricing.top_k)?;
        let (mut scores, mut gains) = (Vec::new(), vec![0.0; clients]);
        for &(query, shortage) in queries {
            let ranked = self.index.down_to_last_gold(query, &mut scores);
            let ranking =
                Ranking::new(ranked.iter().map(|&(p, gold)| (player_of_passage[p], gold)));
            valuer.credit(
                &ranking,
                |player| layer[player],
                |player, gain| {
                    sums.players[player] += gain;
                    gains[account[player]] += gain;
                },
            )?;

            let is_layered =
                ranked.windows(2).any(|two| self.layers[two[0].0] != self.layers[two[1].0]);
            if is_layered {
                // Without layers, an owner's seats are one.
                let seat = |p: usize| match self.players() {
                    Players::Passages => p,
                    Players::Clients => player_of_passage[p] / Layer::COUNT * Layer::COUNT,
                };
                let ranking = Ranking::new(ranked.iter().map(|&(p, gold)| (seat(p), gold)));
                valuer.credit(
                    &ranking,
                    |_| 0,
                    |player, gain| sums.accounts[account[player]][1] += gain,
                )?;
            }
            for ([ordered, unordered, square, scarce], gain) in
                sums.accounts.iter_mut().zip(&mut gains)
            {
                let gain = std::mem::take(gain);
                *ordered += gain;
                *unordered += if is_layered { 0.0 } else { gain };
                *square += gain * gain;
                *scarce += shortage * gain;
            }
        }
        Ok(sums)
    }
}
