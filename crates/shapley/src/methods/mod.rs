//! The estimators. Each is a pure function of a layer's game and a number of calls, and draws a
//! longer run of the same coalitions when given more.

mod banzhaf;
mod beta;
mod exact;
mod kernel_shap;
mod leave_one_out;
mod permutation;
mod s3val;
mod ucb;

use core_compute::Seed;
use core_compute::marginals::{Masks, Sums, Weights, from_masks};

use crate::coalition::complement;
use crate::intervals::Estimate;
use crate::oracle::{Layer, Oracle};
use crate::{Coalitions, Error, Method, Settings};

/// Coalitions are made in blocks of about this many, to bound memory.
const BLOCK: usize = 1 << 13;

/// The game among one layer's players, numbered from 0. Its two ends are already paid for.
pub(crate) struct LayerGame<'a, 'game> {
    pub(crate) oracle: &'a mut Oracle<'game>,
    pub(crate) layer: &'a Layer,
    pub(crate) settings: &'a Settings,
    pub(crate) seed: Seed,
    pub(crate) empty: f64,
    pub(crate) full: f64,
}

impl LayerGame<'_, '_> {
    fn players(&self) -> usize {
        self.layer.members.len()
    }

    fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, Error> {
        self.oracle.within(self.layer, coalitions)
    }

    /// Each coalition's utility, then its complement's.
    fn paired(&mut self, coalitions: &Coalitions) -> Result<Vec<[f64; 2]>, Error> {
        let mut both = Coalitions::new(self.players());
        for coalition in coalitions.iter() {
            let mut words = coalition.words().to_vec();
            both.push_words(&words);
            complement(&mut words, self.players());
            both.push_words(&words);
        }
        Ok(self.utilities(&both)?.as_chunks().0.to_vec())
    }

    /// The size of marginal to allow for when a sample shows no surprise at all.
    fn surprise(&self) -> f64 {
        self.oracle.spread() / self.players() as f64
    }

    /// For each player, the sum of `terms` times a weight, and of the squares. `weights` takes a
    /// row's number, and gives the weight for its members and that for the others.
    fn sums(
        &self,
        coalitions: &Coalitions,
        terms: &[f64],
        weights: impl Fn(usize) -> (f64, f64),
    ) -> Result<Sums, Error> {
        let (members, others): (Vec<_>, Vec<_>) = (0..terms.len()).map(weights).unzip();
        let masks = Masks { players: self.players(), words: coalitions.words() };
        let weights = Weights { members: &members, others: &others };
        Ok(from_masks(&self.settings.device, &masks, terms, &weights)?)
    }
}

/// Coalitions of `n` players other than the empty and the full one.
pub(crate) fn proper_coalitions(n: usize) -> f64 {
    2f64.powi(n as i32) - 2.0
}

/// The fewest calls, beyond the two ends, with which `method` can value `n` players.
pub(crate) fn least_calls(method: Method, n: usize) -> f64 {
    let sampled = match method {
        Method::Exact => return proper_coalitions(n),
        Method::Auto | Method::Permutation => n - 1,
        Method::S3Val => 2 * (n + n / 2 - 1),
        Method::LeaveOneOut => n,
        Method::ShapleyUcb => 2 * n,
        Method::KernelShap => 4 * n,
        Method::Banzhaf => 2,
        Method::BetaShapley => n + 1,
    };
    proper_coalitions(n).min(sampled as f64)
}

/// How many of `calls` the method can use.
pub(crate) fn usable_calls(method: Method, n: usize, calls: usize) -> usize {
    match method {
        Method::LeaveOneOut => least_calls(method, n) as usize,
        _ if calls as f64 >= proper_coalitions(n) => proper_coalitions(n) as usize,
        Method::Permutation => calls - calls % (n - 1),
        Method::BetaShapley => calls - calls % (n + 1),
        _ => calls - calls % 2,
    }
}

/// Runs `method` with at least its [`least_calls`].
pub(crate) fn estimate(
    method: Method,
    game: &mut LayerGame,
    calls: usize,
) -> Result<Estimate, Error> {
    let enumerable = calls as f64 >= proper_coalitions(game.players());
    match method {
        Method::LeaveOneOut => leave_one_out::estimate(game),
        Method::Banzhaf if enumerable => exact::banzhaf(game),
        Method::Banzhaf => banzhaf::estimate(game, calls / 2),
        Method::BetaShapley if enumerable => beta::exact(game),
        Method::BetaShapley => beta::estimate(game, calls / (game.players() + 1)),
        Method::Exact => exact::shapley(game),
        _ if enumerable => exact::shapley(game),
        Method::S3Val => s3val::estimate(game, calls / 2),
        Method::Auto | Method::Permutation => {
            permutation::estimate(game, calls / (game.players() - 1))
        }
        Method::ShapleyUcb => ucb::estimate(game, calls / 2),
        Method::KernelShap => kernel_shap::estimate(game, calls / 2),
    }
}

/// Half the gap between a coalition's utility and its complement's. This odd part of a game has
/// the same Shapley and Banzhaf values as the whole.
fn odd_part(&[inside, outside]: &[f64; 2]) -> f64 {
    (inside - outside) / 2.0
}

fn add_to(total: &mut [f64], part: &[f64]) {
    total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
}
