//! What the kernels take and give, on every backend.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A row's log-probability of its target, its entropy, its largest allowed logit (the peak), and
/// the logarithm of `Σ exp((logit - peak) / temperature)`. The last two serve the backward pass.
pub type Stats = [f32; 4];

/// A token whose log-probability is below this gets no gradient through its probability. That is
/// under 1e-26 of the row's, and going lower breeds subnormal numbers, which slow a CPU a
/// hundredfold.
pub(crate) const NEGLIGIBLE: f32 = -60.0;

/// Consecutive queries, at most 32, and what they attend to.
#[derive(Clone, Debug)]
pub struct Tile {
    /// Rows of the query matrix.
    pub queries: Range<usize>,
    /// Rows of the key and value matrices.
    pub keys: Vec<u32>,
    /// For each key, bit `i` is set if the tile's `i`-th query sees it.
    pub seen_by: Vec<u32>,
}

/// One draw from the softmax of a row of logits.
#[derive(Clone, Debug)]
pub struct Choice {
    /// Of the logits.
    pub row: usize,
    /// The columns to choose among, at least one, or `None` for all.
    pub among: Option<Vec<u32>>,
    /// From 0 up to 1.
    pub uniform: f64,
}

/// Each row's chosen token, and the distribution that it was chosen from.
#[derive(Clone, Debug)]
pub struct Targets {
    pub(crate) tokens: Vec<u32>,
    pub(crate) temperature: f32,
    /// Row `i` allows `ids[offsets[i]..offsets[i + 1]]`, or everything if that is empty.
    pub(crate) offsets: Vec<usize>,
    pub(crate) ids: Vec<u32>,
}

impl Targets {
    /// `allowed` gives each row its only tokens, in any order, the target among them. A row with
    /// `None`, or past the end of `allowed`, allows every token.
    pub fn new(tokens: Vec<u32>, temperature: f32, allowed: &[Option<&[u32]>]) -> Self {
        let (mut offsets, mut ids, mut set) = (vec![0], Vec::new(), Vec::new());
        for row in allowed {
            set.extend_from_slice(row.unwrap_or_default());
            set.sort_unstable();
            set.dedup();
            ids.append(&mut set);
            offsets.push(ids.len());
        }
        offsets.resize(tokens.len() + 1, ids.len());
        Self { tokens, temperature, offsets, ids }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.tokens.len()
    }

    /// The same for some of the rows.
    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let allowed: Vec<_> = rows.clone().map(|row| self.allowed(row)).collect();
        Self::new(self.tokens[rows].to_vec(), self.temperature, &allowed)
    }

    /// A row's only tokens, in ascending order.
    pub(crate) fn allowed(&self, row: usize) -> Option<&[u32]> {
        Some(&self.ids[self.offsets[row]..self.offsets[row + 1]]).filter(|ids| !ids.is_empty())
    }
}

/// A ragged batch of episodes, laid end to end with one entry per token.
#[derive(Clone, Copy, Debug)]
pub struct Episodes<'a> {
    /// Each token's reward.
    pub rewards: &'a [f32],
    /// The critic's value at each token.
    pub values: &'a [f32],
    /// The tokens that count. The others' rewards and values are ignored.
    pub mask: &'a [bool],
    /// Episode `i` is `offsets[i]..offsets[i + 1]`: they run from 0 to the number of tokens.
    pub offsets: &'a [usize],
}

/// What advantage estimation gives each token. Both are 0 where the mask is off.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Estimates {
    /// The advantages, not whitened.
    pub advantages: Vec<f32>,
    /// What the critic should predict: the advantage plus the value.
    pub targets: Vec<f32>,
}

/// How a return R is set against its group of N, with mean μ and sample standard deviation σ.
///
/// All but `Identity` give exactly 0 to a group of equal returns, and so to a group of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Normalisation {
    /// R.
    #[default]
    Identity,
    /// R − μ, as in Dr. GRPO.
    Mean,
    /// (R − μ) / (σ + 1e-6), or 0 if σ ≤ 1e-6, as in GRPO.
    MeanStd,
    /// `MeanStd`, clamped to [−1, 3].
    AsymClip,
    /// (R − μ) · N / (N − 1): R less the mean of the others, as in RLOO.
    LeaveOneOut,
}

