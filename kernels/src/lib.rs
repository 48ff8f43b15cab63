//! Raw compute kernels: SIMD and rayon on the CPU, CubeCL on GPUs.

pub mod cpu;
