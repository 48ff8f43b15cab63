//! Unpacks [quantised](crate::quantised) weights.

use cubecl::prelude::*;

use super::each_vector;
use crate::gpu::matrix::Matrix;
use crate::quantised::{BLOCK, Bits};

/// Writes the weights of `packed`, which has a row of words for each block.
pub fn unpack(client: &Client, packed: &Matrix, bits: Bits, out: &Matrix) {
    let (count, dim) = each_vector(client, out, 1);
    unpacked::launch(client, count, dim, packed.arg(), out.arg(), bits as usize, out.dtype);
}

#[cube(launch)]
fn unpacked<F: Float>(
    packed: &Tensor<u32>,
    out: &mut Tensor<F>,
    #[comptime] bits: usize,
    #[define(F)] _dtype: ElemType,
) {
    if ABSOLUTE_POS < out.shape(0) * out.shape(1) {
        let words = comptime!(BLOCK * bits / 32);
        let i = ABSOLUTE_POS % BLOCK;
        let first = ABSOLUTE_POS / BLOCK * (words + 1);
        let scale = packed[first] >> u32::cast_from(i / (BLOCK / 2) * 16) << 16u32;
        let word = packed[first + 1 + i % words] >> u32::cast_from(bits * (i / words));
        let code = f32::cast_from(word & comptime!((1u32 << bits) - 1));
        let middle = comptime!((1u32 << (bits - 1)) as f32);
        out[ABSOLUTE_POS] = F::cast_from((code - middle) * f32::reinterpret(scale));
    }
}