/// A batch of orders in which the players join.
#[derive(Clone, Copy, Debug)]
pub struct Orders<'a> {
    /// The number of players, n.
    pub players: usize,
    /// Rows of n, each a permutation of `0..n`.
    pub orders: &'a [u32],
}

impl Orders<'_> {
    /// The number of orders.
    pub fn rows(&self) -> usize {
        self.orders.len().checked_div(self.players).unwrap_or(0)
    }
}

/// A batch of coalitions.
#[derive(Clone, Copy, Debug)]
pub struct Masks<'a> {
    /// The number of players, n.
    pub players: usize,
    /// Rows of ⌈n / 64⌉ words. Player `i` is present if bit `i % 64` of word `i / 64` is set.
    pub words: &'a [u64],
}

impl Masks<'_> {
    /// The number of coalitions.
    pub fn rows(&self) -> usize {
        self.words.len().checked_div(self.width()).unwrap_or(0)
    }

    /// The number of words in a row.
    pub fn width(&self) -> usize {
        self.players.div_ceil(64)
    }

    pub(crate) fn contains(&self, row: usize, player: usize) -> bool {
        self.words[row * self.width() + player / 64] >> (player % 64) & 1 == 1
    }
}

/// What a coalition's utility is multiplied by in each player's sum.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    /// For the players in each coalition.
    pub members: &'a [f64],
    /// For the others. The sign is the caller's: it is negative in a Shapley value.
    pub others: &'a [f64],
}

/// Each player's total over the rows of a batch, in which a row gives every player one term.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sums {
    /// The sum of each player's terms.
    pub sum: Vec<f64>,
    /// The sum of their squares.
    pub squares: Vec<f64>,
}

impl Sums {
    /// The sums over no rows.
    pub fn zeros(players: usize) -> Self {
        Self { sum: vec![0.0; players], squares: vec![0.0; players] }
    }

    /// Adds a later batch of the same players.
    ///
    /// # Panics
    /// If the numbers of players differ.
    pub fn add(&mut self, batch: &Self) {
        assert_eq!(self.sum.len(), batch.sum.len(), "batches of different games");
        let totals = self.sum.iter_mut().chain(&mut self.squares);
        totals.zip(batch.sum.iter().chain(&batch.squares)).for_each(|(total, part)| *total += part);
    }
}

/// A game in which each query goes to the present player of highest rank.
#[derive(Clone, Debug)]
pub struct Contest {
    pub(crate) queries: usize,
    /// `[players, queries]`. Within a query ranks are distinct, except that 0 never wins.
    pub(crate) ranks: Vec<u32>,
    /// `[players, queries]`.
    pub(crate) payoffs: Vec<f64>,
}

impl Contest {
    /// Ranks `[players, queries]` scores: ties go to the earlier player, and minus infinity never
    /// wins. Ranks compare exactly on a GPU too, where scores rounded to f32 would tie.
    pub fn new(queries: usize, scores: &[f64], payoffs: &[f64]) -> Self {
        let mut ranks = vec![0; scores.len()];
        for query in 0..queries {
            let cells = (query..scores.len()).step_by(queries).rev();
            let mut bids: Vec<_> = cells.filter(|&at| scores[at] > f64::NEG_INFINITY).collect();
            // The sort is stable. Adding zero makes -0.0 tie with 0.0.
            bids.sort_by(|&a, &b| (scores[a] + 0.0).total_cmp(&(scores[b] + 0.0)));
            bids.into_iter().zip(1..).for_each(|(at, rank)| ranks[at] = rank);
        }
        Self { queries, ranks, payoffs: payoffs.to_vec() }
    }

    /// The number of players.
    pub fn players(&self) -> usize {
        self.ranks.len() / self.queries
    }
}
