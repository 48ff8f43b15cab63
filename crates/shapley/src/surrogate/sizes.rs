//! Smooth functions of coalition size.

use std::array::from_fn;

/// Coefficients in a spline over sizes.
pub(super) const KNOTS: usize = 5;

pub(super) type Spline = [f64; KNOTS];

/// Sizes are pooled into this many bands for local means, whatever the number of players.
const BANDS: usize = 33;

/// The sizes 0 to n/2, of which 2 and above are modelled.
pub(crate) struct Sizes {
    pub(super) players: usize,
    /// From 0 at size 2 to 1 at n/2. Small sizes lie far apart, as games change fastest there.
    pub(super) position: Vec<f64>,
}

impl Sizes {
    pub(super) fn new(players: usize) -> Self {
        let n = players as f64;
        let stretch = |s: f64| (1.0 - s / n).sqrt().sqrt() - (s / n).sqrt().sqrt();
        let first = stretch(2.0).max(1e-9);
        let position = (0..=players / 2).map(|s| 1.0 - stretch(s.max(2) as f64) / first).collect();
        Self { players, position }
    }

    pub(super) fn len(&self) -> usize {
        self.position.len()
    }

    /// The chance that a given player is in a coalition of this size.
    pub(super) fn density(&self, size: usize) -> f64 {
        size as f64 / self.players as f64
    }

    /// The variance of a sum of effects over a coalition of this size, per unit of their squares.
    pub(super) fn leverage(&self, size: usize) -> f64 {
        let size = size.max(1);
        self.density(size) * (self.players - size) as f64 / (self.players - 1) as f64
    }

    /// The uniform quadratic B-splines at this size.
    pub(super) fn basis(&self, size: usize) -> Spline {
        let x = self.position[size] * (KNOTS - 2) as f64;
        from_fn(|knot| match (x + 0.5 - knot as f64).abs() {
            d if d < 0.5 => 0.75 - d * d,
            d => 0.5 * (1.5 - d).max(0.0).powi(2),
        })
    }

    /// At each size, the ratio of totals to counts over its neighbours. `sums` holds a total and a
    /// count for each size, and the window widens until it holds a count of 12.
    pub(crate) fn local_mean(&self, sums: &[(f64, f64)]) -> Vec<f64> {
        let band = |position: &f64| (position * (BANDS - 1) as f64).round() as usize;
        let mut bands = [(0.0, 0.0); BANDS];
        for (position, (total, count)) in self.position.iter().zip(sums) {
            bands[band(position)].0 += total;
            bands[band(position)].1 += count;
        }
        let around = |centre: usize| {
            let mut reach = 5.0_f64;
            loop {
                let (mut total, mut count) = (0.0, 0.0);
                for (at, band) in bands.iter().enumerate() {
                    let weight = (1.0 - (at.abs_diff(centre) as f64 / reach).powi(2)).max(0.0);
                    total += weight * weight * band.0;
                    count += weight * weight * band.1;
                }
                if count >= 12.0 || reach > 4.0 * BANDS as f64 {
                    return total / count.max(1e-9);
                }
                reach *= 1.5;
            }
        };
        let mut means = [None; BANDS];
        self.position
            .iter()
            .map(band)
            .map(|at| *means[at].get_or_insert_with(|| around(at)))
            .collect()
    }

    /// The cubic smoothing spline through noisy means that is 0 at n/2, as an odd part's mean is.
    /// `means` holds a mean and its precision for each size, in units where the data are near 1.
    /// Gives the curve and its posterior variance.
    pub(super) fn curve(&self, means: &[(f64, f64)], roughness: f64) -> Vec<(f64, f64)> {
        // The Kalman filter runs outward from n/2; this is Bryson and Frazier's pass back.
        let (mut curve, mut r, mut w) = (vec![(0.0, 0.0); self.len()], [0.0; 2], [0.0; 3]);
        for step in self.filter(means, roughness).0.iter().rev() {
            let [p0, p1, _] = step.covariance;
            let (keep, pull) = (1.0 - p0 * step.trust, -p1 * step.trust);
            r[0] = step.surprise * step.trust + keep * r[0] + pull * r[1];
            w[0] = step.trust + keep * keep * w[0] + 2.0 * keep * pull * w[1] + pull * pull * w[2];
            w[1] = keep * w[1] + pull * w[2];
            let variance = p0 - p0 * p0 * w[0] - 2.0 * p0 * p1 * w[1] - p1 * p1 * w[2];
            curve[step.size] = (step.level + p0 * r[0] + p1 * r[1], variance.max(0.0));
            let d = step.gap;
            r[1] += d * r[0];
            w = [w[0], w[1] + d * w[0], w[2] + 2.0 * d * w[1] + d * d * w[0]];
        }
        curve
    }

    /// The roughness under which `means` are likeliest.
    pub(super) fn roughness(&self, means: &[(f64, f64)]) -> f64 {
        let grid = (-6..=6).map(|power| 10f64.powi(power));
        let scored = grid.map(|roughness| (self.filter(means, roughness).1, roughness));
        scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |(_, roughness)| roughness)
    }

    /// The state is the curve and its slope, which is a Brownian motion. Also gives the deviance.
    fn filter(&self, means: &[(f64, f64)], roughness: f64) -> (Vec<Step>, f64) {
        let (mut level, mut slope, mut p) = (0.0, 0.0, [0.0, 0.0, 10.0 + roughness]);
        let (mut steps, mut deviance, mut last) = (Vec::with_capacity(self.len()), 0.0, 1.0);
        for size in (2..self.len()).rev().filter(|size| 2 * size != self.players) {
            let (d, (mean, precision)) = (last - self.position[size], means[size]);
            last = self.position[size];
            level += d * slope;
            p = [
                p[0] + 2.0 * d * p[1] + d * d * p[2] + roughness * d * d * d / 3.0,
                p[1] + d * p[2] + roughness * d * d / 2.0,
                p[2] + roughness * d,
            ];
            let (surprise, shrink) = (mean - level, 1.0 / (1.0 + precision * p[0]));
            let trust = precision * shrink;
            steps.push(Step { size, gap: d, level, covariance: p, surprise, trust });
            deviance += surprise * surprise * trust - shrink.ln();
            level += p[0] * trust * surprise;
            slope += p[1] * trust * surprise;
            p = [p[0] * shrink, p[1] * shrink, (p[2] - p[1] * p[1] * trust).max(0.0)];
        }
        (steps, deviance)
    }
}

/// The filter's forecast for one size.
struct Step {
    size: usize,
    gap: f64,
    level: f64,
    /// Of level with level, level with slope, and slope with slope.
    covariance: [f64; 3],
    /// The mean seen, less the forecast.
    surprise: f64,
    /// One over the variance of that.
    trust: f64,
}
