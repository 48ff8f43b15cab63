//! SwiGLU: `y = g · σ(g) · u`, for a gate `g` and a value `u`.

use cubecl::prelude::*;

use super::each_vector;
use crate::gpu::matrix::{Matrix, lanes, own_vector, read, write};

/// Writes `y` from the first columns of `gate` and the last of `up`, which may be one matrix.
pub fn forward(client: &Client, [gate, up]: &[Matrix; 2], y: &Matrix) {
    let lanes = lanes(client, y.width(), &[gate, up]);
    let (count, dim) = each_vector(client, y, lanes);
    swiglu::launch(client, count, dim, lanes, gate.arg(), up.arg(), y.arg(), y.dtype);
}

/// Writes the gradients of the gate and the value.
pub fn backward(client: &Client, [gate, up, dy]: &[Matrix; 3], [dg, du]: &[Matrix; 2]) {
    let lanes = lanes(client, dy.width(), &[gate, up, dy]);
    let (count, dim) = each_vector(client, dy, lanes);
    let [gate, up, dy, dg_arg, du] = [gate, up, dy, dg, du].map(Matrix::arg);
    swiglu_grad::launch(client, count, dim, lanes, gate, up, dy, dg_arg, du, dg.dtype);
}

/// The exponent is held where its power is finite in f32.
#[cube]
fn sigmoid<N: Size>(g: Vector<f32, N>) -> Vector<f32, N> {
    let one = Vector::new(1.0f32);
    one / (one + min(-g, Vector::new(80.0f32)).exp())
}

#[cube(launch)]
fn swiglu<F: Float, N: Size>(
    gate: &Tensor<Vector<F, N>>,
    up: &Tensor<Vector<F, N>>,
    y: &mut Tensor<Vector<F, N>>,
    #[define(F)] _dtype: ElemType,
) {
    let (row, column) = own_vector::<N>(y.shape(1));
    if row < y.shape(0) {
        let g = read(gate, row, column);
        let u = read(up, row, up.shape(1) - y.shape(1) + column);
        write(y, row, column, g * sigmoid(g) * u);
    }
}

#[cube(launch)]
fn swiglu_grad<F: Float, N: Size>(
    gate: &Tensor<Vector<F, N>>,
    up: &Tensor<Vector<F, N>>,
    dy: &Tensor<Vector<F, N>>,
    dg: &mut Tensor<Vector<F, N>>,
    du: &mut Tensor<Vector<F, N>>,
    #[define(F)] _dtype: ElemType,
) {
    let (row, column) = own_vector::<N>(dy.shape(1));
    if row < dy.shape(0) {
        let g = read(gate, row, column);
        let s = sigmoid(g);
        let scaled = read(dy, row, column) * s;
        let bend = Vector::new(1.0f32) + g - g * s;
        write(dg, row, column, scaled * read(up, row, column) * bend);
        write(du, row, column, scaled * g);
    }
}
