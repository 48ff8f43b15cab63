//! Exact Shapley values of retrieval quality, with passages or clients as the players.
//!
//! Queries are ranked and valued one at a time, so memory does not grow with their number.

use rayon::prelude::*;
use shapley::top_k::{Ranking, TopK, Valuer};

use super::{Corpus, Gain, Layer, Sums, Values};
use crate::contract::Players;
use crate::retrieval::{Asked, depth};
use crate::types::Result;

/// The players of the ordered game. An account is a client, or an owner where clients are the players.
struct Lineup {
    player_of_passage: Vec<usize>,
    account: Vec<usize>,
    layer: Vec<usize>,
}

impl Corpus<'_> {
    /// On the queries that set the prices. Whatever the utility, screening compares sellers by these.
    pub(crate) fn retrieval_values(&self) -> Result<&Values> {
        match self.retrieval.get() {
            Some(values) => Ok(values),
            None => self.values(&self.asked).map(|values| self.retrieval.get_or_init(|| values)),
        }
    }

    /// A query's ranking as far as it matters, each passage with whether it is gold.
    pub(crate) fn down_to_gold(&self, asked: &Asked) -> Vec<(usize, bool)> {
        self.index.down_to_gold(asked, depth(self.asked.len()))
    }

    /// The unordered game whose players are the clients.
    pub(crate) fn game(&self) -> Result<TopK> {
        let rank = |query| {
            let ranked = self.down_to_gold(query).into_iter();
            Ranking::new(ranked.map(|(passage, gold)| (self.passages[passage].client, gold)))
        };
        let rankings = self.asked.par_iter().map(rank).collect();
        Ok(TopK::new(self.owners.len(), self.round.contract.top_k, rankings)?)
    }

    pub(crate) fn values(&self, asked: &[Asked]) -> Result<Values> {
        let lineup = self.lineup();
        // The chunks do not depend on the number of threads, so neither does the rounding.
        let chunks = asked.par_chunks(asked.len().div_ceil(32).max(1));
        let parts = chunks.map(|chunk| self.sums(&lineup, chunk)).collect::<Result<Vec<_>>>()?;
        let mut sums = Sums::new(self.owners.len());
        let mut players = vec![0.0; lineup.account.len()];
        for (part, of_players) in parts {
            sums.merge(part);
            players.iter_mut().zip(of_players).for_each(|(sum, part)| *sum += part);
        }
        let credit = |(account, part)| sums.credit(account, part);
        let clients = self.parts_of_accounts().into_iter().map(credit).collect();
        let traced = || self.traced(|own, _, part| part * players[own] / sums.weight());
        let passages = if self.who_plays() == Players::Passages { traced() } else { Vec::new() };
        Ok(Values { clients, passages: Some(passages) })
    }

    pub(crate) fn who_plays(&self) -> Players {
        self.round.contract.value.players
    }

    /// An owner plays once in each layer in which it has passages.
    fn lineup(&self) -> Lineup {
        let clients = self.passages.iter().map(|passage| passage.client);
        let layers = self.layers.iter().map(|&layer| layer as usize);
        let slots = 0..Layer::COUNT * self.owners.len();
        match self.who_plays() {
            Players::Passages => Lineup {
                player_of_passage: (0..self.passages.len()).collect(),
                account: clients.collect(),
                layer: layers.collect(),
            },
            Players::Clients => Lineup {
                player_of_passage: (clients.zip(layers))
                    .map(|(client, layer)| Layer::COUNT * self.owners[client] + layer)
                    .collect(),
                account: slots.clone().map(|slot| slot / Layer::COUNT).collect(),
                layer: slots.map(|slot| slot % Layer::COUNT).collect(),
            },
        }
    }

    /// Each client's account and its part of it. An owner's clients share by their passages.
    fn parts_of_accounts(&self) -> Vec<(usize, f64)> {
        let mut held = vec![0; self.owners.len()];
        self.owners.iter().zip(&self.kept).for_each(|(&owner, kept)| held[owner] += kept);
        let part = |(client, &owner): (usize, &usize)| match self.who_plays() {
            Players::Passages => (client, 1.0),
            Players::Clients => (owner, self.kept[client] as f64 / held[owner].max(1) as f64),
        };
        self.owners.iter().enumerate().map(part).collect()
    }

    /// Also gives each player's weighted sum.
    fn sums<'q>(&self, lineup: &Lineup, queries: &[Asked<'q>]) -> Result<(Sums<'q>, Vec<f64>)> {
        let Lineup { player_of_passage, account, layer } = lineup;
        let (mut sums, mut players) = (Sums::new(self.owners.len()), vec![0.0; account.len()]);
        let mut valuer = Valuer::new(account.len(), self.round.contract.top_k)?;
        let mut gains = vec![Gain::default(); self.owners.len()];
        let is_shared = self.who_plays() == Players::Passages && !self.shared.is_empty();
        let give = |gains: &mut [Gain], player: usize, [ordered, unordered]: [f64; 2]| {
            let mut add = |account: usize, part: f64| {
                gains[account].ordered += part * ordered;
                gains[account].unordered += part * unordered;
            };
            match is_shared {
                true => self.shared[player].iter().for_each(|&(copy, part)| add(copy.client, part)),
                false => add(account[player], 1.0),
            }
        };
        for asked in queries {
            let ranked = self.down_to_gold(asked);
            let is_layered =
                ranked.iter().any(|&(p, _)| self.layers[p] != self.layers[ranked[0].0]);
            let ranking =
                Ranking::new(ranked.iter().map(|&(p, gold)| (player_of_passage[p], gold)));
            let weight = asked.query.weight();
            let ordered = |player: usize, gain| {
                players[player] += weight * gain;
                give(&mut gains, player, [gain, if is_layered { 0.0 } else { gain }]);
            };
            valuer.credit(&ranking, |player| layer[player], ordered)?;
            if is_layered {
                // Without layers, an owner's players are one.
                let player = |p: usize| match self.who_plays() {
                    Players::Passages => p,
                    Players::Clients => player_of_passage[p] / Layer::COUNT * Layer::COUNT,
                };
                let ranking = Ranking::new(ranked.iter().map(|&(p, gold)| (player(p), gold)));
                let plain = |player, gain| give(&mut gains, player, [0.0, gain]);
                valuer.credit(&ranking, |_| 0, plain)?;
            }
            sums.add(asked, &mut gains);
        }
        Ok((sums, players))
    }
}
