//! AdamW (Loshchilov and Hutter, 2019) in one pass over the weights, in PyTorch's form.

use rayon::prelude::*;

use super::{TASK, dot, vectorised};
use crate::cpu::matmul::Elements;

/// The scalars of one update.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Multiplies the gradient: the global-norm clip.
    pub clip: f32,
    /// `β₁` and `β₂`.
    pub betas: [f32; 2],
    /// Multiplies the weight: `1 − rate · decay`.
    pub shrink: f32,
    /// `rate / (1 − β₁ᵗ)`.
    pub rate: f32,
    /// `1 / √(1 − β₂ᵗ)`.
    pub unbias: f32,
    /// Added to the denominator.
    pub epsilon: f32,
}

/// Updates the weights `w` and their moments `m` and `v` from the gradient `g`.
pub fn update(w: &mut [f32], m: &mut [f32], v: &mut [f32], g: &[f32], step: Step) {
    let state = (w.par_chunks_mut(TASK), m.par_chunks_mut(TASK), v.par_chunks_mut(TASK));
    (state, g.par_chunks(TASK)).into_par_iter().for_each(|((w, m, v), g)| {
        vectorised!(|_simd,
                     w: &'a mut [f32],
                     m: &'a mut [f32],
                     v: &'a mut [f32],
                     g: &'a [f32],
                     step: Step| {
            let [b1, b2] = step.betas;
            for (((w, m), v), g) in w.iter_mut().zip(m).zip(v).zip(g) {
                let g = g * step.clip;
                *m = flushed(b1 * *m + (1.0 - b1) * g);
                *v = flushed(b2 * *v + (1.0 - b2) * g * g);
                *w = *w * step.shrink - step.rate * *m / (v.sqrt() * step.unbias + step.epsilon);
            }
        });
    });
}

/// An idle moment decays into the subnormal range, where arithmetic is many times slower.
#[inline(always)]
fn flushed(x: f32) -> f32 {
    if x.abs() < 1e-30 { 0.0 } else { x }
}

/// Adds a micro-batch's gradient to the sum of those before it.
pub fn accumulate(sum: &mut [f32], part: Elements) {
    sum.par_chunks_mut(TASK).enumerate().for_each(|(index, sum)| {
        let part = part.part(index * TASK..index * TASK + sum.len()).widened();
        sum.iter_mut().zip(&*part).for_each(|(sum, part)| *sum += part);
    });
}

/// `Σ g²`.
pub fn sum_of_squares(g: &[f32]) -> f64 {
    let part = |g: &[f32]| vectorised!(|simd, g: &'a [f32]| -> f32 { dot(simd, g, g) });
    let parts: Vec<f32> = g.par_chunks(TASK).map(part).collect();
    parts.into_iter().map(f64::from).sum()
}
