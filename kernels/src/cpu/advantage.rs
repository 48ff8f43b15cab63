//! Advantage estimation over ragged batches.
//!
//! GAE is usually written with two carried values, the next token's `V` and `A`. They only ever
//! appear as `S = γ V + γ λ A`, so one recurrence is enough:
//!
//! ```text
//! target = r + S⁺        A = target - V        S = γ λ target + γ (1 - λ) V
//! ```
//!
//! Each token thus maps `S⁺` to `S` by `gain · S⁺ + offset`, and a masked token is the identity.
//! Such maps compose, so a vector of tokens takes `log₂ lanes` steps rather than one a token.

use std::ops::Range;

use pulp::{Arch, Scalar, Simd, WithSimd};
use rayon::prelude::*;

use super::rows_per_task;
use super::simd::widen;
use crate::batch::{Episodes, Estimates, Normalisation};
use crate::spread::Spread;

/// Whitening sums this many values to a task.
const BLOCK: usize = 1 << 15;

/// Generalised advantage estimation over the masked-in tokens.
pub fn gae(episodes: &Episodes, gamma: f32, lambda: f32) -> Estimates {
    estimate(episodes, |span, advantages, targets| {
        Scan::new(episodes, span, gamma, lambda).run(advantages, targets);
    })
}

/// GAE over the ends of turns, then within each turn with that target as its last reward.
pub fn bi_level_gae(
    episodes: &Episodes,
    turn_ends: &[bool],
    gamma: f32,
    lambda: f32,
    turn_gamma: f32,
) -> Estimates {
    estimate(episodes, |span, advantages, targets| {
        let (ends, tokens) = (&turn_ends[span.clone()], Scan::new(episodes, span, gamma, lambda));
        Scan { mask: ends, gamma: turn_gamma, ..tokens }.run(advantages, targets);
        let last = |((&end, &target), &reward)| if end { target } else { reward };
        let rewards: Vec<f32> = ends.iter().zip(&*targets).zip(tokens.rewards).map(last).collect();
        Scan { rewards: &rewards, terminal: Some(ends), ..tokens }.run(advantages, targets);
    })
}

/// Sets each return against its group, `offsets[i]..offsets[i + 1]`.
pub fn normalise(returns: &[f32], offsets: &[usize], method: Normalisation) -> Vec<f32> {
    let (mut out, all) = (returns.to_vec(), vec![true; returns.len()]);
    let groups = split(&mut out, offsets).into_par_iter();
    groups.with_min_len(rows_per_task(returns.len() / offsets.len().max(1))).for_each(|group| {
        let rescale = spread(group, &all[..group.len()]).normalising(method);
        group.iter_mut().for_each(|x| *x = rescale.apply(*x));
    });
    out
}

/// Gives the masked-in values mean 0 and sample variance 1, and sets the others to 0.
pub fn whiten(values: &[f32], mask: &[bool]) -> Vec<f32> {
    let blocks = || values.par_chunks(BLOCK).zip(mask.par_chunks(BLOCK));
    let spreads: Vec<_> = blocks().map(|(values, mask)| spread(values, mask)).collect();
    let rescale = spreads.into_iter().fold(Spread::default(), Spread::merge).whitening();
    let mut out = vec![0.0; values.len()];
    out.par_chunks_mut(BLOCK).zip(blocks()).for_each(|(out, (values, mask))| {
        Arch::new().dispatch(
            #[inline(always)]
            move || {
                for ((out, &x), &on) in out.iter_mut().zip(values).zip(mask) {
                    *out = std::hint::select_unpredictable(on, rescale.apply(x), 0.0);
                }
            },
        );
    });
    out
}

/// Calls `fill` with each episode's span and its part of the advantages and targets.
fn estimate(
    episodes: &Episodes,
    fill: impl Fn(Range<usize>, &mut [f32], &mut [f32]) + Sync,
) -> Estimates {
    let (len, offsets) = (episodes.rewards.len(), episodes.offsets);
    let (mut advantages, mut targets) = (vec![0.0; len], vec![0.0; len]);
    (offsets.par_windows(2), split(&mut advantages, offsets), split(&mut targets, offsets))
        .into_par_iter()
        .with_min_len(rows_per_task(len / offsets.len().max(1)))
        .for_each(|(span, advantages, targets)| fill(span[0]..span[1], advantages, targets));
    Estimates { advantages, targets }
}

