//! Beta-Shapley (Kwon and Zou, 2022): the mean marginal to a coalition that each other player joins with
//! one probability, itself drawn from Beta(β, α).

use rand::RngExt;
use statrs::function::beta::ln_beta;

use super::{LayerGame, exact};
use crate::coalition::mask;
use crate::intervals::{Estimate, Spread};
use crate::{Coalitions, Error};

/// A marginal to s of the n − 1 others weighs B(s + β, n − 1 − s + α) / B(α, β).
pub(super) fn exact(game: &mut LayerGame) -> Result<Estimate, Error> {
    let ((alpha, beta), others) = (game.settings.beta, game.players() - 1);
    let weight =
        |s: usize| ln_beta(s as f64 + beta, (others - s) as f64 + alpha) - ln_beta(alpha, beta);
    exact::semivalue(game, |s| weight(s).exp())
}

/// Each draw is one coalition and its n neighbours, which gives every player one unbiased marginal.
pub(super) fn estimate(game: &mut LayerGame, draws: usize) -> Result<Estimate, Error> {
    let ((alpha, beta), n) = (game.settings.beta, game.players());
    let mut rng = game.seed.named("beta-shapley").stream();
    let (mut sum, mut squares) = (vec![0.0; n], vec![0.0; n]);
    for _ in 0..draws {
        // Pólya's urn gives the same coalitions as drawing the probability first.
        let mut joined = 0.0;
        let mut joins = |&before: &usize| {
            let joins = rng.random_bool((beta + joined) / (alpha + beta + before as f64));
            joined += f64::from(joins);
            joins
        };
        let (mut words, mut drawn) = (mask(n, (0..n).filter(&mut joins)), Coalitions::new(n));
        drawn.push_words(&words);
        for player in 0..n {
            words[player / 64] ^= 1 << (player % 64);
            drawn.push_words(&words);
            words[player / 64] ^= 1 << (player % 64);
        }
        let utilities = game.utilities(&drawn)?;
        for (player, change) in utilities[1..].iter().map(|other| other - utilities[0]).enumerate()
        {
            sum[player] += if drawn.row(0).contains(player) { -change } else { change };
            squares[player] += change * change;
        }
    }
    let spread = Spread::of_means(&sum, &squares, draws, game.surprise());
    Ok(Estimate {
        value: sum.iter().map(|sum| sum / draws as f64).collect(),
        spread: Some(spread),
        tail: None,
    })
}
