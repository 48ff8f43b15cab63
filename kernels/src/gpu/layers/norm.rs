//! RMSNorm: `y = w · x · r`, with `r = 1 / √(mean(x²) + ε)` over each run as wide as `w`. One cube
//! a run.

use cubecl::prelude::*;

use crate::gpu::matrix::{Matrix, lanes, read, write};
use crate::gpu::{cube_sum, grid, units_for};

/// Writes `y`.
pub fn forward(client: &Client, [x, weight]: &[Matrix; 2], epsilon: f32, y: &Matrix) {
    let lanes = lanes(client, weight.width(), &[x, weight]);
    let units = units_for(weight.width() / lanes);
    let (count, dim) = grid(client, x.rows() * x.width() / weight.width(), units);
    let [x, weight, out] = [x, weight, y].map(Matrix::arg);
    rms_norm::launch(client, count, dim, lanes, x, weight, out, epsilon, units, y.dtype);
}

/// Writes `dx`, and in f32 a row for each run with its term of `dw`.
pub fn backward(client: &Client, inputs: &[Matrix; 3], epsilon: f32, [dx, terms]: &[Matrix; 2]) {
    let lanes = lanes(client, terms.width(), &[&inputs[0], &inputs[1], &inputs[2], terms]);
    let units = units_for(terms.width() / lanes);
    let (count, dim) = grid(client, terms.rows(), units);
    let ([x, w, dy], dtype) = (inputs.each_ref().map(Matrix::arg), dx.dtype);
    let (dx, terms) = (dx.arg(), terms.arg());
    rms_norm_grad::launch(client, count, dim, lanes, x, w, dy, dx, terms, epsilon, units, dtype);
}

/// The row and the first column of this cube's run.
#[cube]
fn own_run(row_width: usize, width: usize) -> (usize, usize) {
    let runs = row_width / width;
    (CUBE_POS / runs, CUBE_POS % runs * width)
}

#[cube]
fn inverse_rms<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    width: usize,
    epsilon: f32,
    #[comptime] units: usize,
) -> f32 {
    let (row, start) = own_run(x.shape(1), width);
    let mut squares = Vector::<f32, N>::zeroed();
    for i in range_stepped(UNIT_POS as usize * N::value(), width, units * N::value()) {
        let value = read(x, row, start + i);
        squares += value * value;
    }
    1.0 / (cube_sum(squares.vector_sum(), units) / width as f32 + epsilon).sqrt()
}

#[cube(launch)]
fn rms_norm<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    weight: &Tensor<Vector<F, N>>,
    y: &mut Tensor<Vector<F, N>>,
    epsilon: f32,
    #[comptime] units: usize,
    #[define(F)] _dtype: ElemType,
) {
    let width = weight.shape(1);
    let (row, start) = own_run(x.shape(1), width);
    if row >= x.shape(0) {
        terminate!();
    }
    let r = Vector::new(inverse_rms(x, width, epsilon, units));
    for i in range_stepped(UNIT_POS as usize * N::value(), width, units * N::value()) {
        write(y, row, start + i, read(weight, 0, i) * (read(x, row, start + i) * r));
    }
}

/// With `g = w · dy`: `dx = r · (g − x · r² · mean(g · x))`.
#[cube(launch)]
fn rms_norm_grad<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    weight: &Tensor<Vector<F, N>>,
    dy: &Tensor<Vector<F, N>>,
    dx: &mut Tensor<Vector<F, N>>,
    terms: &mut Tensor<Vector<f32, N>>,
    epsilon: f32,
    #[comptime] units: usize,
    #[define(F)] _dtype: ElemType,
) {
    let width = weight.shape(1);
    let (row, start) = own_run(x.shape(1), width);
    if row >= x.shape(0) {
        terminate!();
    }
    let r = inverse_rms(x, width, epsilon, units);
    let first = UNIT_POS as usize * N::value();
    let mut along = Vector::<f32, N>::zeroed();
    for i in range_stepped(first, width, units * N::value()) {
        along += read(weight, 0, i) * read(dy, row, start + i) * read(x, row, start + i);
    }
    let pull = Vector::new(r * r * cube_sum(along.vector_sum(), units) / width as f32);
    for i in range_stepped(first, width, units * N::value()) {
        let (value, slope) = (read(x, row, start + i), read(dy, row, start + i));
        write(dx, row, start + i, (read(weight, 0, i) * slope - value * pull) * Vector::new(r));
        write(terms, CUBE_POS, i, slope * value * Vector::new(r));
    }
}
