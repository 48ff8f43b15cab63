//! AdamW in one pass over a weight, and the squares that make up its gradient's norm.

use cubecl::prelude::*;

use super::each_vector;
use crate::cpu::layers::adamw::Step;
use crate::gpu::matrix::{Matrix, keep_failures, lanes, own_vector, read};
use crate::gpu::{UNITS, cube_sum, grid};

/// The sums into which [`squares`] gathers a matrix.
pub const PARTS: usize = 512;

/// Updates the f32 `[weight, first moment, second moment]` in place.
pub fn update(client: &Client, gradient: &Matrix, state: &[Matrix; 3], step: Step) {
    let Step { clip, betas: [b1, b2], shrink, rate, unbias, epsilon } = step;
    let lanes = lanes(client, gradient.width(), &[gradient]);
    let (count, dim) = each_vector(client, gradient, lanes);
    let (g, [w, m, v]) = (gradient.arg(), state.each_ref().map(Matrix::arg));
    adamw::launch(
        client, count, dim, lanes, g, w, m, v, clip, b1, b2, shrink, rate, unbias, epsilon,
    );
}

/// Fills one row of `out` with [`PARTS`] sums, whose total is `Σ x²`.
pub fn squares(client: &Client, x: &Matrix, row: usize, out: &Matrix) {
    let (lanes, (count, dim)) = (lanes(client, x.width(), &[x]), grid(client, PARTS, UNITS));
    square_sums::launch(client, count, dim, lanes, x.arg(), out.arg(), row);
}

#[cube(launch)]
fn adamw<N: Size>(
    gradient: &Tensor<Vector<f32, N>>,
    w: &mut Tensor<Vector<f32, N>>,
    m: &mut Tensor<Vector<f32, N>>,
    v: &mut Tensor<Vector<f32, N>>,
    clip: f32,
    b1: f32,
    b2: f32,
    shrink: f32,
    rate: f32,
    unbias: f32,
    epsilon: f32,
) {
    let (row, column) = own_vector::<N>(gradient.shape(1));
    if row < gradient.shape(0) {
        let g = read(gradient, row, column) * Vector::new(clip);
        let first = m[ABSOLUTE_POS] * Vector::new(b1) + g * Vector::new(1.0 - b1);
        let second = v[ABSOLUTE_POS] * Vector::new(b2) + g * g * Vector::new(1.0 - b2);
        let size = second.sqrt() * Vector::new(unbias) + Vector::new(epsilon);
        w[ABSOLUTE_POS] = w[ABSOLUTE_POS] * Vector::new(shrink) - first * Vector::new(rate) / size;
        m[ABSOLUTE_POS] = first;
        v[ABSOLUTE_POS] = second;
    }
}

#[cube(launch)]
fn square_sums<N: Size>(x: &Tensor<Vector<f32, N>>, out: &mut Tensor<f32>, row: usize) {
    keep_failures(out);
    let vectors = x.shape(0) * x.shape(1) / N::value();
    let mut sum = 0.0f32;
    // Most weights are too small to need every cube.
    if CUBE_POS * UNITS < vectors {
        let mut squares = Vector::<f32, N>::zeroed();
        for place in range_stepped(ABSOLUTE_POS, vectors, PARTS * UNITS) {
            squares += x[place] * x[place];
        }
        sum = cube_sum(squares.vector_sum(), UNITS);
    }
    if UNIT_POS == 0 {
        out[row * PARTS + CUBE_POS] = sum;
    }
}
