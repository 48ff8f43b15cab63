//! The mean marginal over uniformly random orders (Castro, Gómez and Tejada, 2009).

use core_compute::marginals::{Orders, Sums, from_orders};
use rand::seq::SliceRandom;

use super::{BLOCK, LayerGame, add_to};
use crate::coalition::{mask, set};
use crate::intervals::{Estimate, Spread, Tail, variance_of_mean};
use crate::{Coalitions, Error};

/// The number of orders is fixed beforehand. Calls saved on a repeated prefix are not spent on more
/// orders, since a count that depended on the draws would bias the mean.
pub(super) fn estimate(game: &mut LayerGame, count: usize) -> Result<Estimate, Error> {
    let n = game.players();
    let mut rng = game.seed.named("permutation").stream();
    let mut order: Vec<u32> = (0..n as u32).collect();
    let (mut total, mut words) = (Sums::zeros(n), mask(n, []));
    let block = BLOCK.div_ceil(n);
    for start in (0..count).step_by(block) {
        let (mut orders, mut prefixes) = (Vec::new(), Coalitions::new(n));
        for _ in (start..count).take(block) {
            order.shuffle(&mut rng);
            orders.extend_from_slice(&order);
            words.fill(0);
            prefixes.push_words(&words);
            for &player in &order {
                set(&mut words, player as usize);
                prefixes.push_words(&words);
            }
        }
        let utilities = game.utilities(&prefixes)?;
        let orders = Orders { players: n, orders: &orders };
        let sums = from_orders(&game.settings.device, &orders, &utilities)?;
        add_to(&mut total.sum, &sums.sum);
        add_to(&mut total.squares, &sums.squares);
    }

    let value: Vec<f64> = total.sum.iter().map(|sum| sum / count as f64).collect();
    let spread = Spread::of_means(&total.sum, &total.squares, count, game.surprise());
    // Maurer and Pontil's empirical Bernstein bound. A marginal spans twice the utility's range.
    let (low, high) = game.settings.utility_range();
    let own = total.sum.iter().zip(&total.squares);
    let tail = Tail {
        centre: value.clone(),
        deviation: own.map(|(&sum, &q)| variance_of_mean(sum, q, count).sqrt()).collect(),
        jump: 7.0 * 2.0 * (high - low) / (3.0 * (count - 1) as f64),
    };
    Ok(Estimate { value, spread: Some(spread), tail: Some(tail) })
}
