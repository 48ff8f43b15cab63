//! Sums of Shapley marginals, and the utilities of best-score games, in f64.
//!
//! Money is paid on these numbers, so they are the same on every processor too: a player's terms
//! are added in row order within one lane, and no multiplication is fused with an addition.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::rows_per_task;
use crate::batch::{Contest, Masks, Orders, Sums, Weights};

/// Sums each player's marginals, given each order's `players + 1` prefix utilities.
pub fn from_orders(orders: &Orders, utilities: &[f64]) -> Sums {
    let players = orders.players;
    in_blocks(orders.rows(), players, |rows| {
        // Side by side, a player's two totals take one vector load and one store.
        let mut totals = vec![[0.0; 2]; players];
        for row in rows {
            let order = &orders.orders[row * players..][..players];
            let prefixes = &utilities[row * (players + 1)..][..=players];
            for (&player, &[before, after]) in order.iter().zip(prefixes.array_windows()) {
                let ([sum, squares], marginal) = (totals[player as usize], after - before);
                totals[player as usize] = [sum + marginal, squares + marginal * marginal];
            }
        }
        let (sum, squares) = totals.into_iter().map(<(f64, f64)>::from).unzip();
        Sums { sum, squares }
    })
}

/// Sums, for each player, every coalition's utility times its weight for that player.
pub fn from_masks(masks: &Masks, utilities: &[f64], weights: &Weights) -> Sums {
    in_blocks(masks.rows(), masks.players, |rows| {
        Arch::new().dispatch(MaskSums { masks, utilities, weights, rows })
    })
}

/// Each coalition's mean payoff over the queries.
pub fn coalition_utilities(contest: &Contest, masks: &Masks) -> Vec<f64> {
    let rows = (0..masks.rows()).into_par_iter().with_min_len(rows_per_task(contest.ranks.len()));
    rows.map(|row| {
        let mut leaders = Leaders::new(contest);
        (0..masks.players).filter(|&p| masks.contains(row, p)).for_each(|p| leaders.admit(p));
        leaders.utility()
    })
    .collect()
}

/// The same for the `players + 1` prefixes of each order, at the cost of one coalition an order.
pub fn prefix_utilities(contest: &Contest, orders: &Orders) -> Vec<f64> {
    let mut out = vec![0.0; orders.rows() * (orders.players + 1)];
    let rows = out.par_chunks_mut(orders.players + 1).zip(orders.orders.par_chunks(orders.players));
    rows.with_min_len(rows_per_task(contest.ranks.len())).for_each(|(out, order)| {
        let mut leaders = Leaders::new(contest);
        for (out, &player) in out[1..].iter_mut().zip(order) {
            leaders.admit(player as usize);
            *out = leaders.utility();
        }
    });
    out
}

/// Sums blocks of rows in parallel, then adds the blocks in order.
fn in_blocks(rows: usize, players: usize, sum: impl Fn(Range<usize>) -> Sums + Sync) -> Sums {
    let size = rows_per_task(players).max(64);
    let starts = (0..rows).into_par_iter().step_by(size);
    let blocks: Vec<_> = starts.map(|start| sum(start..rows.min(start + size))).collect();
    let mut total = Sums::zeros(players);
    blocks.iter().for_each(|block| total.add(block));
    total
}

struct MaskSums<'a> {
    masks: &'a Masks<'a>,
    utilities: &'a [f64],
    weights: &'a Weights<'a>,
    rows: Range<usize>,
}

impl WithSimd for MaskSums<'_> {
    type Output = Sums;

    /// Takes the players a word at a time: with AVX-512 their totals all stay in registers.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Sums {
        let Self { masks, utilities, weights, rows } = self;
        let bits: [u64; 64] = std::array::from_fn(|bit| 1 << bit);
        let (bits, width) = (S::as_simd_u64s(&bits).0, masks.width());
        let mut out = Sums::zeros(0);
        for column in 0..width {
            let (mut sum, mut squares) = ([0.0; 64], [0.0; 64]);
            for row in rows.clone() {
                let word = simd.splat_u64s(masks.words[row * width + column]);
                let member = simd.splat_f64s(weights.members[row] * utilities[row]);
                let other = simd.splat_f64s(weights.others[row] * utilities[row]);
                let sums = S::as_mut_simd_f64s(&mut sum).0.iter_mut();
                let totals = sums.zip(S::as_mut_simd_f64s(&mut squares).0);
                for ((sum, squares), &bit) in totals.zip(bits) {
                    let absent = simd.equal_u64s(simd.and_u64s(word, bit), simd.splat_u64s(0));
                    let term = simd.select_f64s(absent, other, member);
                    *sum = simd.add_f64s(*sum, term);
                    *squares = simd.add_f64s(*squares, simd.mul_f64s(term, term));
                }
            }
            let players = (masks.players - 64 * column).min(64);
            out.sum.extend(&sum[..players]);
            out.squares.extend(&squares[..players]);
        }
        out
    }
}

/// The rank and payoff of each query's best player so far.
struct Leaders<'a> {
    contest: &'a Contest,
    ranks: Vec<u32>,
    payoffs: Vec<f64>,
}

impl<'a> Leaders<'a> {
    const LANES: usize = 32;

    fn new(contest: &'a Contest) -> Self {
        let payoffs = vec![0.0; contest.queries.next_multiple_of(Self::LANES)];
        Self { contest, ranks: vec![0; contest.queries], payoffs }
    }

    fn admit(&mut self, player: usize) {
        let span = player * self.contest.queries..(player + 1) * self.contest.queries;
        let bids = self.contest.ranks[span.clone()].iter().zip(&self.contest.payoffs[span]);
        let leaders = self.ranks.iter_mut().zip(&mut self.payoffs);
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for ((best, paid), (&rank, &payoff)) in leaders.zip(bids) {
                    *paid = std::hint::select_unpredictable(rank > *best, payoff, *paid);
                    *best = rank.max(*best);
                }
            },
        );
    }

    /// Summed afresh, so that a coalition's utility is the same whatever order formed it.
    fn utility(&self) -> f64 {
        Arch::new().dispatch(
            #[inline(always)]
            || {
                let mut sums = [0.0; Self::LANES];
                for chunk in self.payoffs.chunks_exact(Self::LANES) {
                    for (sum, payoff) in sums.iter_mut().zip(chunk) {
                        *sum += payoff;
                    }
                }
                sums.iter().sum::<f64>() / self.contest.queries as f64
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::simd::on_every_width;
    use crate::twin::marginals as twin;

    #[test]
    fn every_vector_width_gives_the_same_bits() {
        let words: Vec<_> = (1..=50_u64).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
        let numbers: Vec<_> = (0..75).map(|i| f64::from(i).sin()).collect();
        let (masks, utilities) = (&Masks { players: 128, words: &words }, &numbers[..25]);
        let weights = &Weights { members: &numbers[25..50], others: &numbers[50..] };
        on_every_width!(MaskSums { masks, utilities, weights, rows: 0..25 }, |sums: Sums| {
            assert_eq!(sums, twin::from_masks(masks, utilities, weights));
        });
    }
}
