//! The little linear algebra that the estimators need.

use std::array::from_fn;
use std::mem::replace;

/// Four running sums, so that the compiler may vectorise without reordering anything.
#[inline]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut lanes = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        (0..4).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// `total += scale × part`.
#[inline]
pub(crate) fn add_scaled(total: &mut [f64], scale: f64, part: &[f64]) {
    total.iter_mut().zip(part).for_each(|(total, part)| *total += scale * part);
}

/// Solves `apply(x) = target` for a symmetric map with no negative eigenvalue, starting from 0.
/// It stops after `steps`, or once the preconditioned squared residual has shrunk by `tolerance`.
pub(crate) fn conjugate_gradients(
    apply: impl Fn(&[f64]) -> Vec<f64>,
    precondition: impl Fn(&[f64]) -> Vec<f64>,
    mut target: Vec<f64>,
    steps: usize,
    tolerance: f64,
) -> Vec<f64> {
    let mut x = vec![0.0; target.len()];
    let mut direction = precondition(&target);
    let mut size = dot(&target, &direction);
    let enough = tolerance * size;
    for _ in 0..steps {
        if size <= enough {
            break;
        }
        let image = apply(&direction);
        let step = size / dot(&direction, &image);
        if !(step.is_finite() && step > 0.0) {
            break;
        }
        add_scaled(&mut x, step, &direction);
        add_scaled(&mut target, -step, &image);
        let mut next = precondition(&target);
        let next_size = dot(&target, &next);
        add_scaled(&mut next, next_size / size, &direction);
        (direction, size) = (next, next_size);
    }
    x
}

/// C(n, k), exact while it is below 2^53 / n, and infinite past the range of f64.
pub(crate) fn binomial(n: usize, k: usize) -> f64 {
    (0..k.min(n - k)).fold(1.0, |c, j| c * (n - j) as f64 / (j + 1) as f64)
}

/// The list less its mean.
pub(crate) fn centred(mut list: Vec<f64>) -> Vec<f64> {
    let mean = list.iter().sum::<f64>() / list.len() as f64;
    list.iter_mut().for_each(|x| *x -= mean);
    list
}

/// A small symmetric matrix.
#[derive(Clone, Copy)]
pub(crate) struct Square<const N: usize>([[f64; N]; N]);

impl<const N: usize> Square<N> {
    pub(crate) const ZERO: Self = Self([[0.0; N]; N]);

    pub(crate) fn from_fn(entry: impl Fn(usize, usize) -> f64) -> Self {
        Self(from_fn(|j| from_fn(|k| entry(j, k))))
    }

    pub(crate) fn identity(scale: f64) -> Self {
        Self::from_fn(|j, k| if j == k { scale } else { 0.0 })
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        Self::from_fn(|j, k| self.0[j][k] + other.0[j][k])
    }

    pub(crate) fn scaled(&self, factor: f64) -> Self {
        Self::from_fn(|j, k| self.0[j][k] * factor)
    }

    /// Adds `weight × v vᵀ`.
    pub(crate) fn add_outer(&mut self, weight: f64, v: &[f64; N]) {
        (0..N).for_each(|j| add_scaled(&mut self.0[j], weight * v[j], v));
    }

    pub(crate) fn times(&self, v: &[f64; N]) -> [f64; N] {
        from_fn(|j| dot(&self.0[j], v))
    }

    /// `vᵀ M v`.
    pub(crate) fn form(&self, v: &[f64; N]) -> f64 {
        dot(v, &self.times(v))
    }

    /// The trace of the product.
    pub(crate) fn inner(&self, other: &Self) -> f64 {
        dot(self.0.as_flattened(), other.0.as_flattened())
    }

    /// By Gauss–Jordan elimination, which needs no pivoting on a positive definite matrix.
    pub(crate) fn inverse(&self) -> Self {
        let mut m = self.0;
        for k in 0..N {
            let pivot = replace(&mut m[k][k], 1.0);
            let row = m[k].map(|x| x / pivot);
            for other in &mut m {
                let factor = replace(&mut other[k], 0.0);
                add_scaled(other, -factor, &row);
            }
            m[k] = row;
        }
        Self(m)
    }
}
