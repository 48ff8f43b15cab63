//! Draws options from the softmax of their logits, so that the logits never leave the GPU. One cube
//! a draw.

use cubecl::prelude::*;

use crate::batch::Choice;
use crate::gpu::buffer::Buffer;
use crate::gpu::{LOWEST, Matrix, UNITS, grid};

/// Writes a row of f32 for each choice: the option at which the cumulative probability passes its
/// uniform number, and that option's log-probability. This is NaN if the logits have a NaN or +∞,
/// or are all −∞.
pub fn draw(client: &Client, logits: &Matrix, choices: &[Choice], temperature: f32, out: &Matrix) {
    // For each choice its row, the span of its columns and its number; then those columns.
    let mut index = vec![0; 4 * choices.len()];
    for (place, Choice { row, among, uniform }) in choices.iter().enumerate() {
        let start = index.len() as u32;
        index.extend(among.iter().flatten());
        let head = [*row as u32, start, index.len() as u32, (*uniform as f32).to_bits()];
        index[4 * place..][..4].copy_from_slice(&head);
    }
    let ((count, dim), index) = (grid(client, choices.len(), UNITS), Buffer::owning(client, index));
    let dtype = logits.dtype;
    drawn::launch(client, count, dim, logits.arg(), index.arg(), out.arg(), temperature, dtype);
}

/// The logit of one of this cube's options.
#[cube]
fn logit<F: Float>(logits: &Tensor<F>, index: &[u32], option: usize) -> f32 {
    let start = index[4 * CUBE_POS + 1] as usize;
    let mut column = option;
    if start < index[4 * CUBE_POS + 2] as usize {
        column = index[start + option] as usize;
    }
    f32::cast_from(logits[index[4 * CUBE_POS] as usize * logits.stride(0) + column])
}

#[cube(launch)]
fn drawn<F: Float>(
    logits: &Tensor<F>,
    index: &[u32],
    out: &mut Tensor<f32>,
    temperature: f32,
    #[define(F)] _dtype: ElemType,
) {
    if CUBE_POS >= out.shape(0) {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let listed = (index[4 * CUBE_POS + 2] - index[4 * CUBE_POS + 1]) as usize;
    let options = select(listed > 0, listed, logits.shape(1));

    // 1. The largest logit.
    let mut peaks = Shared::<[f32]>::new_slice(UNITS);
    let mut peak = f32::new(LOWEST);
    for option in range_stepped(unit, options, UNITS) {
        peak = max(peak, logit(logits, index, option));
    }
    peaks[unit] = peak;
    sync_cube();
    for other in 0..UNITS {
        peak = max(peak, peaks[other]);
    }

    // 2. Each unit weighs a block of consecutive options.
    let mut sums = Shared::<[f32]>::new_slice(UNITS);
    let size = options.div_ceil(UNITS);
    let mut sum = 0.0f32;
    for option in unit * size..min(unit * size + size, options) {
        sum += ((logit(logits, index, option) - peak) / temperature).exp();
    }
    sums[unit] = sum;
    sync_cube();

    // 3. One unit finds the block, and then the option. If rounding leaves the mark beyond the end,
    // it keeps the last that has any weight.
    if unit == 0 {
        let mut total = 0.0f32;
        for other in 0..UNITS {
            total += sums[other];
        }
        let mut mark = f32::reinterpret(index[4 * CUBE_POS + 3]) * total;
        let mut left = 0.0f32;
        let mut block = 0usize;
        for other in 0..UNITS {
            if mark >= 0.0 && sums[other] > 0.0 {
                block = other;
                left = mark;
            }
            mark -= sums[other];
        }
        let mut chosen = 0usize;
        let mut share = 0.0f32;
        for option in block * size..min(block * size + size, options) {
            let weight = ((logit(logits, index, option) - peak) / temperature).exp();
            if left >= 0.0 && weight > 0.0 {
                chosen = option;
                share = weight;
            }
            left -= weight;
        }
        let place = CUBE_POS * out.stride(0);
        out[place] = chosen as f32;
        out[place + 1] = (share / total).ln();
    }
}
