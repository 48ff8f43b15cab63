//! A target's log-probability and its row's entropy, from logits.
//!
//! Forward reads the logits once. Backward reads them once and writes their gradient once. A row
//! with a set of allowed tokens reads only those.

use std::f32::consts::LOG2_E;
use std::f64::consts::LN_2;
use std::mem::MaybeUninit;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::rows_per_task;
use super::simd::{exp2_in_range, load_or, prefetch_next_page};
use crate::batch::{NEGLIGIBLE, Stats, Targets};

/// Logits summed in f32 before the sum moves to f64. They stay in L1 between their two readings.
const BLOCK: usize = 1024;

/// The statistics of each row of `[rows, width]` logits.
pub fn forward(logits: &[f32], width: usize, targets: &Targets) -> Vec<Stats> {
    let rows = logits.par_chunks_exact(width).enumerate().with_min_len(rows_per_task(width));
    rows.map_init(Vec::new, |picked, (row, logits)| {
        let softmax = match targets.allowed(row) {
            None => Softmax::of(logits, targets.temperature),
            Some(ids) => Softmax::of(pick(logits, ids, picked), targets.temperature),
        };
        softmax.stats(logits[targets.tokens[row] as usize])
    })
    .collect()
}

/// The gradient of the logits, given that of the first two of each row's `stats`.
pub fn backward(
    logits: &[f32],
    width: usize,
    targets: &Targets,
    stats: &[Stats],
    grad: &[Stats],
) -> Vec<f32> {
    let len = targets.rows() * width;
    assert_eq!(logits.len(), len);
    // Zeroing this first would add half again to the memory traffic.
    let mut out = Vec::with_capacity(len);
    let rows = out.spare_capacity_mut()[..len].par_chunks_exact_mut(width);
    let rows = rows.zip(logits.par_chunks_exact(width)).enumerate();
    rows.with_min_len(rows_per_task(width)).for_each_init(
        Vec::new,
        |picked, (row, (out, logits))| {
            let slope = Slope::new(stats[row], grad[row], targets.temperature);
            let out = match targets.allowed(row) {
                None => Arch::new().dispatch(Write { slope, logits, out }),
                Some(ids) => {
                    slope.replace(pick(logits, ids, picked));
                    out.fill(MaybeUninit::new(0.0));
                    // SAFETY: just filled.
                    let out = unsafe { out.assume_init_mut() };
                    ids.iter().zip(&*picked).for_each(|(&id, &dx)| out[id as usize] = dx);
                    out
                }
            };
            out[targets.tokens[row] as usize] += slope.at_target;
        },
    );
    // SAFETY: the rows cover `..len`, and both arms above write all of a row.
    unsafe { out.set_len(len) };
    out
}

fn pick<'a>(logits: &[f32], ids: &[u32], picked: &'a mut Vec<f32>) -> &'a mut [f32] {
    picked.clear();
    picked.extend(ids.iter().map(|&id| logits[id as usize]));
    picked
}

/// An online softmax. With `z = (logit - peak) / temperature`, `sum` is `Σ e^z` and `moment` is
/// `Σ z e^z`, so the entropy is `ln sum - moment / sum`.
#[derive(Clone, Copy)]
pub(super) struct Softmax {
    /// The inverse of the temperature.
    scale: f32,
    peak: f32,
    sum: f64,
    moment: f64,
}

impl Softmax {
    pub(super) fn of(logits: &[f32], temperature: f32) -> Self {
        // A finite first peak keeps `logit - peak` from being NaN where logits are minus infinity.
        let softmax = Self { scale: temperature.recip(), peak: f32::MIN, sum: 0.0, moment: 0.0 };
        Arch::new().dispatch(Absorb { softmax, logits })
    }

    /// The softmax over the logits of both.
    #[cfg(feature = "matmul")]
    pub(super) fn merge(mut self, mut other: Self) -> Self {
        self.raise(other.peak);
        other.raise(self.peak);
        Self { sum: self.sum + other.sum, moment: self.moment + other.moment, ..self }
    }

