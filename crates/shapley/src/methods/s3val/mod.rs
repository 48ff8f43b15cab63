//! S3Val: paired sampling stratified by size, with a cross-fitted surrogate as control variate.
//!
//! With s = |S|, x_i = 1 if i is in S, and a_i(S) = n (x_i − s/n) / (s (n − s)),
//!
//! ```text
//! value_i = (U(all) − U(∅)) / n + Σ_s mean over the coalitions of size s of a_i(S) U(S).
//! ```
//!
//! Every call informs every player, and the a_i sum to 0, so efficiency is exact. A complement has
//! the opposite a_i, so only y(S) = (U(S) − U(complement)) / 2 matters, for s up to n/2.
//!
//! The paper (Tran-Truong, Le and Nguyen, FedMark-FM) lets predictions replace real marginals,
//! which is biased. Here the surrogate's exact values are corrected by its errors on calls that
//! it never saw, so a poor surrogate costs precision and nothing else.
//!
//! Size 1 is enumerated, which makes additive and pairwise games exact. The other sizes are sampled
//! without repeats, and dealt into 10 folds, or 5 from about 30 calls a player.

mod allocation;
mod cross_fit;
mod sample;

use self::sample::Sample;
use super::{LayerGame, add_to, odd_part};
use crate::intervals::Estimate;
use crate::surrogate::Hints;
use crate::{Allocation, Coalitions, Error};

pub(super) fn estimate(game: &mut LayerGame, pairs: usize) -> Result<Estimate, Error> {
    let n = game.players();

    // Size 1 is enumerated: it weighs most, and tells the surrogate who is alike.
    let mut singles = Coalitions::new(n);
    (0..n).for_each(|player| singles.push([player]));
    let ends = game.paired(&singles)?;
    let odd: Vec<f64> = ends.iter().map(odd_part).collect();
    let mut settled = vec![(game.full - game.empty) / n as f64; n];
    let weights = (2.0 / n as f64, -2.0 / (n as f64 * (n - 1) as f64));
    add_to(&mut settled, &game.sums(&singles, &odd, |_| weights)?.sum);
    let hints = Hints::new(&ends, game.layer, game.settings);

    let (mut sample, pairs) = (Sample::new(game), pairs - n);
    let mut shares = allocation::fixed(&sample);
    for turn in allocation::turns(game.settings.allocation, n).take_while(|&turn| turn < pairs) {
        sample.grow(game, turn, &shares)?;
        shares = if game.settings.allocation == Allocation::Adaptive {
            let fit = cross_fit::cross_fit(game, &sample, &hints, &settled)?;
            allocation::adaptive(&sample, &hints, &fit, game.settings.caution)
        } else {
            allocation::from_pilot(&mut sample, &hints)
        };
    }
    sample.grow(game, pairs, &shares)?;

    let fit = cross_fit::cross_fit(game, &sample, &hints, &settled)?;
    let tail = cross_fit::tail(game, &sample, &settled)?;
    Ok(Estimate { value: fit.value, spread: Some(fit.spread), tail: Some(tail) })
}
