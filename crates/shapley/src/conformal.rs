//! Split-conformal calibration: the errors that an estimator made where the truth was known.

use std::collections::BTreeMap;

use core_compute::Seed;

use crate::coalition::{mask, random_mask};
use crate::oracle::{Layer, Oracle};
use crate::{Coalition, Coalitions, Error, Game, Intervals, Method, Settings, plan, value};

/// Absolute errors against exact values, from which [`Intervals::Conformal`] takes a quantile.
///
/// The intervals cover at the stated rate in markets like those of the calibration: as large, and
/// valued with the same method and cap. For others they are only a guide.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    by_type: bool,
    /// Each type's errors, in rising order.
    errors: BTreeMap<usize, Vec<f64>>,
}

impl Calibration {
    /// An empty calibration in which all players share one width.
    pub fn overall() -> Self {
        Self { by_type: false, errors: BTreeMap::new() }
    }

    /// An empty calibration with a width for each of [`Settings::types`].
    pub fn per_type() -> Self {
        Self { by_type: true, ..Self::overall() }
    }

    /// Records an estimate for a player of type `kind` beside its exact value. A NaN counts as an
    /// unbounded error.
    pub fn add(&mut self, kind: usize, estimate: f64, exact: f64) {
        let error = (estimate - exact).abs().min(f64::INFINITY);
        let errors = self.errors.entry(if self.by_type { kind } else { 0 }).or_default();
        errors.insert(errors.partition_point(|&other| other < error), error);
    }

    /// Draws `count` sub-markets of `size` of the game's players, with the others absent, solves
    /// each exactly and records the errors that `settings` make on it.
    ///
    /// `settings.calls` is the cap in one sub-market, and must be too small to enumerate it. The
    /// result is the number of calls made to `game`, at most `count` × 2^`size`.
    pub fn add_sub_markets(
        &mut self,
        game: &mut impl Game,
        players: usize,
        settings: &Settings,
        size: usize,
        count: usize,
    ) -> Result<usize, Error> {
        settings.check(players)?;
        let most = players.min(20);
        if !(2..=most).contains(&size) {
            return Err(Error::setting("size", format!("is {size}; it must be from 2 to {most}")));
        }
        let mut every = Coalitions::new(size);
        (0..1 << size).for_each(|mask| every.push_words(&[mask]));

        let seeds = (0..count as u64).map(|i| Seed::new(settings.seed).named("sub-market").at(i));
        let markets = seeds.map(|seed| {
            let members = random_mask(players, size, &mut seed.stream());
            let members = Coalition::new(&members).members().collect();
            let market = Layer { members, present: mask(players, []) };
            let sampled = restrict(settings, &market, seed);
            let exact = Settings { method: Method::Exact, calls: None, ..sampled.clone() };
            if plan(size, &sampled)?.calls >= plan(size, &exact)?.calls {
                let problem = "covers a whole sub-market, which leaves no sampling error to \
                    calibrate on; lower it";
                return Err(Error::setting("calls", problem));
            }
            Ok((market, sampled, exact))
        });
        let markets = markets.collect::<Result<Vec<_>, _>>()?;

        let mut oracle = Oracle::new(game, players, settings);
        for (market, sampled, exact) in markets {
            let table = oracle.within(&market, &every)?;
            let mut look_up = |coalition: Coalition| table[coalition.words()[0] as usize];
            let estimates = value(&mut look_up, size, &sampled)?.players;
            for (i, truth) in value(&mut look_up, size, &exact)?.players.iter().enumerate() {
                let kind = sampled.types.as_ref().map_or(0, |types| types[i]);
                self.add(kind, estimates[i].value, truth.value);
            }
        }
        Ok(oracle.calls())
    }

    /// The ⌈(k + 1)(1 − α)⌉-th smallest of the type's k errors, or infinity if there are too few.
    pub fn half_width(&self, kind: usize, alpha: f64) -> f64 {
        let errors = self.errors.get(&if self.by_type { kind } else { 0 });
        let errors = errors.map_or(&[][..], Vec::as_slice);
        // The slack keeps rounding from pushing a whole number, such as 20 × 0.95, up a rank.
        let rank = ((errors.len() + 1) as f64 * (1.0 - alpha) - 1e-9).ceil() as usize;
        errors.get(rank.max(1) - 1).copied().unwrap_or(f64::INFINITY)
    }
}

/// The same settings for some of the players.
fn restrict(settings: &Settings, market: &Layer, seed: Seed) -> Settings {
    Settings {
        seed: seed.named("estimate").bits(),
        intervals: Intervals::Sampled,
        layers: settings.layers.as_ref().map(|layers| market.select(layers)),
        types: settings.types.as_ref().map(|types| market.select(types)),
        groups: settings.groups.iter().map(|labels| market.select(labels)).collect(),
        sketches: settings.sketches.iter().map(|sketch| market.select(sketch)).collect(),
        ..settings.clone()
    }
}
