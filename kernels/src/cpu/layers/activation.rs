//! An activation `f`, alone or as a gate: `y = f(x)` or `y = f(x) · u`.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use pulp::Simd;

use super::swiglu::sigmoid;
use super::{TASK, load, store, vectorised};
use crate::cpu::pieces::written;
use crate::cpu::simd::exp;

/// `√(2/π)`.
const ROOT: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

/// A function of one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// `x · Φ(x)`, with `Φ` the normal distribution function.
    Gelu,
    /// `x · (1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2`.
    GeluTanh,
}

impl Activation {
    /// Each is `x · s(x)`. Returns `s` and its slope.
    #[inline(always)]
    fn share<S: Simd>(self, simd: S, x: S::f32s) -> [S::f32s; 2] {
        let (zero, one) = (simd.splat_f32s(0.0), simd.splat_f32s(1.0));
        let square = simd.mul_f32s(x, x);
        match self {
            Self::Relu => [simd.select_f32s(simd.less_than_f32s(zero, x), one, zero), zero],
            Self::Gelu => {
                // Abramowitz and Stegun 26.2.17, highest power first: `Φ` within 7.5e-8.
                const SERIES: [f32; 5] =
                    [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53];
                // Further out the density's products would be subnormal, and slow.
                let near = simd.less_than_f32s(square, simd.splat_f32s(80.0));
                let power = simd.mul_f32s(square, simd.splat_f32s(-0.5));
                let bell = simd.select_f32s(near, exp(simd, power), zero);
                let density = simd.mul_f32s(bell, simd.splat_f32s(ROOT / 2.0));
                let t = simd.mul_add_e_f32s(simd.abs_f32s(x), simd.splat_f32s(0.231_641_9), one);
                let (t, mut series) = (simd.div_f32s(one, t), zero);
                for coefficient in SERIES {
                    series = simd.mul_f32s(simd.add_f32s(series, simd.splat_f32s(coefficient)), t);
                }
                let tail = simd.mul_f32s(density, series);
                let below = simd.less_than_f32s(x, zero);
                [simd.select_f32s(below, tail, simd.sub_f32s(one, tail)), density]
            }
            Self::GeluTanh => {
                // `(1 + tanh(z / 2)) / 2 = σ(z)`.
                let (linear, cubic) = (simd.splat_f32s(2.0 * ROOT), 2.0 * ROOT * 0.044_715);
                let z = simd.mul_add_e_f32s(square, simd.splat_f32s(cubic), linear);
                let z = simd.mul_f32s(z, x);
                let far = simd.less_than_f32s(z, simd.splat_f32s(-40.0));
                let s = simd.select_f32s(far, zero, sigmoid(simd, z));
                let dz = simd.mul_add_e_f32s(square, simd.splat_f32s(3.0 * cubic), linear);
                [s, simd.mul_f32s(simd.negate_mul_add_e_f32s(s, s, s), dz)]
            }
        }
    }

    /// Returns `y`.
    pub fn forward(self, x: &[f32], up: Option<&[f32]>) -> Vec<f32> {
        written(x.len(), TASK, |span, y| {
            let (f, x, up) = (self, &x[span.clone()], up.map(|up| &up[span]));
            vectorised!(|simd, f: Activation, y: &'a mut [f32], x: &'a [f32], up: Up<'a>| {
                for i in (0..y.len()).step_by(S::F32_LANES) {
                    let x = load(simd, &x[i..]);
                    let value = simd.mul_f32s(x, f.share(simd, x)[0]);
                    store(simd, &mut y[i..], times(simd, value, up, i));
                }
            });
        })
    }

    /// Returns `dx = dy · u · (s + x · s′)`. A gate's `du` is `forward(x, dy)`.
    pub fn backward(self, x: &[f32], up: Option<&[f32]>, dy: &[f32]) -> Vec<f32> {
        written(x.len(), TASK, |span, dx| {
            let [x, dy] = [x, dy].map(|x| &x[span.clone()]);
            let (f, up) = (self, up.map(|up| &up[span]));
            vectorised!(|simd,
                         f: Activation,
                         dx: &'a mut [f32],
                         x: &'a [f32],
                         up: Up<'a>,
                         dy: &'a [f32]| {
                for i in (0..dx.len()).step_by(S::F32_LANES) {
                    let x = load(simd, &x[i..]);
                    let [share, slope] = f.share(simd, x);
                    let slope = simd.mul_add_e_f32s(x, slope, share);
                    let pulled = simd.mul_f32s(slope, load(simd, &dy[i..]));
                    store(simd, &mut dx[i..], times(simd, pulled, up, i));
                }
            });
        })
    }
}

type Up<'a> = Option<&'a [f32]>;

#[inline(always)]
fn times<S: Simd>(simd: S, x: S::f32s, up: Up, at: usize) -> S::f32s {
    match up {
        Some(up) => simd.mul_f32s(x, load(simd, &up[at..])),
        None => x,
    }
}
