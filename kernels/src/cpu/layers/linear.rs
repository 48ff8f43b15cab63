//! `y = x Wᵀ`, with `W` stored `[outputs, inputs]` as checkpoints have it. With bf16 weights, all
//! three products have bf16 factors.

use rayon::prelude::*;

use super::{sum_in_order, task_len};
use crate::cpu::matmul::{Elements, Factors, Matrix, add_product, product};
use crate::cpu::pieces::written;

/// Returns `y`, `[rows, outputs]`.
pub fn forward(x: Elements, weight: Elements, inputs: usize) -> Vec<f32> {
    product(Matrix::new(x, inputs), Matrix::new(weight, inputs).transposed(), weight.factors())
}

/// Returns `y + b`.
pub fn forward_with_bias(x: Elements, weight: Elements, bias: &[f32]) -> Vec<f32> {
    let inputs = weight.count() / bias.len();
    let mut y = written(x.count() / inputs * bias.len(), task_len(bias.len()), |_, y| {
        y.chunks_exact_mut(bias.len()).for_each(|y| y.copy_from_slice(bias));
    });
    let (x, factors) = (Matrix::new(x, inputs), weight.factors());
    add_product(&mut y, x, Matrix::new(weight, inputs).transposed(), factors);
    y
}

/// Returns `db`, the sum of the rows of `dy`.
pub fn backward_bias(dy: &[f32], outputs: usize) -> Vec<f32> {
    let parts = dy.par_chunks(task_len(outputs)).map(|dy| {
        let mut sum = vec![0.0; outputs];
        for row in dy.chunks_exact(outputs) {
            sum.iter_mut().zip(row).for_each(|(sum, dy)| *sum += dy);
        }
        sum
    });
    sum_in_order(parts.collect(), outputs)
}

/// Returns `dx = dy W`.
pub fn backward_input(dy: &[f32], weight: Elements, inputs: usize) -> Vec<f32> {
    product(Matrix::new(dy, weight.count() / inputs), Matrix::new(weight, inputs), weight.factors())
}

/// Returns `dW = dyᵀ x`.
pub fn backward_weight(dy: &[f32], x: Elements, shape: [usize; 2], factors: Factors) -> Vec<f32> {
    product(Matrix::new(dy, shape[0]).transposed(), Matrix::new(x, shape[1]), factors)
}
