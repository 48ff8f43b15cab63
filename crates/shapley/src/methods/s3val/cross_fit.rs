//! The estimate from a sample: each fold's surrogate, corrected by the pairs held out from it.
//!
//! Take a size with N pairs, m of them drawn, c of those counted and h of those in the fold. Given
//! the training pairs, the held-out ones are a uniform sample of the N − m + h others. So the
//! surrogate's exact term, plus `a × residual` weighted 1/N on training pairs and (N − m + h)/(N h)
//! on held-out ones, is unbiased for the size. The folds are averaged with weights h/c.

use rayon::prelude::*;

use super::sample::{Sample, Stratum};
use crate::intervals::{Spread, Tail};
use crate::methods::{LayerGame, add_to};
use crate::surrogate::{Hints, Row, Surrogate};
use crate::{Coalitions, Error};

/// Standard errors are raised by this factor, for the covariance between folds that share training
/// pairs and for residuals with heavy tails.
const ALLOWANCE: f64 = 1.1;

pub(super) struct CrossFit {
    pub(super) value: Vec<f64>,
    pub(super) spread: Spread,
    /// The error on each pair when it was held out, or 0 if it never was.
    pub(super) residuals: Vec<f64>,
}

/// One pair of the sample.
struct Pair<'a> {
    row: Row<'a>,
    odd: f64,
    stratum: &'a Stratum,
    /// `None` for the pilot and for enumerated sizes, which always train.
    fold: Option<usize>,
}

/// The pairs by rising size, with the counted ones dealt round the folds.
fn deal(sample: &Sample, folds: usize) -> Vec<Pair<'_>> {
    let mut dealer = (0..folds).cycle();
    let mut pairs = Vec::new();
    for stratum in &sample.strata {
        for (at, (row, odd)) in stratum.rows().enumerate() {
            let fold = if at < stratum.pilot || stratum.is_full() { None } else { dealer.next() };
            pairs.push(Pair { row, odd, stratum, fold });
        }
    }
    pairs
}

/// What one fold adds to the estimate.
struct Fold {
    /// The surrogate's exact terms.
    value: Vec<f64>,
    /// Each pair's residual, and its weight.
    terms: Vec<(f64, f64)>,
}

fn fit_fold(pairs: &[Pair], hints: &Hints, fold: usize) -> Fold {
    let is_held = |pair: &Pair| pair.fold == Some(fold);
    let mut held = vec![0.0; hints.players() / 2 + 1];
    let mut shares = held.clone();
    for Pair { stratum, .. } in pairs.iter().filter(|pair| is_held(pair)) {
        held[stratum.size] += 1.0;
        shares[stratum.size] += stratum.sides / stratum.counted() as f64;
    }
    let training = pairs.iter().filter(|pair| !is_held(pair));
    let (rows, odd): (Vec<_>, Vec<_>) = training.map(|pair| (pair.row, pair.odd)).unzip();
    let surrogate = Surrogate::fit(hints, &rows, &odd);

    let term = |pair: &Pair| {
        let (stratum, held) = (pair.stratum, held[pair.row.size]);
        let weight = match is_held(pair) {
            true => 1.0 - (stratum.len() as f64 - held) / stratum.room,
            false => held / stratum.room,
        };
        (pair.odd - surrogate.predict(pair.row), weight / stratum.counted() as f64)
    };
    Fold { value: surrogate.values(&shares), terms: pairs.iter().map(term).collect() }
}