fn split<'a>(mut all: &'a mut [f32], offsets: &[usize]) -> Vec<&'a mut [f32]> {
    let next = |span: &[usize]| all.split_off_mut(..span[1] - span[0]).expect("offsets fit");
    offsets.windows(2).map(next).collect()
}

/// One episode's recurrence.
#[derive(Clone, Copy)]
struct Scan<'a> {
    rewards: &'a [f32],
    values: &'a [f32],
    mask: &'a [bool],
    /// The tokens that take nothing from those after them.
    terminal: Option<&'a [bool]>,
    gamma: f32,
    lambda: f32,
}

impl<'a> Scan<'a> {
    fn new(episodes: &Episodes<'a>, span: Range<usize>, gamma: f32, lambda: f32) -> Self {
        let (rewards, values) = (&episodes.rewards[span.clone()], &episodes.values[span.clone()]);
        Self { rewards, values, mask: &episodes.mask[span], terminal: None, gamma, lambda }
    }

    fn run(self, advantages: &mut [f32], targets: &mut [f32]) {
        Arch::new().dispatch(Sweep { scan: self, advantages, targets });
    }
}

struct Sweep<'a> {
    scan: Scan<'a>,
    advantages: &'a mut [f32],
    targets: &'a mut [f32],
}

impl WithSimd for Sweep<'_> {
    type Output = Self;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> Self {
        let len = self.targets.len();
        let whole = len - len % S::F32_LANES;
        let mut carry = 0.0;
        for at in (whole..len).rev() {
            carry = self.step(Scalar, at, carry);
        }
        for vector in (0..len / S::F32_LANES).rev() {
            carry = self.step(simd, vector * S::F32_LANES, carry);
        }
        self
    }
}

impl Sweep<'_> {
    /// Fills the vector of tokens that starts at `at`. Takes the `S` after it and returns its own.
    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, at: usize, carry: f32) -> f32 {
        let Scan { rewards, values, mask, terminal, gamma, lambda } = self.scan;
        let (lanes, zero, one) = (S::F32_LANES, simd.splat_f32s(0.0), simd.splat_f32s(1.0));
        let reward = S::as_simd_f32s(&rewards[at..][..lanes]).0[0];
        let value = S::as_simd_f32s(&values[at..][..lanes]).0[0];
        let on = load_flags(simd, &mask[at..][..lanes]);
        let cut = match terminal {
            Some(terminal) => load_flags(simd, &terminal[at..][..lanes]),
            None => simd.less_than_f32s(one, zero),
        };

        // 1. Each token's own map.
        let decay = simd.splat_f32s(gamma * lambda);
        let from_value = simd.mul_f32s(simd.splat_f32s(gamma * (1.0 - lambda)), value);
        let mut offset = simd.select_f32s(on, simd.mul_add_e_f32s(decay, reward, from_value), zero);
        let mut gain = simd.select_f32s(on, simd.select_f32s(cut, zero, decay), one);

        // 2. Each lane composes with all the lanes after it.
        for round in 0..lanes.ilog2() {
            let later_offset = shift_down(simd, offset, 1 << round, zero);
            offset = simd.mul_add_e_f32s(gain, later_offset, offset);
            gain = simd.mul_f32s(gain, shift_down(simd, gain, 1 << round, one));
        }

        // 3. The carry goes through those maps, and each token reads its successor's result.
        let carry = simd.splat_f32s(carry);
        let state = simd.mul_add_e_f32s(gain, carry, offset);
        let next = simd.select_f32s(cut, zero, shift_down(simd, state, 1, carry));
        let target = simd.add_f32s(reward, next);
        S::as_mut_simd_f32s(&mut self.targets[at..][..lanes]).0[0] =
            simd.select_f32s(on, target, zero);
        S::as_mut_simd_f32s(&mut self.advantages[at..][..lanes]).0[0] =
            simd.select_f32s(on, simd.sub_f32s(target, value), zero);
        bytemuck::cast_slice(&[state])[0]
    }
}

