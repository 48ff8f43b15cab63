//! Shapley-UCB: a bandit whose arms are players and whose rewards are their sampled marginals.

use rand::RngExt;

use super::LayerGame;
use crate::coalition::{random_mask, set};
use crate::intervals::{Estimate, Spread, variance_of_mean};
use crate::{Coalition, Coalitions, Error};

#[derive(Clone, Copy, Default)]
struct Arm {
    count: usize,
    sum: f64,
    squares: f64,
}

impl Arm {
    fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }
}

/// Every player gets a marginal, and then another. Each later round goes to the quarter of the
/// players with the highest UCB1 index, `mean + scale × √(2 ln t / count)`, where the scale is the
/// root mean square of all marginals so far.
pub(super) fn estimate(game: &mut LayerGame, marginals: usize) -> Result<Estimate, Error> {
    let n = game.players();
    let mut rng = game.seed.named("ucb").stream();
    let mut arms = vec![Arm::default(); n];
    let mut pulled = 0;
    while pulled < marginals {
        let mut round: Vec<usize> = (0..n).collect();
        if pulled >= 2 * n {
            let t = pulled as f64;
            let scale = (arms.iter().map(|arm| arm.squares).sum::<f64>() / t).sqrt();
            let index = |arm: &Arm| arm.mean() + scale * (2.0 * t.ln() / arm.count as f64).sqrt();
            round.sort_by(|&a, &b| index(&arms[b]).total_cmp(&index(&arms[a])));
            round.truncate(n.div_ceil(4));
        }
        round.truncate(marginals - pulled);
        pulled += round.len();

        let mut asked = Coalitions::new(n);
        for &player in &round {
            // A uniform size, then a uniform coalition of the others: the Shapley distribution.
            let others = random_mask(n - 1, rng.random_range(0..n as u32) as usize, &mut rng);
            asked.push(Coalition::new(&others).members().map(|i| i + usize::from(i >= player)));
            let mut with = asked.row(asked.len() - 1).words().to_vec();
            set(&mut with, player);
            asked.push_words(&with);
        }
        for (&player, [without, with]) in round.iter().zip(game.utilities(&asked)?.as_chunks().0) {
            let (arm, marginal) = (&mut arms[player], with - without);
            arm.count += 1;
            arm.sum += marginal;
            arm.squares += marginal * marginal;
        }
    }

    let variance = |arm: &Arm| variance_of_mean(arm.sum, arm.squares, arm.count);
    let variance: Vec<f64> = arms.iter().map(variance).collect();
    let fewest = arms.iter().map(|arm| arm.count).min().unwrap_or(1) as f64;
    let spread = Spread::new(&variance, fewest - 1.0, game.surprise() / fewest);
    Ok(Estimate { value: arms.iter().map(Arm::mean).collect(), spread: Some(spread), tail: None })
}
