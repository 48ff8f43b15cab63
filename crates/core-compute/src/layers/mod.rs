//! The layers of a transformer as differentiable operations on matrices, for the `lm` crate. Not
//! a supported interface.
//!
//! On the CPU each is one fused kernel, on f32 activations and weights of f32 or bf16. A GPU has
//! kernels for the layers of a decoder. The rest are composed there of burn's own operations, which
//! also serve as the kernels' twins in tests.

mod attention;
mod fused;
#[cfg(feature = "gpu")]
mod gpu;
mod host;
#[cfg(feature = "gpu")]
mod queue;
mod stock;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use attention::{Plan, RelativeBias};
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
pub use kernels::batch::{Choice, Tile};
pub use kernels::cpu::layers::activation::Activation;
pub use kernels::cpu::layers::adamw::Step as AdamStep;
pub use kernels::cpu::layers::attention::BLOCK as HEAD_MULTIPLE;

/// Weights and activations alike: a vector is one row.
pub type Matrix = Tensor<2>;

type Drawn = Vec<Option<(usize, f32)>>;

macro_rules! fused_or_stock {
    ($name:ident($first:ident $(, $rest:ident)*)) => {
        if host::holds(&$first) {
            fused::$name($first $(, $rest)*)
        } else {
            stock::$name($first $(, $rest)*)
        }
    };
}

/// Returns the result of the GPU's kernel, if the first input is on one.
macro_rules! on_a_gpu {
    ($name:ident($first:ident $(, $rest:ident)*)) => {
        #[cfg(feature = "gpu")]
        if queue::holds(&$first) {
            return gpu::$name($first $(, $rest)*);
        }
    };
}

/// `x Wᵀ`, for a `weight` stored `[outputs, inputs]`.
pub fn linear(x: Matrix, weight: Matrix) -> Matrix {
    on_a_gpu!(linear(x, weight));
    fused_or_stock!(linear(x, weight))
}

/// `x Wᵀ + b`.
pub fn affine(x: Matrix, weight: Matrix, bias: Matrix) -> Matrix {
    on_a_gpu!(affine(x, weight, bias));
    fused_or_stock!(affine(x, weight, bias))
}

/// Rows of `table`, in the type of activations: f32 on the CPU, and otherwise the table's.
pub fn rows(table: Matrix, rows: &[u32]) -> Matrix {
    on_a_gpu!(rows(table, rows));
    if host::is_host(&table) { fused::rows(table, rows) } else { stock::rows(table, rows) }
}

/// RMSNorm over each run of columns as long as `weight`: a whole row, or one head.
pub fn rms_norm(x: Matrix, weight: Matrix, epsilon: f32) -> Matrix {
    on_a_gpu!(rms_norm(x, weight, epsilon));
    fused_or_stock!(rms_norm(x, weight, epsilon))
}

/// LayerNorm over each row.
pub fn layer_norm(x: Matrix, weight: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    fused_or_stock!(layer_norm(x, weight, bias, epsilon))
}

/// Rotates each head of `x`. A row of `turns` holds its position's cosines, then its sines.
pub fn rope(x: Matrix, turns: Matrix) -> Matrix {
    on_a_gpu!(rope(x, turns));
    fused_or_stock!(rope(x, turns))
}

/// `silu(gate) · up`.
pub fn swiglu(gate: Matrix, up: Matrix) -> Matrix {
    on_a_gpu!(swiglu(gate, up));
    fused_or_stock!(swiglu(gate, up))
}

/// `f(x)`.
pub fn activate(x: Matrix, f: Activation) -> Matrix {
    fused_or_stock!(activate(x, f))
}

/// `f(gate) · up`.
pub fn gated(gate: Matrix, up: Matrix, f: Activation) -> Matrix {
    fused_or_stock!(gated(gate, up, f))
}

/// Grouped-query attention with heads of size `head`, each query seeing the keys that `plan` gives.
pub fn attention(q: Matrix, k: Matrix, v: Matrix, head: usize, plan: &Arc<Plan>) -> Matrix {
    on_a_gpu!(attention(q, k, v, head, plan));
    fused_or_stock!(attention(q, k, v, head, plan))
}

/// For each choice, the option drawn and its log-probability, or `None` if its logits have a NaN or
/// +∞, or are all −∞. The error is the device's own.
pub fn draw(logits: Matrix, choices: &[Choice], temperature: f32) -> Result<Drawn, String> {
    on_a_gpu!(draw(logits, choices, temperature));
    Ok(fused::draw(logits, choices, temperature))
}

/// One AdamW update of `[weight, first moment, second moment]`, in place if nothing shares them.
pub fn adamw(gradient: Matrix, state: [Matrix; 3], step: AdamStep) -> [Matrix; 3] {
    fused_or_stock!(adamw(gradient, state, step))
}

/// The copy of a master weight that passes compute with.
pub fn working(master: Matrix, dtype: DType) -> Matrix {
    if dtype == DType::BF16 && host::holds(&master) {
        fused::rounded(master)
    } else {
        master.cast(dtype)
    }
}

/// Adds a gradient of any type to an f32 sum, in place if nothing shares that.
pub fn accumulate(sum: Option<Matrix>, part: Matrix) -> Matrix {
    if host::is_host(&part) { fused::accumulate(sum, part) } else { stock::accumulate(sum, part) }
}

/// `Σ x²`, as a `[1, 1]` matrix so that a GPU need not be waited for.
pub fn sum_of_squares(x: Matrix) -> Matrix {
    fused_or_stock!(sum_of_squares(x))
}

/// Row numbers, for `Tensor::select`.
fn indices(rows: impl IntoIterator<Item = u32>, device: &Device) -> Tensor<1, Int> {
    let rows: Vec<i32> = rows.into_iter().map(|row| row as i32).collect();
    let len = rows.len();
    Tensor::from_data(TensorData::new(rows, [len]), device)
}