    pub(super) fn stats(self, target_logit: f32) -> Stats {
        // The peak itself weighs 1, so a smaller sum means that every logit was minus infinity.
        let log_sum = if self.sum < 0.5 { f64::NAN } else { self.sum.ln() };
        let log_prob = self.shift(target_logit, self.peak) - log_sum;
        [log_prob as f32, (log_sum - self.moment / self.sum) as f32, self.peak, log_sum as f32]
    }

    /// A higher peak adds the same `d < 0` to every `z`.
    #[inline(always)]
    fn raise(&mut self, peak: f32) {
        if peak > self.peak {
            if self.sum != 0.0 {
                let d = self.shift(self.peak, peak);
                self.moment = d.exp() * (self.moment + d * self.sum);
                self.sum *= d.exp();
            }
            self.peak = peak;
        }
    }

    #[inline(always)]
    fn shift(self, logit: f32, peak: f32) -> f64 {
        (f64::from(logit) - f64::from(peak)) * f64::from(self.scale)
    }

    /// Adds a vector of logits, none above the peak, to a `sum` and a `moment` in base 2.
    #[inline(always)]
    fn add<S: Simd>(self, simd: S, x: S::f32s, [sum, moment]: [S::f32s; 2]) -> [S::f32s; 2] {
        let z = simd.sub_f32s(x, simd.splat_f32s(self.peak));
        let z = simd.mul_f32s(z, simd.splat_f32s(self.scale * LOG2_E));
        // A weight of 2^-100 is as good as 0, and keeps `0 * -inf` out of the moment. Unlike
        // `max`, this lets a NaN through on every processor.
        let floor = simd.splat_f32s(-100.0);
        let z = simd.select_f32s(simd.less_than_f32s(z, floor), floor, z);
        let weight = exp2_in_range(simd, z);
        [simd.add_f32s(sum, weight), simd.mul_add_e_f32s(weight, z, moment)]
    }
}

struct Absorb<'a> {
    softmax: Softmax,
    logits: &'a [f32],
}

impl WithSimd for Absorb<'_> {
    type Output = Softmax;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Softmax {
        let Self { mut softmax, logits } = self;
        for block in logits.chunks(BLOCK) {
            let (vectors, tail) = S::as_simd_f32s(block);
            let last = load_or(simd, tail, f32::NEG_INFINITY);
            let (fours, rest) = vectors.as_chunks();
            let mut top = last;
            for &[a, b, c, d] in fours {
                top = simd.max_f32s(top, simd.max_f32s(simd.max_f32s(a, b), simd.max_f32s(c, d)));
            }
            for &x in rest {
                top = simd.max_f32s(top, x);
            }
            softmax.raise(simd.reduce_max_f32s(top));

            let mut totals = [simd.splat_f32s(0.0); 2];
            for x in vectors {
                prefetch_next_page(x);
                totals = softmax.add(simd, *x, totals);
            }
            if !tail.is_empty() {
                totals = softmax.add(simd, last, totals);
            }
            softmax.sum += f64::from(simd.reduce_sum_f32s(totals[0]));
            softmax.moment += f64::from(simd.reduce_sum_f32s(totals[1])) * LN_2;
        }
        softmax
    }
}

/// The gradient of a row's logits. With `a` and `b` the gradients of the log-probability and the
/// entropy `H`, it is `(a [token is the target] - p (a + b (ln p + H))) / temperature`.
#[derive(Clone, Copy)]
pub(super) struct Slope {
    scale: f32,
    peak: f32,
    log_sum: f32,
    /// Every token gets `p (constant + linear ln p)`.
    constant: f32,
    linear: f32,
    /// What the target gets besides.
    pub(super) at_target: f32,
}

impl Slope {
    pub(super) fn new(stats: Stats, grad: Stats, temperature: f32) -> Self {
        let ([_, entropy, peak, log_sum], scale) = (stats, temperature.recip());
        let (a, b) = (grad[0] * scale, grad[1] * scale);
        Self { scale, peak, log_sum, constant: -(a + b * entropy), linear: -b, at_target: a }
    }

