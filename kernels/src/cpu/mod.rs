//! SIMD and rayon kernels.

#[cfg(feature = "matmul")]
pub mod layers;
