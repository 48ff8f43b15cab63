//! LayerNorm: `y = w · z + b`, with `z = (x − mean(x)) · r` and `r = 1 / √(var(x) + ε)` in each row.

use pulp::Simd;

use super::{dot, load, sum_in_order, task_len, vectorised};
use crate::cpu::pieces::{in_pieces, written};

#[inline(always)]
fn mean<S: Simd>(simd: S, x: &[f32]) -> f32 {
    let (whole, rest) = S::as_simd_f32s(x);
    let mut sum = load(simd, rest);
    for &x in whole {
        sum = simd.add_f32s(sum, x);
    }
    simd.reduce_sum_f32s(sum) / x.len() as f32
}

/// Writes `x − mean(x)` and returns `r`.
#[inline(always)]
fn centre<S: Simd>(simd: S, x: &[f32], epsilon: f32, centred: &mut [f32]) -> f32 {
    let mean = mean(simd, x);
    for (centred, x) in centred.iter_mut().zip(x) {
        *centred = x - mean;
    }
    (dot(simd, centred, centred) / x.len() as f32 + epsilon).sqrt().recip()
}

/// Returns `y`.
pub fn forward(x: &[f32], weight: &[f32], bias: &[f32], epsilon: f32) -> Vec<f32> {
    written(x.len(), task_len(weight.len()), |span, y| {
        let x = &x[span];
        vectorised!(|simd,
                     y: &'a mut [f32],
                     x: &'a [f32],
                     weight: &'a [f32],
                     bias: &'a [f32],
                     epsilon: f32| {
            for (y, x) in y.chunks_exact_mut(weight.len()).zip(x.chunks_exact(weight.len())) {
                let r = centre(simd, x, epsilon, y);
                for ((y, w), b) in y.iter_mut().zip(weight).zip(bias) {
                    *y = w * (*y * r) + b;
                }
            }
        });
    })
}

/// Returns `(dx, dw)`. With `g = w · dy`: `dx = r · (g − mean(g) − z · mean(g · z))`.
pub fn backward(x: &[f32], weight: &[f32], epsilon: f32, dy: &[f32]) -> (Vec<f32>, Vec<f32>) {
    let ([dx], parts) = in_pieces(x.len(), task_len(weight.len()), |span, [dx]| {
        let (x, dy) = (&x[span.clone()], &dy[span]);
        vectorised!(|simd,
                     dx: &'a mut [f32],
                     x: &'a [f32],
                     dy: &'a [f32],
                     weight: &'a [f32],
                     epsilon: f32|
         -> Vec<f32> {
            let width = weight.len();
            let (mut dw, mut z) = (vec![0.0; width], vec![0.0; width]);
            for (row, dx) in dx.chunks_exact_mut(width).enumerate() {
                let (x, dy) = (&x[row * width..][..width], &dy[row * width..][..width]);
                let r = centre(simd, x, epsilon, &mut z);
                for i in 0..width {
                    z[i] *= r;
                    dx[i] = weight[i] * dy[i];
                    dw[i] += dy[i] * z[i];
                }
                let (shift, pull) = (mean(simd, dx), dot(simd, dx, &z) / width as f32);
                for (dx, z) in dx.iter_mut().zip(&z) {
                    *dx = r * (*dx - shift - z * pull);
                }
            }
            dw
        })
    });
    (dx, sum_in_order(parts, weight.len()))
}
