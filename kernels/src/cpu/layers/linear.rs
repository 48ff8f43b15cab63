//! `y = x Wᵀ`, with `W` stored `[outputs, inputs]` as checkpoints have it. With bf16 weights, all
//! three products have bf16 factors.

use crate::cpu::matmul::{Elements, Factors, Matrix, product};

/// Returns `y`, `[rows, outputs]`.
pub fn forward(x: Elements, weight: Elements, inputs: usize) -> Vec<f32> {
    product(Matrix::new(x, inputs), Matrix::new(weight, inputs).transposed(), weight.factors())
}

/// Returns `dx = dy W`.
pub fn backward_input(dy: &[f32], weight: Elements, inputs: usize) -> Vec<f32> {
    product(Matrix::new(dy, weight.count() / inputs), Matrix::new(weight, inputs), weight.factors())
}

/// Returns `dW = dyᵀ x`.
pub fn backward_weight(dy: &[f32], x: Elements, shape: [usize; 2], factors: Factors) -> Vec<f32> {
    product(Matrix::new(dy, shape[0]).transposed(), Matrix::new(x, shape[1]), factors)
}
