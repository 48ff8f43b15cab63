//! KernelSHAP (Lundberg and Lee, 2017) with paired sampling (Covert and Lee, 2021).

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

use super::{LayerGame, odd_part};
use crate::algebra::{conjugate_gradients, dot};
use crate::coalition::random_mask;
use crate::intervals::{Estimate, Spread};
use crate::{Coalitions, Error};

/// Values are an equal split plus the least-squares coefficients of `x_i − s/n`. Those columns sum
/// to 0, so efficiency is exact, and nothing is regularised. As is usual, size 1 is enumerated.
pub(super) fn estimate(game: &mut LayerGame, pairs: usize) -> Result<Estimate, Error> {
    let n = game.players();
    let mut rng = game.seed.named("kernel").stream();
    let kernel = |s: usize| 1.0 / (s as f64 * (n - s) as f64);
    let sizes = WeightedIndex::new((2..n - 1).map(kernel)).expect("more than three players");
    let mut drawn = Coalitions::new(n);
    (0..n).for_each(|player| drawn.push([player]));
    for _ in n..pairs {
        let size = sizes.sample(&mut rng) + 2;
        drawn.push_words(&random_mask(n, size.min(n - size), &mut rng));
    }
    // The weight of an enumerated row, where a sampled one has 1.
    let single = 2.0 * kernel(1) / n as f64 * (pairs - n) as f64 / sizes.total_weight();
    let weight = |row: usize| if row < n { single } else { 1.0 };
    let share: Vec<f64> = drawn.iter().map(|s| s.len() as f64 / n as f64).collect();
    let total = game.full - game.empty;
    let odd = game.paired(&drawn)?;
    let target = odd.iter().zip(&share).map(|(pair, p)| odd_part(pair) - total * (p - 0.5));
    let target: Vec<f64> = target.collect();

    let predict = |beta: &[f64]| -> Vec<f64> {
        let sum: f64 = beta.iter().sum();
        let rows = drawn.iter().zip(&share);
        rows.map(|(s, p)| s.members().map(|i| beta[i]).sum::<f64>() - p * sum).collect()
    };
    let gather = |terms: &[f64]| {
        let terms: Vec<f64> = terms.iter().enumerate().map(|(row, t)| weight(row) * t).collect();
        let mut out = vec![-dot(&terms, &share); n];
        drawn.iter().zip(terms).for_each(|(s, term)| s.members().for_each(|i| out[i] += term));
        out
    };
    // From 0, conjugate gradients reach the shortest solution even if the system is singular.
    let normal = |beta: &[f64]| gather(&predict(beta));
    let beta = conjugate_gradients(normal, <[f64]>::to_vec, gather(&target), 200, 1e-22);
    let mean = beta.iter().sum::<f64>() / n as f64;

    // The sandwich variance, with the design's expected diagonal. Fitting n − 1 coefficients both
    // shrinks the residuals and adds noise, each by the same factor.
    let residual: Vec<f64> = target.iter().zip(predict(&beta)).map(|(y, fit)| y - fit).collect();
    let sampled = |row: usize| if row < n { (0.0, 0.0) } else { (1.0 - share[row], -share[row]) };
    let scores = game.sums(&drawn, &residual, sampled)?;
    let freedom = (pairs - (n - 1)) as f64;
    let diagonal: f64 = share.iter().enumerate().map(|(row, p)| weight(row) * p * (1.0 - p)).sum();
    let scale = (pairs as f64 / freedom / diagonal).powi(2);
    let variance: Vec<f64> = scores.squares.iter().map(|q| q * scale).collect();
    Ok(Estimate {
        value: beta.iter().map(|b| total / n as f64 + b - mean).collect(),
        spread: Some(Spread::new(&variance, freedom, game.surprise() / diagonal)),
        tail: None,
    })
}
