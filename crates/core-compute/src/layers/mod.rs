//! The layers of a transformer as differentiable operations on matrices, for the `lm` crate. Not
//! a supported interface.
//!
//! On the CPU each is one fused kernel, on f32 activations and weights of f32 or bf16. A GPU has
//! kernels for the layers of a decoder. The rest are composed there of burn's own operations, which
//! also serve as the kernels' twins in tests.

mod attention;
mod copies;
mod decoding;
mod fused;
#[cfg(feature = "gpu")]
mod gpu;
mod host;
pub mod stock;
#[cfg(feature = "gpu")]
mod tape;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use attention::{Plan, RelativeBias};
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
pub use copies::Copies;
pub use decoding::Decoding;
pub use kernels::batch::{Choice, Tile};
pub use kernels::cpu::layers::activation::Activation;
pub use kernels::cpu::layers::adamw::Step as AdamStep;
pub use kernels::cpu::layers::attention::BLOCK as HEAD_MULTIPLE;
pub use kernels::cpu::layers::draw::draw as draw_one;
pub use kernels::cpu::matmul::batch_invariant;
pub use kernels::decoder;
pub use kernels::quantised::Bits;
pub use quantised::Quantised;

use crate::Error;

/// Weights and activations alike: a vector is one row.
pub type Matrix = Tensor<2>;

/// For each choice, the option drawn and its log-probability, or `None` if its logits have a NaN or
/// +∞, or are all −∞.
pub type Drawn = Vec<Option<(usize, f32)>>;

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
    ($name:ident($first:ident $(, $rest:expr)*)) => {
        #[cfg(feature = "gpu")]
        if tape::holds(&$first) {
            return gpu::$name($first $(, $rest)*);
        }
    };
}

// After the macros, which it uses.
mod quantised;

/// `x Wᵀ`, for a `weight` stored `[outputs, inputs]`.
pub fn linear(x: Matrix, weight: Matrix) -> Matrix {
    on_a_gpu!(linear(x, weight));
    fused_or_stock!(linear(x, weight))
}

/// `x Wᵀ` in f32, for drawing from. It has no gradient.
pub fn logits(x: Matrix, weight: Matrix) -> Matrix {
    on_a_gpu!(logits(x, weight));
    linear(x, weight)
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

/// The softmax of each row, in f32.
pub fn softmax(x: Matrix) -> Matrix {
    burn::tensor::activation::softmax(x.cast(DType::F32), 1)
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

/// Makes each choice.
pub fn draw(logits: Matrix, choices: &[Choice], temperature: f32) -> Result<Drawn, Error> {
    on_a_gpu!(draw(logits, choices, temperature));
    Ok(fused::draw(logits, choices, temperature))
}

/// One AdamW update of `[weight, first moment, second moment]`, in place if nothing shares them.
pub fn adamw(gradient: Matrix, state: [Matrix; 3], step: AdamStep) -> [Matrix; 3] {
    on_a_gpu!(adamw(gradient, state, step));
    fused_or_stock!(adamw(gradient, state, step))
}

/// The copy of a master weight that passes compute with.
pub fn working(master: Matrix, dtype: DType) -> Matrix {
    on_a_gpu!(cast(master, dtype));
    if dtype == DType::BF16 && host::holds(&master) {
        fused::rounded(master)
    } else {
        master.cast(dtype)
    }
}

/// Adds a gradient of any type to an f32 sum, in place if nothing shares that.
pub fn accumulate(sum: Option<Matrix>, part: Matrix) -> Matrix {
    on_a_gpu!(accumulate(part, sum));
    fused::accumulate(sum, part)
}

/// The Euclidean norm of all these f32 matrices together. It waits for a GPU once.
pub fn norm(all: &[Matrix]) -> Result<f64, Error> {
    fn squares(_first: Matrix, all: &[Matrix]) -> Matrix {
        on_a_gpu!(squares(_first, all));
        Matrix::cat(all.iter().cloned().map(fused::sum_of_squares).collect(), 0)
    }
    let Some(first) = all.first() else { return Ok(0.0) };
    Ok(fetch(squares(first.clone(), all))?.into_iter().map(f64::from).sum::<f64>().sqrt())
}

/// Puts `new` in `buffer`, from row `first` on. On a GPU, every clone of `buffer` changes with it.
pub fn write_rows(buffer: Matrix, first: usize, new: Matrix) -> Matrix {
    on_a_gpu!(write_rows(buffer, first, new));
    let [rows, width] = new.dims();
    buffer.slice_assign([first..first + rows, 0..width], new)
}

/// A matrix whose `backward` gives the gradients of `Σ y · dy`. Its own entries mean nothing.
pub fn pulled(y: Matrix, dy: Matrix) -> Matrix {
    on_a_gpu!(pulled(y, dy));
    (y * dy).sum().reshape([1, 1])
}

/// Fails if a GPU could not take on the work that makes one of these. It does not wait for that work.
pub fn check(all: &[Matrix]) -> Result<(), Error> {
    let Some(_first) = all.first().cloned() else { return Ok(()) };
    on_a_gpu!(check(_first, all));
    Ok(())
}

/// burn's `cat`, which on its own would hide the failure of any part but the last.
pub fn concatenated(parts: Vec<Matrix>, dim: usize) -> Result<Matrix, Error> {
    check(&parts).map(|()| Matrix::cat(parts, dim))
}

/// Brings a tensor's elements to the host.
pub fn fetch<const D: usize>(x: Tensor<D>) -> Result<Vec<f32>, Error> {
    #[cfg(feature = "gpu")]
    let failed = |reason: String| Error::from(kernels::gpu::Failure::from(reason));
    #[cfg(not(feature = "gpu"))]
    let failed = Error::Gpu;
    let data = x.try_into_data().map_err(|error| failed(error.to_string()))?;
    data.try_into_vec_as().map_err(|error| failed(error.to_string()))
}

/// Row numbers, for `Tensor::select`.
fn indices(rows: impl IntoIterator<Item = u32>, device: &Device) -> Tensor<1, Int> {
    let rows: Vec<i32> = rows.into_iter().map(|row| row as i32).collect();
    let len = rows.len();
    Tensor::from_data(TensorData::new(rows, [len]), device)
}
