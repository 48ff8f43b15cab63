//! The formulas of StarPO, as pure functions of episodes and numbers. Every std has the n − 1
//! divisor.

pub mod advantage;
pub(crate) mod filter;
pub mod loss;
pub(crate) mod reward;
pub(crate) mod schedule;

/// `None` for no values: a mean of nothing is not zero.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), x| (sum + x, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// Exactly 0 for equal values, and for fewer than two.
pub(crate) fn std(values: &[f64]) -> f64 {
    let shifted = || values.iter().map(|x| x - values[0]);
    let centre = mean(shifted()).unwrap_or_default();
    (shifted().map(|x| (x - centre).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64)
        .abs()
        .sqrt()
}
