//! Seed streams, devices, and kernels on slices and as differentiable burn operations.
//!
//! | Module | Computes |
//! |---|---|
//! | `log_prob` | A chosen token's log-probability and the entropy, with gradients |
//! | [`advantage`] | Masked and bi-level GAE, group normalisation, whitening |
//! | [`marginals`] | Sums of Shapley marginals, and the utilities of best-score games |
//!
//! Each checks its input, runs on the CPU or a GPU, and gives the same result on any number of
//! threads. `log_prob` and burn come with the default feature `tensor`; `cuda` and `wgpu` add GPUs.
//! Neither program calls [`marginals::BestScore`]: it is for users of this crate, and the benchmarks.
//!
//! ```
//! use core_compute::DeviceChoice;
//! use core_compute::advantage::{Normalisation, normalise};
//!
//! let device = "cpu".parse::<DeviceChoice>()?.open()?;
//! let scores = normalise(&device, &[1.0, 0.0, 5.0, 5.0], &[0, 2, 4], Normalisation::Mean)?;
//! assert_eq!(scores, [0.5, -0.5, 0.0, 0.0]);
//! # Ok::<(), core_compute::Error>(())
//! ```

pub mod advantage;
#[cfg(feature = "gpu")]
mod bound;
mod device;
mod error;
#[cfg(feature = "tensor")]
#[doc(hidden)]
pub mod layers;
#[cfg(feature = "tensor")]
pub mod log_prob;
pub mod marginals;
mod seed;
#[cfg(feature = "tensor")]
mod stored;

/// burn's tensors. These types follow burn's versions, not this crate's.
#[cfg(feature = "tensor")]
pub use burn::tensor;
pub use device::{Device, DeviceChoice};
pub use error::Error;
pub use seed::{Seed, Stream};