/// `settled` is the part of each value that is already exact.
pub(super) fn cross_fit(
    game: &LayerGame,
    sample: &Sample,
    hints: &Hints,
    settled: &[f64],
) -> Result<CrossFit, Error> {
    // With few pairs a player, the surrogate misses the held-out ones more.
    let folds = if sample.len() < 14 * game.players() { 10 } else { 5 };
    let pairs = deal(sample, folds);
    let folds = folds.min(pairs.iter().filter(|pair| pair.fold.is_some()).count());
    let fits: Vec<Fold> = (0..folds).into_par_iter().map(|k| fit_fold(&pairs, hints, k)).collect();

    let mut value = settled.to_vec();
    fits.iter().for_each(|fit| add_to(&mut value, &fit.value));
    let term = |(at, pair): (usize, &Pair)| match pair.stratum.is_full() {
        true => pair.odd / pair.stratum.room,
        false => fits.iter().map(|fit| fit.terms[at].0 * fit.terms[at].1).sum(),
    };
    add_to(&mut value, &weigh(game, &pairs, pairs.iter().enumerate().map(term))?.sum);

    let residual = |(at, pair): (usize, &Pair)| pair.fold.map_or(0.0, |k| fits[k].terms[at].0);
    let residuals: Vec<f64> = pairs.iter().enumerate().map(residual).collect();
    let spread = spread(game, &pairs, &residuals)?;
    Ok(CrossFit { value, spread, residuals })
}

/// The variance of a stratified sample without replacement, from the held-out residuals. Its
/// degrees of freedom are Satterthwaite's, and so are few when a few pairs hold most of it.
fn spread(game: &LayerGame, pairs: &[Pair], residuals: &[f64]) -> Result<Spread, Error> {
    let gain = |stratum: &Stratum| {
        let unseen = 1.0 - stratum.len() as f64 / stratum.room;
        (unseen * (1.0 - stratum.pilot as f64 / stratum.room)).sqrt() / stratum.counted() as f64
    };
    let terms = pairs.iter().zip(residuals).map(|(pair, r)| ALLOWANCE * gain(pair.stratum) * r);
    let variance = weigh(game, pairs, terms)?.squares;

    let effect = |pair: &Pair| gain(pair.stratum) * pair.stratum.mean_square_weight().sqrt();
    let parts = pairs.iter().zip(residuals).map(|(pair, r)| (effect(pair) * r).powi(2));
    let (sum, squares) = parts.fold((0.0, 0.0), |(sum, squares), q| (sum + q, squares + q * q));
    let freedom = if squares > 0.0 { (sum * sum / squares).max(2.0) } else { 2.0 };
    let unseen = pairs.iter().map(effect).fold(0.0, f64::max) * game.surprise();
    Ok(Spread::new(&variance, freedom, unseen))
}

/// Bernstein's inequality round the plain stratified mean, in which the surrogate plays no part.
/// Given the pilot the counts are fixed, drawing without replacement is no worse than with
/// (Hoeffding, 1963), and the odd part is at most half the range of the utility.
pub(super) fn tail(game: &LayerGame, sample: &Sample, settled: &[f64]) -> Result<Tail, Error> {
    let pairs = deal(sample, 1);
    let term = |Pair { odd, stratum, fold, .. }: &Pair| match fold {
        Some(_) => odd * (1.0 - stratum.pilot as f64 / stratum.room) / stratum.counted() as f64,
        None => odd / stratum.room,
    };
    let mut centre = weigh(game, &pairs, pairs.iter().map(term))?.sum;
    add_to(&mut centre, settled);

    let (low, high) = game.settings.utility_range();
    let (mut variance, mut largest) = (0.0, 0.0_f64);
    for stratum in sample.strata.iter().filter(|stratum| !stratum.is_full()) {
        variance += stratum.mean_square_weight() / stratum.counted() as f64;
        largest = largest.max(stratum.weights().0 / stratum.counted() as f64);
    }
    let deviation = vec![(high - low) / 2.0 * variance.sqrt(); centre.len()];
    Ok(Tail { centre, deviation, jump: 2.0 / 3.0 * (high - low) * largest })
}

/// Each player's sum of `sides × a_i × term` over the pairs, and of its squares.
fn weigh(
    game: &LayerGame,
    pairs: &[Pair],
    terms: impl Iterator<Item = f64>,
) -> Result<core_compute::marginals::Sums, Error> {
    let mut masks = Coalitions::new(game.players());
    pairs.iter().for_each(|pair| masks.push_words(pair.row.members.words()));
    game.sums(&masks, &terms.collect::<Vec<_>>(), |at| pairs[at].stratum.weights())
}
