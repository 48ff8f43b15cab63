//! Rotary position embedding, pairing element `i` of a head with element `i + head / 2`.

use cubecl::prelude::*;

use super::each_vector;
use crate::gpu::matrix::{Matrix, lanes, own_vector, read, write};

/// Rotates every head of `x`. A row of `turns` is f32: its position's cosines, then its sines. A
/// `direction` of −1 undoes the rotation, which is also its backward pass.
pub fn rotate(client: &Client, [x, turns]: &[Matrix; 2], direction: f32, y: &Matrix) {
    let lanes = lanes(client, turns.width() / 2, &[x, turns]);
    let (count, dim) = each_vector(client, y, lanes);
    rope::launch(client, count, dim, lanes, x.arg(), turns.arg(), y.arg(), direction, y.dtype);
}

#[cube(launch)]
fn rope<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    turns: &Tensor<Vector<f32, N>>,
    y: &mut Tensor<Vector<F, N>>,
    direction: f32,
    #[define(F)] _dtype: ElemType,
) {
    let (row, column) = own_vector::<N>(y.shape(1));
    if row < y.shape(0) {
        let half = turns.shape(1) / 2;
        let is_low = column % (2 * half) < half;
        let partner = read(x, row, select(is_low, column + half, column - half));
        let cos = read(turns, row, column % half);
        let sin = read(turns, row, column % half + half);
        let sign = Vector::new(select(is_low, -direction, direction));
        write(y, row, column, read(x, row, column) * cos + partner * sin * sign);
    }
}
