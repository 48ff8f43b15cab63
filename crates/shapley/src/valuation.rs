//! The main loop and its result.

use core_compute::Seed;
use serde::Serialize;

use crate::coalition::Coalitions;
use crate::methods::{self, LayerGame};
use crate::oracle::Oracle;
use crate::plan::Budget;
use crate::stop::{Watch, looks};
use crate::{Error, Game, IntervalKind, Method, Settings, intervals};

/// Every player's value, and how it was found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Valuation {
    /// The method that ran; never [`Method::Auto`].
    pub method: Method,
    /// Distinct coalitions evaluated.
    pub calls: usize,
    /// One entry for each player, in order.
    pub players: Vec<PlayerValue>,
    /// What `lower` and `upper` are. See [`IntervalKind::assumption`].
    pub intervals: IntervalKind,
    /// Whether the stopping rule ended the run before the cap.
    pub stopped_early: bool,
    /// The utility of the empty coalition.
    pub empty: f64,
    /// The utility of all players together. Shapley values sum to `full − empty`.
    pub full: f64,
}

/// One player's value. JSON has no infinity, so `serde_json` writes an unbounded field as `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PlayerValue {
    /// The estimate, always finite.
    pub value: f64,
    /// Its standard error: 0 when exact, and infinite when the sample says nothing of it.
    pub std_error: f64,
    /// The interval's lower end, or minus infinity.
    pub lower: f64,
    /// The interval's upper end, or infinity.
    pub upper: f64,
}

/// Values each of the `players` of `game`.
///
/// With the same settings, a larger cap asks for every coalition that a smaller one did, so a game
/// that stores its answers pays only for the rest.
pub fn value(
    game: &mut impl Game,
    players: usize,
    settings: &Settings,
) -> Result<Valuation, Error> {
    run(game, players, settings)
}

/// Not generic, so that the estimators are compiled once, here.
fn run(game: &mut dyn Game, players: usize, settings: &Settings) -> Result<Valuation, Error> {
    let budget = Budget::new(players, settings)?;
    let mut oracle = Oracle::new(game, players, settings);

    let mut ends = Coalitions::new(players);
    budget.layers.iter().for_each(|layer| ends.push_words(&layer.present));
    ends.push(0..players);
    let ends = oracle.utilities(&ends)?;

    // Each look starts its estimators afresh. They draw the same coalitions again and then more,
    // and the oracle remembers the old ones.
    let (mut watch, mut looks) = (Watch::new(settings), looks(&budget, players, settings));
    loop {
        let look = looks.next().expect("the last look ends the loop");
        let mut values = vec![PlayerValue::default(); players];
        let mut exact = true;
        for (index, (layer, calls)) in budget.layers.iter().zip(&look.shares).enumerate() {
            let mut game = LayerGame {
                oracle: &mut oracle,
                layer,
                settings,
                seed: Seed::new(settings.seed).named("layer").at(index as u64),
                empty: ends[index],
                full: ends[index + 1],
            };
            let estimate = methods::estimate(budget.method, &mut game, *calls)?;
            exact &= estimate.is_exact();
            let bounded = intervals::bound(&estimate, layer, settings, look.miss);
            layer.members.iter().zip(bounded).for_each(|(&player, value)| values[player] = value);
        }
        if look.is_last || watch.is_satisfied(&values) {
            return Ok(Valuation {
                method: budget.method,
                calls: oracle.calls(),
                intervals: IntervalKind::of(settings, exact),
                players: values,
                stopped_early: !look.is_last,
                empty: ends[0],
                full: ends[budget.layers.len()],
            });
        }
    }
}