/// Lane `i` gets lane `i + by` of `x`, or `fill` where there is none.
#[inline(always)]
fn shift_down<S: Simd>(simd: S, x: S::f32s, by: usize, fill: S::f32s) -> S::f32s {
    let kept = simd.mask_between_m32s(0, (S::F32_LANES - by) as u32).mask();
    simd.select_f32s(kept, simd.rotate_left_f32s(x, by), fill)
}

#[inline(always)]
fn load_flags<S: Simd>(simd: S, flags: &[bool]) -> S::m32s {
    simd.equal_u32s(widen::<_, u32, _>(flags), simd.splat_u32s(1))
}

/// Sums of equal f32s are exact in f64, so their mean is too and their deviations are 0.
fn spread(values: &[f32], mask: &[bool]) -> Spread {
    Arch::new().dispatch(Measure { values, mask })
}

struct Measure<'a> {
    values: &'a [f32],
    mask: &'a [bool],
}

impl WithSimd for Measure<'_> {
    type Output = Spread;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Spread {
        let [count, sum, _] = self.powers(simd, 0.0);
        let mean = sum / count.max(1.0);
        Spread { count, mean, squares: self.powers(simd, mean)[2] }
    }
}

impl Measure<'_> {
    /// The sums of the 0th, 1st and 2nd powers of the masked-in values' distances from `centre`.
    #[inline(always)]
    fn powers<S: Simd>(&self, simd: S, centre: f64) -> [f64; 3] {
        let whole = self.values.len() - self.values.len() % S::F64_LANES;
        let body = self.powers_over(simd, 0..whole, centre);
        let tail = self.powers_over(Scalar, whole..self.values.len(), centre);
        [0, 1, 2].map(|power| body[power] + tail[power])
    }

    #[inline(always)]
    fn powers_over<S: Simd>(&self, simd: S, span: Range<usize>, centre: f64) -> [f64; 3] {
        let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        let (mut count, mut sum, mut squares) = (zero, zero, zero);
        let values = self.values[span.clone()].chunks_exact(S::F64_LANES);
        for (values, flags) in values.zip(self.mask[span].chunks_exact(S::F64_LANES)) {
            let on = simd.equal_u64s(widen::<_, u64, _>(flags), simd.splat_u64s(1));
            let distance = simd.sub_f64s(widen::<_, f64, _>(values), simd.splat_f64s(centre));
            let distance = simd.select_f64s(on, distance, zero);
            count = simd.add_f64s(count, simd.select_f64s(on, one, zero));
            sum = simd.add_f64s(sum, distance);
            squares = simd.mul_add_e_f64s(distance, distance, squares);
        }
        [simd.reduce_sum_f64s(count), simd.reduce_sum_f64s(sum), simd.reduce_sum_f64s(squares)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::simd::on_every_width;
    use crate::twin::advantage as twin;

    #[test]
    fn every_vector_width_matches_the_twin() {
        let values: Vec<_> = (0..77).map(|t| (t as f32).sin()).collect();
        let mask: Vec<_> = (0..77).map(|t| t % 7 > 1).collect();
        let episodes =
            Episodes { rewards: &[0.1; 77], values: &values, mask: &mask, offsets: &[0, 77] };
        let close = |(&found, expected): (&f32, f64)| (f64::from(found) - expected).abs() < 2e-6;

        let scan = Scan::new(&episodes, 0..77, 0.875, 0.75);
        let fresh = || vec![f32::NAN; 77];
        on_every_width!(
            Sweep { scan, advantages: &mut fresh(), targets: &mut fresh() },
            |done: Sweep| {
                let [advantages, targets] = twin::gae(&episodes, 0.875, 0.75);
                assert!(done.advantages.iter().zip(advantages).all(close));
                assert!(done.targets.iter().zip(targets).all(close));
            }
        );
        on_every_width!(Measure { values: &values, mask: &mask }, |spread: Spread| {
            let scale = |(&x, &on)| if on { spread.whitening().apply(x) } else { 0.0 };
            let found: Vec<_> = values.iter().zip(&mask).map(scale).collect();
            assert!(found.iter().zip(twin::whiten(&values, &mask)).all(close));
        });
    }
}
