//! Sums of Shapley marginals over batches of orders or coalitions.
//!
//! The CPU works in f64 and gives the same bits on every machine. A GPU sums short blocks of rows
//! in f32 and the blocks in f64, so settle money on the CPU.
//!
//! ```
//! use core_compute::Device;
//! use core_compute::marginals::{BestScore, Orders, from_orders};
//!
//! // Two players and one query: the first scores higher, and the second's answer is worth more.
//! let (cpu, game) = (Device::cpu(), BestScore::new(1, &[0.9, 0.4], &[0.5, 1.0])?);
//! let orders = Orders { players: 2, orders: &[0, 1, 1, 0] };
//! let utilities = game.prefix_utilities(&cpu, &orders)?;
//! assert_eq!(utilities, [0.0, 0.5, 0.5, 0.0, 1.0, 0.5]);
//! assert_eq!(from_orders(&cpu, &orders, &utilities)?.sum, [0.0, 1.0]);
//! # Ok::<(), core_compute::Error>(())
//! ```

use kernels::batch::Contest;
pub use kernels::batch::{Masks, Orders, Sums, Weights};
use kernels::cpu::marginals as cpu;
#[cfg(feature = "gpu")]
use kernels::gpu::marginals as gpu;
use rayon::prelude::*;

use crate::device::Backend;
use crate::error::Check;
use crate::{Device, Error};

/// Sums each player's marginals: what the utility gains as the player joins each order.
///
/// `utilities` has `players + 1` entries for each order, from its empty prefix to its full one.
pub fn from_orders(device: &Device, orders: &Orders, utilities: &[f64]) -> Result<Sums, Error> {
    let check = Check("from_orders");
    check_orders(check, orders)?;
    check.length("utilities", utilities.len(), orders.orders.len() + orders.rows())?;
    let sums = match &device.0 {
        Backend::Cpu => cpu::from_orders(orders, utilities),
        #[cfg(feature = "gpu")]
        Backend::Gpu(on) => gpu::from_orders(&on.client(), orders, utilities)?,
    };
    finite_sums(check, sums, &[("utilities", utilities)])
}

/// Sums, for each player, every coalition's utility times a weight: `weights.members` where the
/// player is in the coalition and `weights.others` where not.
///
/// Over all coalitions of n players, `(s − 1)! (n − s)! / n!` and `−s! (n − s − 1)! / n!` for a
/// coalition of size s make the sums the Shapley values.
pub fn from_masks(
    device: &Device,
    masks: &Masks,
    utilities: &[f64],
    weights: &Weights,
) -> Result<Sums, Error> {
    let check = Check("from_masks");
    check_masks(check, masks)?;
    let columns = [
        ("utilities", utilities),
        ("weights.members", weights.members),
        ("weights.others", weights.others),
    ];
    for (name, column) in columns {
        check.length(name, column.len(), masks.rows())?;
    }
    let sums = match &device.0 {
        Backend::Cpu => cpu::from_masks(masks, utilities, weights),
        #[cfg(feature = "gpu")]
        Backend::Gpu(on) => gpu::from_masks(&on.client(), masks, utilities, weights)?,
    };
    finite_sums(check, sums, &columns)
}

/// A game in which the present player with the best score decides each query.
///
/// A coalition's utility is the mean over the queries of that player's payoff. Ties go to the
/// earlier player, a score of minus infinity never wins, and a query that nobody wins pays 0.
#[derive(Clone, Debug)]
pub struct BestScore(Contest);

impl BestScore {
    /// `scores` and `payoffs` each hold a row of `queries` numbers for every player.
    pub fn new(queries: usize, scores: &[f64], payoffs: &[f64]) -> Result<Self, Error> {
        let check = Check("BestScore::new");
        check.that(!scores.is_empty() && scores.len().is_multiple_of(queries), || {
            format!("{} scores do not make one or more rows of {queries} queries", scores.len())
        })?;
        check.length("payoffs", payoffs.len(), scores.len())?;
        check.finite("payoffs", payoffs)?;
        if let Some(at) = scores.iter().position(|score| score.is_nan()) {
            return check.fail(format!("scores[{at}] is NaN; use minus infinity for no score"));
        }
        Ok(Self(Contest::new(queries, scores, payoffs)))
    }

