//! Marginal sums, a player at a time, and best-score utilities, a query at a time.

use crate::batch::{Masks, Orders, Sums, Weights};

/// Each player's marginals over the orders, given their prefix utilities.
pub fn from_orders(orders: &Orders, utilities: &[f64]) -> Sums {
    let n = orders.players;
    total(orders.rows(), n, |row, player| {
        let before = orders.orders[row * n..].iter().take_while(|&&p| p as usize != player).count();
        utilities[row * (n + 1) + before + 1] - utilities[row * (n + 1) + before]
    })
}

/// Each player's weighted utilities over the coalitions.
pub fn from_masks(masks: &Masks, utilities: &[f64], weights: &Weights) -> Sums {
    total(masks.rows(), masks.players, |row, player| {
        let weights = if masks.contains(row, player) { weights.members } else { weights.others };
        weights[row] * utilities[row]
    })
}

/// The mean over the queries of the payoff of the member who scores best. `scores` and `payoffs`
/// are `[players, queries]`.
pub fn best_score_utility(queries: usize, scores: &[f64], payoffs: &[f64], members: &[u32]) -> f64 {
    let mut members = members.to_vec();
    members.sort_unstable();
    let payoff = |query: usize| {
        let (mut best, mut payoff) = (f64::NEG_INFINITY, 0.0);
        for at in members.iter().map(|&player| player as usize * queries + query) {
            if scores[at] > best {
                (best, payoff) = (scores[at], payoffs[at]);
            }
        }
        payoff
    };
    (0..queries).map(payoff).sum::<f64>() / queries as f64
}

fn total(rows: usize, players: usize, term: impl Fn(usize, usize) -> f64) -> Sums {
    let sum_of_powers = |power: i32| {
        (0..players).map(|p| (0..rows).map(|row| term(row, p).powi(power)).sum()).collect()
    };
    Sums { sum: sum_of_powers(1), squares: sum_of_powers(2) }
}
