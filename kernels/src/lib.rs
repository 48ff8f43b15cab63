//! Raw compute kernels: log-probabilities, advantages, Shapley marginals and a transformer's layers.
//!
//! Each operation has one file in [`cpu`] (SIMD and rayon) and one in `gpu` (CubeCL, for CUDA and
//! wgpu). The first three also have one in [`twin`] (slow, obvious and in f64, for tests). No result
//! depends on the number of threads. Kernels trust their input and may panic on a wrong shape:
//! `starmark-core-compute` checks it and is the way in. This crate is not a supported interface.
//!
//! ```
//! use kernels::batch::Targets;
//!
//! let targets = Targets::new(vec![0], 1.0, &[None]);
//! let [log_prob, entropy, ..] = kernels::cpu::log_prob::forward(&[3.0, 3.0], 2, &targets)[0];
//! assert_eq!((log_prob, entropy), (0.5_f32.ln(), 2_f32.ln()));
//! ```

pub mod batch;
pub mod cpu;
pub mod decoder;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod quantised;
mod spread;
pub mod twin;
