//! The layers of a transformer, each in one launch. The formulas are those of the CPU's layers.
//!
//! Every function writes to matrices that the caller made, which it takes last.

pub mod adamw;
pub mod attention;
pub mod decode;
pub mod draw;
pub mod norm;
pub mod quantised;
pub mod rope;
pub mod rows;
pub mod sight;
pub mod swiglu;

use cubecl::prelude::*;

use super::{Matrix, UNITS, grid};

/// A unit for each vector of `x`.
fn each_vector(client: &Client, x: &Matrix, lanes: usize) -> (CubeCount, CubeDim) {
    grid(client, (x.len() / lanes).div_ceil(UNITS), UNITS)
}
