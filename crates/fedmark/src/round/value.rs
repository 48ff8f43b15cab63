//! Value: exact Shapley values of retrieval quality, with passages or clients as the players.
//!
//! Queries are ranked and valued one at a time, so memory does not grow with their number.

use rayon::prelude::*;
use shapley::top_k::{Ranking, Valuer};

use super::corpus::{Corpus, Layer};
use super::credit::{Gain, Sums, Values};
use super::pricing::Players;
use crate::error::Result;
use crate::retrieval::Asked;

/// The players of the ordered game. An account is a client, or an owner where clients are the players.
struct Seating {
    player_of_passage: Vec<usize>,
    account: Vec<usize>,
    layer: Vec<usize>,
}

impl Corpus<'_> {
    /// `shortage` gives the weight of each query, by its number, in a credit's `scarce`.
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
        let parts = chunks.map(|chunk| self.sums(&seating, chunk)).collect::<Result<Vec<_>>>()?;
        let (mut sums, mut players) =
            (Sums::new(self.owners.len()), vec![0.0; seating.account.len()]);
        for (part, of_players) in parts {
            sums.merge(part);
            players.iter_mut().zip(of_players).for_each(|(sum, part)| *sum += part);
        }
        let credit = |(account, part)| sums.credit(account, part);
        Ok(Values {
            clients: self.parts_of_accounts().into_iter().map(credit).collect(),
            passages: match self.players() {
                Players::Passages => self.traced(|it, _, part| part * players[it] / sums.weight()),
                Players::Clients => Vec::new(),
            },
        })
    }

    pub(super) fn players(&self) -> Players {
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

    /// Also gives each player's weighted sum.
    fn sums<'q>(
        &self,
        Seating { player_of_passage, account, layer }: &Seating,
        queries: &[(&Asked<'q>, f64)],
    ) -> Result<(Sums<'q>, Vec<f64>)> {
        let (mut sums, mut players) = (Sums::new(self.owners.len()), vec![0.0; account.len()]);
        let mut valuer = Valuer::new(account.len(), self.round.pricing.top_k)?;
        let (mut scores, mut gains) = (Vec::new(), vec![Gain::default(); self.owners.len()]);
        let is_shared = self.players() == Players::Passages && !self.shared.is_empty();
        let give = |gains: &mut [Gain], player: usize, [ordered, unordered]: [f64; 2]| {
            let mut add = |account: usize, part: f64| {
                gains[account].ordered += part * ordered;
                gains[account].unordered += part * unordered;
            };
            match is_shared {
                true => self.shared[player].iter().for_each(|&(it, part)| add(it.client, part)),
                false => add(account[player], 1.0),
            }
        };
        for &(asked, shortage) in queries {
            let ranked = self.index.down_to_last_gold(asked, &mut scores);
            let is_layered =
                ranked.windows(2).any(|two| self.layers[two[0].0] != self.layers[two[1].0]);
            let ranking =
                Ranking::new(ranked.iter().map(|&(p, gold)| (player_of_passage[p], gold)));
            let weight = asked.query.weight();
            valuer.credit(
                &ranking,
                |player| layer[player],
                |player, gain| {
                    players[player] += weight * gain;
                    give(&mut gains, player, [gain, if is_layered { 0.0 } else { gain }]);
                },
            )?;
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
                    |player, gain| give(&mut gains, player, [0.0, gain]),
                )?;
            }
            sums.add(asked.query, shortage, &mut gains);
        }
        Ok((sums, players))
    }
}
