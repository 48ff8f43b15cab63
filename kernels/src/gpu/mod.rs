//! CubeCL kernels, for CUDA and wgpu. They compute in f32.
//!
//! Units meet in shared memory, never through subgroup operations, which some wgpu devices lack.
//! No kernel uses atomics, so a device gives the same result on every run. On NVIDIA's cards, the
//! matrix product and attention have faster forms in `cuda`, which [`fast`] holds to these.

pub mod advantage;
mod buffer;
#[cfg(feature = "cuda")]
pub mod cuda;
mod failure;
pub mod fast;
mod graph;
pub mod layers;
pub mod log_prob;
pub mod marginals;
pub mod matmul;
mod matrix;

use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;
pub use failure::Failure;
pub use matrix::{F32, Matrix};

/// The most units in a cube: what every wgpu device allows.
const UNITS: usize = 256;

/// The first peak of a softmax. WGSL has no way to write minus infinity.
const LOWEST: f32 = -3e38;

/// How many units share a job of `items`. There are two sizes, since each compiles a kernel anew.
fn units_for(items: usize) -> usize {
    if items <= UNITS { 32 } else { UNITS }
}

/// Spreads cubes over several axes where one is too short, so kernels must expect a few extra.
fn grid(client: &Client, cubes: usize, units: usize) -> (CubeCount, CubeDim) {
    let dim = CubeDim::new_1d(units as u32);
    (calculate_cube_count_elemwise(client, cubes * units, dim), dim)
}

/// The sum of every unit's `part`, added in pairs and returned to all.
#[cube]
fn cube_sum(part: f32, #[comptime] units: usize) -> f32 {
    cube_fold(part, false, units)
}

/// The largest of every unit's `part`, returned to all.
#[cube]
fn cube_max(part: f32, #[comptime] units: usize) -> f32 {
    cube_fold(part, true, units)
}

#[cube]
fn cube_fold(part: f32, #[comptime] largest: bool, #[comptime] units: usize) -> f32 {
    let unit = UNIT_POS as usize;
    let mut parts = Shared::<[f32]>::new_slice(units);
    parts[unit] = part;
    sync_cube();
    #[unroll]
    for round in 1..comptime!(units.ilog2() as usize + 1) {
        let half = comptime!(units >> round);
        if unit < half {
            let (own, other) = (parts[unit], parts[unit + half]);
            parts[unit] = if largest { max(own, other) } else { own + other };
        }
        sync_cube();
    }
    let total = parts[0];
    // The next call may reuse this memory.
    sync_cube();
    total
}
