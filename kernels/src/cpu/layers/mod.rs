//! The fused layers of a transformer, forward and backward, on row-major f32 matrices.
//!
//! Work is split in the same way for any number of threads, so results do not depend on it.
//! Callers check shapes: a mismatch here is a bug, and panics.

pub mod activation;
pub mod adamw;
pub mod attention;
pub mod draw;
pub mod layer_norm;
pub mod linear;
pub mod norm;
pub mod quantised;
pub mod rope;
pub mod swiglu;

use pulp::Simd;

/// Elements in a rayon task: enough to hide the cost of handing it over.
const TASK: usize = 1 << 15;

/// Whole rows of `width` that make up about one task.
fn task_len(width: usize) -> usize {
    TASK.div_ceil(width) * width
}

/// Runs `$body` with `$simd` bound to the widest instruction set that this processor has.
/// `pulp` needs a named type for this, since a closure cannot be generic.
macro_rules! vectorised {
    (|$simd:ident, $($name:ident: $type:ty),* $(,)?| $(-> $output:ty)? $body:block) => {{
        struct Work<'a> { $($name: $type),* }
        impl<'a> pulp::WithSimd for Work<'a> {
            #[allow(unused_parens)]
            type Output = ($($output)?);

            #[inline(always)]
            fn with_simd<S: pulp::Simd>(self, $simd: S) -> Self::Output {
                let Self { $($name),* } = self;
                $body
            }
        }
        pulp::Arch::new().dispatch(Work { $($name),* })
    }};
}
use vectorised;

/// The first vector of `x`, padded with zeros. `pulp`'s partial load is a call, so it is kept for
/// the ragged ends.
#[inline(always)]
fn load<S: Simd>(simd: S, x: &[f32]) -> S::f32s {
    match S::as_simd_f32s(x).0.first() {
        Some(&whole) => whole,
        None => simd.partial_load_f32s(x),
    }
}

/// Writes as much of `vector` as fits at the start of `x`.
#[inline(always)]
fn store<S: Simd>(simd: S, x: &mut [f32], vector: S::f32s) {
    match S::as_mut_simd_f32s(x) {
        ([whole, ..], _) => *whole = vector,
        (_, rest) => simd.partial_store_f32s(rest, vector),
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (S::as_simd_f32s(a), S::as_simd_f32s(b));
    let mut sum = simd.mul_f32s(load(simd, a_rest), load(simd, b_rest));
    for (&a, &b) in a.iter().zip(b) {
        sum = simd.mul_add_e_f32s(a, b, sum);
    }
    simd.reduce_sum_f32s(sum)
}

/// Adds the equally long `parts` in order.
fn sum_in_order(parts: Vec<Vec<f32>>, len: usize) -> Vec<f32> {
    let sum = parts.into_iter().reduce(|mut total, part| {
        total.iter_mut().zip(part).for_each(|(total, x)| *total += x);
        total
    });
    sum.unwrap_or_else(|| vec![0.0; len])
}
