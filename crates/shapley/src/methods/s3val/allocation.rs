//! How calls are shared among coalition sizes.
//!
//! A size whose residuals have variance σ² adds `σ² × mean square weight / pairs` to the mean
//! squared error. Neyman's rule, pairs in proportion to the root of that product, minimises it.

use std::iter::successors;

use super::cross_fit::CrossFit;
use super::sample::{Sample, Stratum};
use crate::Allocation;
use crate::surrogate::{Hints, residual_variance};

/// The part of the calls that stays on the fixed rule, so that a misleading start starves no size.
const KEPT: f64 = 0.2;

/// The part of the pairs that the pilot takes.
const PILOT: f64 = 1.0 / 16.0;

/// The numbers of pairs after which the shares are chosen again. They never depend on the cap, so a
/// larger cap still extends a smaller one.
pub(super) fn turns(allocation: Allocation, players: usize) -> impl Iterator<Item = usize> {
    let first = match allocation {
        Allocation::Fixed => None,
        Allocation::Pilot => Some((8 * players).max(640)),
        Allocation::Adaptive => Some((3 * players / 2).max(64)),
    };
    successors(first, |turn| Some(2 * turn))
}

/// Neyman's rule for a variance halfway, on a log scale, between that of noise, which is the same
/// at every size, and that of a sum of the players' own effects, which grows as s (n − s).
pub(super) fn fixed(sample: &Sample) -> Vec<f64> {
    let share = |stratum: &Stratum| {
        let scale = stratum.mean_square_weight().sqrt() / stratum.sides;
        stratum.sides * scale.sqrt()
    };
    normalised(sample.strata.iter().map(share).collect())
}

/// Sets the first few pairs of each size aside as the pilot, and follows their residuals.
pub(super) fn from_pilot(sample: &mut Sample, hints: &Hints) -> Vec<f64> {
    let mut owed = 0.0;
    for stratum in &mut sample.strata {
        owed += PILOT * stratum.len() as f64;
        // At least one pair must be left to stand for the size.
        stratum.pilot = (owed as usize).clamp(stratum.pilot, stratum.len() - 1);
        owed -= stratum.pilot as f64;
    }
    let pilot = sample.strata.iter().flat_map(|stratum| stratum.rows().take(stratum.pilot));
    let (rows, odd): (Vec<_>, Vec<_>) = pilot.unzip();
    neyman(sample, &residual_variance(hints, &rows, &odd))
}

/// Follows all residuals so far. As in the paper, a player counts for `1 + width + closeness`: its
/// standard error over the mean one, and how near it is to not being paid, from 0 to 1.
pub(super) fn adaptive(sample: &Sample, hints: &Hints, fit: &CrossFit, caution: f64) -> Vec<f64> {
    let errors = &fit.spread.std_error;
    let mean_error = errors.iter().sum::<f64>() / errors.len() as f64;
    let focus = fit.value.iter().zip(errors).map(|(value, error)| {
        1.0 + error / mean_error + (-0.5 * (value / error - caution).powi(2)).exp()
    });
    let focus = normalised(focus.collect());

    let mut residuals = fit.residuals.iter();
    let mut squares = vec![(0.0, 0.0); 2];
    for stratum in &sample.strata {
        let (member, other) = stratum.weights();
        let terms = stratum.rows().zip(residuals.by_ref()).map(|((row, _), residual)| {
            let inside: f64 = row.members.members().map(|player| focus[player]).sum();
            residual * residual * (inside * member * member + (1.0 - inside) * other * other)
        });
        let total = terms.sum::<f64>() / stratum.mean_square_weight();
        squares.push(if stratum.is_full() { (0.0, 0.0) } else { (total, stratum.len() as f64) });
    }
    neyman(sample, &hints.sizes().local_mean(&squares))
}

/// `variance` is indexed by size.
fn neyman(sample: &Sample, variance: &[f64]) -> Vec<f64> {
    let share = |stratum: &Stratum| (variance[stratum.size] * stratum.mean_square_weight()).sqrt();
    let best = normalised(sample.strata.iter().map(share).collect());
    best.iter().zip(fixed(sample)).map(|(best, fixed)| (1.0 - KEPT) * best + KEPT * fixed).collect()
}

/// Weights that sum to 1, or zeros if they cannot.
fn normalised(weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|w| if total.is_normal() { w / total } else { 0.0 }).collect()
}
