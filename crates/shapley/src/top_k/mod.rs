//! Exact values of "a gold passage is in the top k", for any number of players.
//!
//! A coalition wins a query when one of the first `k` passages that its members own is gold, and
//! its utility is the share of queries won. As long as the ranking does not depend on the
//! coalition, the Shapley values are sums that need no sampling. A player may own one passage or
//! many.
//!
//! ```
//! use shapley::top_k::{Ranking, TopK};
//!
//! // Player 1 owns the gold passage, and player 0 pushes it out of the top 1.
//! let ranking = Ranking::new([(0, false), (1, true)]);
//! let values = TopK::new(3, 1, vec![ranking])?.values();
//! assert_eq!(values, [-0.5, 0.5, 0.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod closed_form;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::{Coalitions, Game, GameError, parallel};

/// The largest `k` for which the sums stay within the range of an `f64`.
pub const MAX_K: usize = 100;

/// One query's passages, best first.
#[derive(Clone, Debug, Default)]
pub struct Ranking {
    /// The owner of each passage down to the last gold one. Those below it change nothing.
    owners: Vec<u32>,
    /// The ranks of the gold passages, rising.
    golds: Vec<usize>,
}

impl Ranking {
    /// From each retrieved passage's owner and whether it is gold, best first. Ties must be broken
    /// by a rule that ignores the coalition.
    pub fn new(passages: impl IntoIterator<Item = (usize, bool)>) -> Self {
        let mut ranking = Self::default();
        for (rank, (owner, is_gold)) in passages.into_iter().enumerate() {
            ranking.owners.push(u32::try_from(owner).unwrap_or(u32::MAX));
            ranking.golds.extend(is_gold.then_some(rank));
        }
        ranking.owners.truncate(ranking.golds.last().map_or(0, |rank| rank + 1));
        ranking.owners.shrink_to_fit();
        ranking
    }

    fn is_won(&self, k: usize, is_present: impl Fn(usize) -> bool) -> bool {
        let present = |owner: &u32| is_present(*owner as usize);
        let best_gold = self.golds.iter().find(|&&rank| present(&self.owners[rank]));
        best_gold.is_some_and(|&rank| {
            rank < k
                || self.owners[..rank].iter().filter(|owner| present(owner)).nth(k - 1).is_none()
        })
    }
}

/// Why rankings do not make a game.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `k` is 0 or above [`MAX_K`].
    #[error("k is {0}; choose one from 1 to {MAX_K}")]
    K(usize),
    /// There is no query to take a share of.
    #[error("there are no queries; give at least one ranking")]
    NoQueries,
    /// A passage's owner is not a player.
    #[error("a passage belongs to player {owner}, but the {players} players are numbered from 0")]
    Owner {
        /// The owner that was given.
        owner: usize,
        /// The number of players.
        players: usize,
    },
}

/// The game whose utility is the share of queries with a gold passage in the top `k`.
#[derive(Clone, Debug)]
pub struct TopK {
    players: usize,
    k: usize,
    rankings: Vec<Ranking>,
}

impl TopK {
    /// A game with one ranking for each query. A query with no gold passage is always lost.
    pub fn new(players: usize, k: usize, rankings: Vec<Ranking>) -> Result<Self, Error> {
        if !(1..=MAX_K).contains(&k) {
            return Err(Error::K(k));
        }
        if rankings.is_empty() {
            return Err(Error::NoQueries);
        }
        match rankings.iter().flat_map(|ranking| &ranking.owners).max() {
            Some(&owner) if owner as usize >= players || owner == u32::MAX => {
                Err(Error::Owner { owner: owner as usize, players })
            }
            _ => Ok(Self { players, k, rankings }),
        }
    }

    /// The utility of the coalition whose members `is_present` accepts.
    pub fn share_won(&self, is_present: impl Fn(usize) -> bool) -> f64 {
        let won = self.rankings.iter().filter(|ranking| ranking.is_won(self.k, &is_present));
        won.count() as f64 / self.rankings.len() as f64
    }

    /// Each player's exact Shapley value. It is negative for one who mostly crowds out gold.
    pub fn values(&self) -> Vec<f64> {
        // The chunks do not depend on the number of threads, so neither does the rounding.
        let chunks = self.rankings.par_chunks(self.rankings.len().div_ceil(32));
        let summed = |chunk: &[Ranking]| {
            let (mut values, mut above) = (vec![0.0; self.players], vec![0; self.players]);
            let mut add = |player: usize, part| values[player] += part;
            for ranking in chunk {
                closed_form::credit_layer(
                    ranking,
                    self.k,
                    &mut above,
                    |_| Ordering::Equal,
                    &mut add,
                );
            }
            values
        };
        let sums: Vec<Vec<f64>> = chunks.map(summed).collect();
        let total = |player: usize| sums.iter().map(|sum| sum[player]).sum::<f64>();
        (0..self.players).map(|player| total(player) / self.rankings.len() as f64).collect()
    }
}

/// Values one query at a time, with the players in layers. For rankings too many to hold at once,
/// and for anything that needs each query's own values, such as their spread.
#[derive(Clone, Debug)]
pub struct Valuer {
    k: usize,
    above: Vec<usize>,
}

impl Valuer {
    /// For rankings whose owners are numbered below `players`.
    pub fn new(players: usize, k: usize) -> Result<Self, Error> {
        let valuer = (1..=MAX_K).contains(&k).then(|| Self { k, above: vec![0; players] });
        valuer.ok_or(Error::K(k))
    }

    /// Hands `credit` a player and a part of its exact value in this query, until all are given.
    ///
    /// The values are pipeline-ordered: each layer plays with all lower ones present and all higher
    /// ones absent. With one layer they are Shapley values.
    pub fn credit(
        &mut self,
        ranking: &Ranking,
        layer_of: impl Fn(usize) -> usize,
        mut credit: impl FnMut(usize, f64),
    ) -> Result<(), Error> {
        let (players, mut layers) = (self.above.len(), Vec::new());
        for owner in ranking.owners.iter().map(|&owner| owner as usize) {
            if owner >= players {
                return Err(Error::Owner { owner, players });
            }
            let layer = layer_of(owner);
            layers.extend((!layers.contains(&layer)).then_some(layer));
        }
        for layer in layers {
            let place = |owner| layer_of(owner).cmp(&layer);
            closed_form::credit_layer(ranking, self.k, &mut self.above, place, &mut credit);
        }
        Ok(())
    }
}

/// So that an estimator can be measured against [`TopK::values`].
impl Game for TopK {
    fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, GameError> {
        parallel(|coalition| self.share_won(|player| coalition.contains(player)))
            .utilities(coalitions)
    }
}
