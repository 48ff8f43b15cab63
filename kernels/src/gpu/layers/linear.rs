//! `x Wᵀ + b`, for a weight stored `[outputs, inputs]`.

use cubecl::prelude::*;

use super::{each_vector, few_rows};
use crate::gpu::matmul::{Form, product};
use crate::gpu::matrix::{Matrix, lanes, own_vector, read, write};

/// Writes `y`.
pub fn forward(client: &Client, factors: &[Matrix; 2], bias: Option<&Matrix>, y: &Matrix) {
    if few_rows::suits(client, factors) {
        return few_rows::product(client, factors, bias, y);
    }
    product(client, factors, Form::RightTransposed, y);
    if let Some(bias) = bias {
        let lanes = lanes(client, y.width(), &[bias]);
        let (count, dim) = each_vector(client, y, lanes);
        add_row::launch(client, count, dim, lanes, bias.arg(), y.arg(), y.dtype);
    }
}

#[cube(launch)]
fn add_row<F: Float, N: Size>(
    bias: &Tensor<Vector<F, N>>,
    y: &mut Tensor<Vector<F, N>>,
    #[define(F)] _dtype: ElemType,
) {
    let (row, column) = own_vector::<N>(y.shape(1));
    if row < y.shape(0) {
        let sum = read(&*y, row, column) + read(bias, 0, column);
        write(y, row, column, sum);
    }
}
