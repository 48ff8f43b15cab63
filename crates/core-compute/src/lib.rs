//! Seed streams, devices, and kernels on slices and as differentiable burn operations.

#[cfg(feature = "tensor")]
#[doc(hidden)]
pub mod layers;
mod seed;

/// burn's tensors. These types follow burn's versions, not this crate's.
#[cfg(feature = "tensor")]
pub use burn::tensor;
pub use seed::{Seed, Stream};