    /// The number of players.
    pub fn players(&self) -> usize {
        self.0.players()
    }

    /// The utility of each coalition.
    pub fn utilities(&self, device: &Device, masks: &Masks) -> Result<Vec<f64>, Error> {
        let check = Check("BestScore::utilities");
        self.check_players(check, masks.players)?;
        check_masks(check, masks)?;
        match &device.0 {
            Backend::Cpu => Ok(cpu::coalition_utilities(&self.0, masks)),
            #[cfg(feature = "gpu")]
            Backend::Gpu(on) => Ok(gpu::coalition_utilities(&on.client(), &self.0, masks)?),
        }
    }

    /// The utilities of each order's `players + 1` prefixes, as [`from_orders`] takes them.
    pub fn prefix_utilities(&self, device: &Device, orders: &Orders) -> Result<Vec<f64>, Error> {
        let check = Check("BestScore::prefix_utilities");
        self.check_players(check, orders.players)?;
        check_orders(check, orders)?;
        match &device.0 {
            Backend::Cpu => Ok(cpu::prefix_utilities(&self.0, orders)),
            #[cfg(feature = "gpu")]
            Backend::Gpu(on) => Ok(gpu::prefix_utilities(&on.client(), &self.0, orders)?),
        }
    }

    fn check_players(&self, check: Check, players: usize) -> Result<(), Error> {
        check.that(players == self.players(), || {
            format!("the batch has {players} players and the game has {}", self.players())
        })
    }
}

fn check_orders(check: Check, &Orders { players, orders }: &Orders) -> Result<(), Error> {
    check.that(players > 0 && orders.len().is_multiple_of(players), || {
        format!("{} entries do not make orders of {players} players", orders.len())
    })?;
    // n entries that leave none of n players unseen are a permutation.
    let is_permutation = |seen: &mut Vec<bool>, order: &[u32]| {
        let seen = seen.as_mut_slice();
        seen.fill(false);
        let mut mark = |player: u32| {
            if let Some(seen) = seen.get_mut(player as usize) {
                *seen = true;
            }
        };
        // Reading eight entries before marking any takes half the time of one by one.
        let (eights, rest) = order.as_chunks::<8>();
        for &eight in eights {
            eight.into_iter().for_each(&mut mark);
        }
        rest.iter().copied().for_each(mark);
        seen.iter().fold(true, |all, &seen| all & seen)
    };
    let rows = orders.par_chunks(players).with_min_len((1 << 15) / players + 1);
    match rows.map_init(|| vec![false; players], is_permutation).position_first(|ok| !ok) {
        Some(row) => check.fail(format!("order {row} is not a permutation of 0..{players}")),
        None => Ok(()),
    }
}

fn check_masks(check: Check, masks: &Masks) -> Result<(), Error> {
    let &Masks { players, words } = masks;
    check.that(players > 0 && words.len().is_multiple_of(masks.width()), || {
        format!("{} words do not make masks of {players} players", words.len())
    })?;
    let spare = !(u64::MAX >> (63 - (players - 1) % 64));
    match words.chunks(masks.width()).position(|row| row[row.len() - 1] & spare != 0) {
        Some(row) => check.fail(format!("mask {row} has a bit set beyond its {players} players")),
        None => Ok(()),
    }
}

/// A NaN or an infinity among the inputs shows in the sums, so only then are the inputs searched.
fn finite_sums(check: Check, sums: Sums, inputs: &[(&str, &[f64])]) -> Result<Sums, Error> {
    if sums.squares.iter().all(|total| total.is_finite()) {
        return Ok(sums);
    }
    inputs.iter().try_for_each(|(name, input)| check.finite(name, input))?;
    check.fail("the sums of squares overflow; scale the utilities down".into())
}
