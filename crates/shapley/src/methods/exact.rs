//! Enumeration of every coalition.

use super::{BLOCK, LayerGame, add_to};
use crate::algebra::binomial;
use crate::intervals::Estimate;
use crate::{Coalitions, Error};

/// A marginal to a coalition of s others weighs s! (n − s − 1)! / n!.
pub(super) fn shapley(game: &mut LayerGame) -> Result<Estimate, Error> {
    let n = game.players();
    semivalue(game, |s| 1.0 / (n as f64 * binomial(n - 1, s)))
}

/// Every marginal weighs the same.
pub(super) fn banzhaf(game: &mut LayerGame) -> Result<Estimate, Error> {
    let weight = 0.5f64.powi(game.players() as i32 - 1);
    semivalue(game, |_| weight)
}

/// `weight` is that of a marginal to a coalition of so many others.
pub(super) fn semivalue(
    game: &mut LayerGame,
    weight: impl Fn(usize) -> f64,
) -> Result<Estimate, Error> {
    let n = game.players();
    // A coalition ends a marginal for each member, and starts one for each of the others.
    let by_size =
        |s| (if s > 0 { weight(s - 1) } else { 0.0 }, if s < n { -weight(s) } else { 0.0 });
    let by_size: Vec<_> = (0..=n).map(by_size).collect();
    let mut value = vec![0.0; n];
    for start in (0..1u64 << n).step_by(BLOCK) {
        let mut block = Coalitions::new(n);
        (start..1 << n).take(BLOCK).for_each(|mask| block.push_words(&[mask]));
        // A large constant in every utility would cancel, and take digits with it.
        let gains: Vec<f64> = game.utilities(&block)?.iter().map(|u| u - game.empty).collect();
        add_to(&mut value, &game.sums(&block, &gains, |row| by_size[block.row(row).len()])?.sum);
    }
    Ok(Estimate::exact(value))
}
