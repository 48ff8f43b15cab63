//! Seed streams, devices, and kernels on slices and as differentiable burn operations.

mod seed;

pub use seed::{Seed, Stream};
