//! SIMD and rayon kernels.
//!
//! Work is cut into pieces by its shape alone, and pieces are combined in order, so the number of
//! threads changes no bit of a result.

pub mod advantage;
#[cfg(feature = "matmul")]
pub mod hidden_log_prob;
#[cfg(feature = "matmul")]
pub mod layers;
pub mod log_prob;
pub mod marginals;
#[cfg(feature = "matmul")]
pub mod matmul;
#[cfg(feature = "matmul")]
mod pieces;
pub(crate) mod simd;

/// The fewest rows of `width` elements that are worth handing to another thread.
fn rows_per_task(width: usize) -> usize {
    (1_usize << 15).div_ceil(width.max(1))
}
