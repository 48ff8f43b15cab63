//! From an estimate to intervals of each kind.

use std::fmt;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::oracle::Layer;
use crate::{Intervals, PlayerValue, Settings};

/// The kind of interval in a [`Valuation`](crate::Valuation).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum IntervalKind {
    /// Nothing was sampled, so each interval is a point.
    Exact,
    /// See [`Intervals::Sampled`].
    Sampled,
    /// See [`Intervals::Conformal`].
    Conformal,
    /// See [`Intervals::DistributionFree`].
    DistributionFree,
}

impl IntervalKind {
    pub(crate) fn of(settings: &Settings, exact: bool) -> Self {
        match settings.intervals {
            _ if exact => Self::Exact,
            Intervals::Sampled => Self::Sampled,
            Intervals::Conformal(_) => Self::Conformal,
            Intervals::DistributionFree { .. } => Self::DistributionFree,
        }
    }

    /// What must be true for such intervals to hold, as a sentence for a report.
    pub fn assumption(self) -> &'static str {
        match self {
            Self::Exact => {
                "Nothing was sampled: the values are exact if the utility is repeatable."
            }
            Self::Sampled => {
                "Assumes that the coalitions sampled are typical: a large gain or loss that none \
                 of them showed is not covered."
            }
            Self::Conformal => {
                "Assumes that errors here are exchangeable with those of the calibration markets. \
                 Too few calibration points for alpha leave an interval unbounded."
            }
            Self::DistributionFree => {
                "Assumes only that every utility lies in the stated range, and holds under early \
                 stopping."
            }
        }
    }
}

impl fmt::Display for IntervalKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exact => "exact",
            Self::Sampled => "sampled",
            Self::Conformal => "conformal",
            Self::DistributionFree => "distribution-free",
        })
    }
}

/// What an estimator knows about one layer's values.
pub(crate) struct Estimate {
    pub(crate) value: Vec<f64>,
    /// `None` when the values are exact.
    pub(crate) spread: Option<Spread>,
    pub(crate) tail: Option<Tail>,
}

impl Estimate {
    pub(crate) fn exact(value: Vec<f64>) -> Self {
        Self { value, spread: None, tail: None }
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.spread.is_none()
    }
}

/// The sampling error, as the sample shows it.
pub(crate) struct Spread {
    pub(crate) std_error: Vec<f64>,
    /// Degrees of freedom.
    pub(crate) freedom: f64,
}

impl Spread {
    /// From each player's sample variance of the estimate.
    ///
    /// A player whose large marginals are rare usually shows none of them, and so looks precise
    /// just when its estimate is too low. The others' large marginals stand in: no variance is
    /// taken to be below the mean over players. And a sample without any surprise is no proof that
    /// there is none, so then `unseen` is the standard error, or infinity if that is 0 too.
    pub(crate) fn new(variance: &[f64], freedom: f64, unseen: f64) -> Self {
        let mean = variance.iter().sum::<f64>() / variance.len() as f64;
        let floor = match mean.sqrt() {
            seen if seen > 1e-5 * unseen => seen,
            _ if unseen > 0.0 => unseen,
            _ => f64::INFINITY,
        };
        let std_error = variance.iter().map(|v| v.max(0.0).sqrt().max(floor)).collect();
        Self { std_error, freedom }
    }

    /// For means of `count` independent terms, from their sums and sums of squares. `surprise` is
    /// the size of the term to allow for if all were equal.
    pub(crate) fn of_means(sum: &[f64], squares: &[f64], count: usize, surprise: f64) -> Self {
        let m = count as f64;
        let variance = sum.iter().zip(squares).map(|(&s, &q)| variance_of_mean(s, q, count));
        Self::new(&variance.collect::<Vec<_>>(), m - 1.0, surprise / m)
    }
}

/// The sample variance of a mean of `count` terms. One term tells nothing.
pub(crate) fn variance_of_mean(sum: f64, squares: f64, count: usize) -> f64 {
    let (m, scatter) = (count as f64, squares - sum * sum / count as f64);
    match count {
        0 | 1 => f64::INFINITY,
        _ if scatter <= 1e-12 * squares => 0.0, // What is left is rounding.
        _ => scatter / (m * (m - 1.0)),
    }
}

/// A Bernstein inequality: with probability at least 1 − δ, and L = ln(4/δ), the true value is
/// within `deviation × √(2L) + jump × L` of `centre`.
pub(crate) struct Tail {
    pub(crate) centre: Vec<f64>,
    pub(crate) deviation: Vec<f64>,
    pub(crate) jump: f64,
}

impl Tail {
    fn ends(&self, player: usize, miss: f64) -> (f64, f64) {
        let log = (4.0 / miss).ln();
        let half = self.deviation[player] * (2.0 * log).sqrt() + self.jump * log;
        (self.centre[player] - half, self.centre[player] + half)
    }
}

/// The two-sided quantile of Student's t.
fn student(freedom: f64, alpha: f64) -> f64 {
    // Past 1,000 degrees of freedom the quantile barely moves, and gets slow to compute.
    let t = StudentsT::new(0.0, 1.0, freedom.min(1e3));
    t.map_or(f64::INFINITY, |t| -t.inverse_cdf(alpha / 2.0))
}

/// The layer's values, with the intervals that the settings ask for.
pub(crate) fn bound(
    estimate: &Estimate,
    layer: &Layer,
    settings: &Settings,
    miss: f64,
) -> Vec<PlayerValue> {
    let values = estimate.value.iter().copied();
    let Some(Spread { std_error, freedom }) = &estimate.spread else {
        let point = |value| PlayerValue { value, std_error: 0.0, lower: value, upper: value };
        return values.map(point).collect();
    };
    let quantile = student(*freedom, settings.alpha);
    let bounded = |(i, value): (usize, f64)| {
        let around = |half: f64| (value - half, value + half);
        let (lower, upper) = match &settings.intervals {
            Intervals::Sampled => around(quantile * std_error[i]),
            Intervals::Conformal(calibration) => {
                let kind = settings.types.as_ref().map_or(0, |types| types[layer.members[i]]);
                around(calibration.half_width(kind, settings.alpha))
            }
            Intervals::DistributionFree { low, high } => {
                // No marginal, and so no value, is larger than the range.
                let (range, tail) = (high - low, estimate.tail.as_ref());
                let (lower, upper) = tail.map_or((-range, range), |tail| tail.ends(i, miss));
                (lower.max(-range).min(value), upper.min(range).max(value))
            }
        };
        PlayerValue { value, std_error: std_error[i], lower, upper }
    };
    values.enumerate().map(bounded).collect()
}