    /// Replaces logits by their gradient, less `at_target`.
    pub(super) fn replace(self, logits: &mut [f32]) {
        Arch::new().dispatch(Replace { slope: self, logits });
    }

    #[inline(always)]
    fn at<S: Simd>(self, simd: S, x: S::f32s) -> S::f32s {
        let below = simd.sub_f32s(x, simd.splat_f32s(self.peak));
        let log_p =
            simd.mul_add_e_f32s(below, simd.splat_f32s(self.scale), simd.splat_f32s(-self.log_sum));
        let floor = simd.splat_f32s(NEGLIGIBLE);
        let negligible = simd.less_than_f32s(log_p, floor);
        let log_p = simd.select_f32s(negligible, floor, log_p);
        let p = exp2_in_range(simd, simd.mul_f32s(log_p, simd.splat_f32s(LOG2_E)));
        let p = simd.select_f32s(negligible, simd.splat_f32s(0.0), p);
        let (constant, linear) = (simd.splat_f32s(self.constant), simd.splat_f32s(self.linear));
        simd.mul_f32s(p, simd.mul_add_e_f32s(linear, log_p, constant))
    }
}

struct Replace<'a> {
    slope: Slope,
    logits: &'a mut [f32],
}

impl WithSimd for Replace<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (vectors, tail) = S::as_mut_simd_f32s(self.logits);
        for x in vectors {
            *x = self.slope.at(simd, *x);
        }
        let last = self.slope.at(simd, simd.partial_load_f32s(tail));
        simd.partial_store_f32s(tail, last);
    }
}

/// As [`Replace`], into fresh memory, which it returns written.
struct Write<'a> {
    slope: Slope,
    logits: &'a [f32],
    out: &'a mut [MaybeUninit<f32>],
}

impl<'a> WithSimd for Write<'a> {
    type Output = &'a mut [f32];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> &'a mut [f32] {
        let Self { slope, logits, out } = self;
        let (vectors, tail) = S::as_simd_f32s(logits);
        let (body, rest) = out.split_at_mut(logits.len() - tail.len());
        for (out, x) in body.chunks_exact_mut(S::F32_LANES).zip(vectors) {
            prefetch_next_page(x);
            prefetch_next_page(out.as_ptr());
            out.write_copy_of_slice(bytemuck::cast_slice(&[slope.at(simd, *x)]));
        }
        let last = slope.at(simd, simd.partial_load_f32s(tail));
        simd.partial_store_f32s(rest.write_copy_of_slice(tail), last);
        // SAFETY: the loop wrote all of `body`, and the line above all of `rest`.
        unsafe { out.assume_init_mut() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::simd::on_every_width;
    use crate::twin::log_prob::Row;

    #[test]
    fn every_vector_width_matches_the_twin() {
        let mut logits: Vec<_> = (0..BLOCK + 77).map(|i| (i as f32).sin() * 6.0).collect();
        logits[5] = f32::NEG_INFINITY;
        let wide: Vec<_> = logits.iter().map(|&x| f64::from(x)).collect();
        let twin = Row { logits: &wide, target: 0, temperature: 1.0, allowed: None };
        let close = |(&found, expected): (&f32, f64)| (f64::from(found) - expected).abs() < 2e-6;

        let softmax = Softmax::of(&[], 1.0);
        on_every_width!(Absorb { softmax, logits: &logits }, |softmax: Softmax| {
            assert!(softmax.stats(logits[0]).iter().zip(twin.forward()).all(close));
        });
        let stats = Softmax::of(&logits, 1.0).stats(logits[0]);
        let slope = Slope::new(stats, [0.0, 1.0, 0.0, 0.0], 1.0);
        let fresh = || vec![MaybeUninit::new(f32::NAN); logits.len()];
        on_every_width!(
            Write { slope, logits: &logits, out: &mut fresh() },
            |out: &mut [f32]| {
                assert!(out.iter().zip(twin.backward([0.0, 1.0])).all(close));
            }
        );
    }
}
