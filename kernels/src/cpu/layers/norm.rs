//! RMSNorm: `y = w · x · r`, with `r = 1 / √(mean(x²) + ε)` over each run of `w.len()` elements.

use pulp::Simd;

use super::{dot, sum_in_order, task_len, vectorised};
use crate::cpu::pieces::{in_pieces, written};

#[inline(always)]
fn inverse_rms<S: Simd>(simd: S, x: &[f32], epsilon: f32) -> f32 {
    (dot(simd, x, x) / x.len() as f32 + epsilon).sqrt().recip()
}

/// Returns `y`.
pub fn forward(x: &[f32], weight: &[f32], epsilon: f32) -> Vec<f32> {
    written(x.len(), task_len(weight.len()), |span, y| {
        let x = &x[span];
        vectorised!(|simd, y: &'a mut [f32], x: &'a [f32], weight: &'a [f32], epsilon: f32| {
            for (y, x) in y.chunks_exact_mut(weight.len()).zip(x.chunks_exact(weight.len())) {
                let r = inverse_rms(simd, x, epsilon);
                for ((y, x), w) in y.iter_mut().zip(x).zip(weight) {
                    *y = w * (x * r);
                }
            }
        });
    })
}

/// Returns `(dx, dw)`. With `g = w · dy`: `dx = r · (g − x · r² · mean(g · x))`.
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
            let mut dw = vec![0.0; width];
            for (row, dx) in dx.chunks_exact_mut(width).enumerate() {
                let (x, dy) = (&x[row * width..][..width], &dy[row * width..][..width]);
                let r = inverse_rms(simd, x, epsilon);
                for i in 0..width {
                    dx[i] = weight[i] * dy[i];
                    dw[i] += dy[i] * x[i] * r;
                }
                let pull = r * r * dot(simd, dx, x) / width as f32;
                for (dx, x) in dx.iter_mut().zip(x) {
                    *dx = r * (*dx - x * pull);
                }
            }
            dw
        })
    });
    (dx, sum_in_order(parts, weight.len()))
}
