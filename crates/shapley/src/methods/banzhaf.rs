//! The Banzhaf value by maximum sample reuse (Wang and Jia, 2023), on complementary pairs.

use rand::RngExt;

use super::{LayerGame, odd_part};
use crate::intervals::{Estimate, Spread};
use crate::{Coalitions, Error};

/// The value is E[U | i in] − E[U | i out], which is twice the mean of ±U over all coalitions.
pub(super) fn estimate(game: &mut LayerGame, pairs: usize) -> Result<Estimate, Error> {
    let n = game.players();
    let mut rng = game.seed.named("banzhaf").stream();
    let mut drawn = Coalitions::new(n);
    (0..pairs).for_each(|_| drawn.push((0..n).filter(|_| rng.random())));
    let odd: Vec<f64> = game.paired(&drawn)?.iter().map(odd_part).collect();
    let sums = game.sums(&drawn, &odd, |_| (2.0, -2.0))?;
    Ok(Estimate {
        value: sums.sum.iter().map(|sum| sum / pairs as f64).collect(),
        spread: Some(Spread::of_means(&sums.sum, &sums.squares, pairs, game.surprise())),
        tail: None,
    })
}
