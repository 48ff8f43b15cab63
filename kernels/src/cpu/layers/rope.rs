//! Rotary position embedding, pairing element `i` of a head with element `i + head / 2` as Hugging
//! Face checkpoints expect.

use super::{load, store, task_len, vectorised};
use crate::cpu::pieces::written;

/// Rotates every head in each row of `x`, which is `width` wide.
///
/// A row of `turns` holds that position's `head / 2` cosines, then its sines. A `direction` of −1
/// undoes the rotation, which is also its backward pass.
pub fn rotate(x: &[f32], width: usize, turns: &[f32], head: usize, direction: f32) -> Vec<f32> {
    written(x.len(), task_len(width), |span, y| {
        let (turns, x) = (&turns[span.start / width * head..span.end / width * head], &x[span]);
        vectorised!(|simd,
                     y: &'a mut [f32],
                     x: &'a [f32],
                     turns: &'a [f32],
                     width: usize,
                     head: usize,
                     direction: f32| {
            let (half, lanes) = (head / 2, S::F32_LANES);
            let rows = y.chunks_exact_mut(width).zip(x.chunks_exact(width));
            for ((y, x), turn) in rows.zip(turns.chunks_exact(head)) {
                for start in (0..half).step_by(lanes) {
                    let low = start..half.min(start + lanes);
                    let high = low.start + half..low.end + half;
                    let cos = load(simd, &turn[low.clone()]);
                    let sin = load(simd, &turn[high.clone()]);
                    let sin = simd.mul_f32s(sin, simd.splat_f32s(direction));
                    for (y, x) in y.chunks_exact_mut(head).zip(x.chunks_exact(head)) {
                        let a = load(simd, &x[low.clone()]);
                        let b = load(simd, &x[high.clone()]);
                        let first = simd.negate_mul_add_e_f32s(b, sin, simd.mul_f32s(a, cos));
                        let second = simd.mul_add_e_f32s(a, sin, simd.mul_f32s(b, cos));
                        store(simd, &mut y[low.clone()], first);
                        store(simd, &mut y[high.clone()], second);
                    }
                }
            }
        });
    })
}
