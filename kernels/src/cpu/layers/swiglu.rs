//! SwiGLU: `y = g · σ(g) · u`, for a gate `g` and a value `u`.

use pulp::Simd;

use super::{TASK, load, store, vectorised};
use crate::cpu::pieces::{in_pieces, written};
use crate::cpu::simd::exp;

/// `σ(g)`, from `e^−|g|` so that nothing overflows.
#[inline(always)]
pub(super) fn sigmoid<S: Simd>(simd: S, g: S::f32s) -> S::f32s {
    let (one, small) = (simd.splat_f32s(1.0), exp(simd, simd.neg_f32s(simd.abs_f32s(g))));
    let top = simd.select_f32s(simd.less_than_f32s(g, simd.splat_f32s(0.0)), small, one);
    simd.div_f32s(top, simd.add_f32s(one, small))
}

/// Returns `y`.
pub fn forward(gate: &[f32], up: &[f32]) -> Vec<f32> {
    written(gate.len(), TASK, |span, y| {
        let (gate, up) = (&gate[span.clone()], &up[span]);
        vectorised!(|simd, y: &'a mut [f32], gate: &'a [f32], up: &'a [f32]| {
            for i in (0..y.len()).step_by(S::F32_LANES) {
                let (g, u) = (load(simd, &gate[i..]), load(simd, &up[i..]));
                let gated = simd.mul_f32s(simd.mul_f32s(g, sigmoid(simd, g)), u);
                store(simd, &mut y[i..], gated);
            }
        });
    })
}

/// Returns `(dg, du)`: `dg = dy · u · σ · (1 + g − g · σ)` and `du = dy · g · σ`.
pub fn backward(gate: &[f32], up: &[f32], dy: &[f32]) -> (Vec<f32>, Vec<f32>) {
    let ([dg, du], _) = in_pieces(gate.len(), TASK, |span, [dg, du]| {
        let [gate, up, dy] = [gate, up, dy].map(|x| &x[span.clone()]);
        vectorised!(|simd,
                     dg: &'a mut [f32],
                     du: &'a mut [f32],
                     gate: &'a [f32],
                     up: &'a [f32],
                     dy: &'a [f32]| {
            for i in (0..dg.len()).step_by(S::F32_LANES) {
                let (g, u) = (load(simd, &gate[i..]), load(simd, &up[i..]));
                let s = sigmoid(simd, g);
                let scaled = simd.mul_f32s(load(simd, &dy[i..]), s);
                let bend = simd.negate_mul_add_e_f32s(g, s, simd.add_f32s(simd.splat_f32s(1.0), g));
                store(simd, &mut dg[i..], simd.mul_f32s(simd.mul_f32s(scaled, u), bend));
                store(simd, &mut du[i..], simd.mul_f32s(scaled, g));
            }
        });
    });
    (dg, du)
}
