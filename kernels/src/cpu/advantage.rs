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
    let mut out = returns.to_vec();
    let groups = split(&mut out, offsets).into_par_iter();
    groups.with_min_len(rows_per_task(returns.len() / offsets.len().max(1))).for_each(|group| {
        let rescale = spread(group, None).normalising(method);
        group.iter_mut().for_each(|x| *x = rescale.apply(*x));
    });
    out
}

/// Gives the masked-in values mean 0 and sample variance 1, and sets the others to 0.
pub fn whiten(values: &[f32], mask: &[bool]) -> Vec<f32> {
    let blocks = || values.par_chunks(BLOCK).zip(mask.par_chunks(BLOCK));
    let spreads: Vec<_> = blocks().map(|(values, mask)| spread(values, Some(mask))).collect();
    let rescale = spreads.into_iter().fold(Spread::default(), Spread::merge).whitening();
    let mut out = vec![0.0; values.len()];
    out.par_chunks_mut(BLOCK).zip(blocks()).for_each(|(out, (values, mask))| {
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for ((out, &x), &on) in out.iter_mut().zip(values).zip(mask) {
                    *out = if on { rescale.apply(x) } else { 0.0 };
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
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let len = self.targets.len();
        let whole = len - len % S::F32_LANES;
        let mut carry = 0.0;
        for at in (whole..len).rev() {
            carry = self.step(Scalar, at, carry);
        }
        for vector in (0..len / S::F32_LANES).rev() {
            carry = self.step(simd, vector * S::F32_LANES, carry);
        }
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
    let mut wide = [simd.splat_u32s(0)];
    for (lane, &flag) in bytemuck::cast_slice_mut::<_, u32>(&mut wide).iter_mut().zip(flags) {
        *lane = flag.into();
    }
    simd.equal_u32s(wide[0], simd.splat_u32s(1))
}

/// Sums of equal f32s are exact in f64, so their mean is too and their deviations are 0.
fn spread(values: &[f32], mask: Option<&[bool]>) -> Spread {
    let count = mask.map_or(values.len(), |mask| mask.iter().filter(|&&on| on).count()) as f64;
    let mean = masked_sum(values, mask, |x| x) / count.max(1.0);
    Spread { count, mean, squares: masked_sum(values, mask, |x| (x - mean) * (x - mean)) }
}

/// Sums in sixteen lanes, which the compiler maps onto the vectors at hand.
fn masked_sum(values: &[f32], mask: Option<&[bool]>, term: impl Fn(f64) -> f64) -> f64 {
    Arch::new().dispatch(
        #[inline(always)]
        || {
            let mut sums = [0.0; 16];
            let (chunks, tail) = values.as_chunks::<16>();
            let flags = mask.map(<[bool]>::as_chunks::<16>);
            for (i, chunk) in chunks.iter().enumerate() {
                let on = flags.map_or([true; 16], |(flags, _)| flags[i]);
                for lane in 0..16 {
                    let term = term(chunk[lane].into());
                    sums[lane] += if on[lane] { term } else { 0.0 };
                }
            }
            let rest = tail.iter().enumerate().filter(|&(i, _)| flags.is_none_or(|(_, on)| on[i]));
            sums.iter().sum::<f64>() + rest.map(|(_, &x)| term(x.into())).sum::<f64>()
        },
    )
}
