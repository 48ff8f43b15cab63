//! Draws options from the softmax of their logits, so that the logits never leave the GPU.
//!
//! One launch weighs every block of options. A second finds the block in which the draw falls, then
//! the run within that block, and then the option.

use cubecl::prelude::*;

use crate::batch::Choice;
use crate::gpu::buffer::Buffer;
use crate::gpu::{F32, LOWEST, Matrix, UNITS, cube_max, cube_sum, grid};

/// The consecutive options of one unit, and of one cube.
const RUN: usize = 16;
const BLOCK: usize = RUN * UNITS;

/// Writes a row of f32 for each choice: the option at which the cumulative probability passes its
/// uniform number, and that option's log-probability. This is NaN if the logits have a NaN or +∞,
/// or are all −∞.
pub fn draw(client: &Client, logits: &Matrix, choices: &[Choice], temperature: f32, out: &Matrix) {
    let (index, blocks) =
        (Buffer::owning(client, index(choices)), blocks(client, choices.len(), logits));
    launch(client, logits, &index, temperature, &blocks, out);
}

/// For each choice its row, the span of its columns and its number; then those columns.
pub(super) fn index(choices: &[Choice]) -> Vec<u32> {
    let mut index = vec![0; 4 * choices.len()];
    for (place, Choice { row, among, uniform }) in choices.iter().enumerate() {
        let start = index.len() as u32;
        index.extend(among.iter().flatten());
        let head = [*row as u32, start, index.len() as u32, (*uniform as f32).to_bits()];
        index[4 * place..][..4].copy_from_slice(&head);
    }
    index
}

/// Room for the largest logit and the weight of each block of each choice.
pub(super) fn blocks(client: &Client, choices: usize, logits: &Matrix) -> Matrix {
    Matrix::empty(client, [choices, 2 * logits.width().div_ceil(BLOCK)], F32)
}

pub(super) fn launch(
    client: &Client,
    logits: &Matrix,
    index: &Buffer,
    temperature: f32,
    blocks: &Matrix,
    out: &Matrix,
) {
    let dtype = logits.dtype;
    let (count, dim) = grid(client, blocks.len() / 2, UNITS);
    weighed::launch(
        client,
        count,
        dim,
        logits.arg(),
        index.arg(),
        blocks.arg(),
        temperature,
        dtype,
    );
    let (count, dim) = grid(client, blocks.rows(), UNITS);
    let [logits, blocks, out] = [logits, blocks, out].map(Matrix::arg);
    drawn::launch(client, count, dim, logits, index.arg(), blocks, out, temperature, dtype);
}

/// The logit of one of a choice's options, or one too low to count if it has no such option.
#[cube]
fn logit<F: Float>(logits: &Tensor<F>, index: &[u32], choice: usize, option: usize) -> f32 {
    let (start, end) = (index[4 * choice + 1] as usize, index[4 * choice + 2] as usize);
    let mut value = f32::new(-3.4e38);
    if option < select(start < end, end - start, logits.shape(1)) {
        let mut column = option;
        if start < end {
            column = index[start + option] as usize;
        }
        value = f32::cast_from(logits[index[4 * choice] as usize * logits.shape(1) + column]);
    }
    value
}

#[cube]
fn weight(logit: f32, peak: f32, temperature: f32) -> f32 {
    ((logit - peak) / temperature).exp()
}

#[cube(launch)]
fn weighed<F: Float>(
    logits: &Tensor<F>,
    index: &[u32],
    blocks: &mut Tensor<f32>,
    temperature: f32,
    #[define(F)] _dtype: ElemType,
) {
    let each = blocks.shape(1) / 2;
    let (choice, first) = (CUBE_POS / each, CUBE_POS % each * BLOCK + UNIT_POS as usize);
    if choice >= blocks.shape(0) {
        terminate!();
    }
    let mut own = Array::<f32>::new(RUN);
    let mut peak = f32::new(LOWEST);
    #[unroll]
    for i in 0..RUN {
        own[i] = logit(logits, index, choice, first + i * UNITS);
        peak = max(peak, own[i]);
    }
    let peak = cube_max(peak, UNITS);
    let mut sum = 0.0f32;
    #[unroll]
    for i in 0..RUN {
        sum += weight(own[i], peak, temperature);
    }
    let sum = cube_sum(sum, UNITS);
    if UNIT_POS == 0 {
        blocks[2 * CUBE_POS] = peak;
        blocks[2 * CUBE_POS + 1] = sum;
    }
}

/// Walks through weights until their sum passes a mark. If rounding leaves the mark beyond the end,
/// it keeps the last that is not zero.
#[derive(CubeType)]
struct Search {
    mark: f32,
    found: usize,
    weight: f32,
    /// How far into that weight the mark lies.
    within: f32,
}

#[cube]
fn search(mark: f32) -> Search {
    Search { mark, found: 0usize.runtime(), weight: 0.0f32.runtime(), within: 0.0f32.runtime() }
}

#[cube]
fn pass(search: &mut Search, place: usize, weight: f32) {
    if search.mark >= 0.0 && weight > 0.0 {
        search.found = place;
        search.weight = weight;
        search.within = search.mark;
    }
    search.mark -= weight;
}

#[cube(launch)]
fn drawn<F: Float>(
    logits: &Tensor<F>,
    index: &[u32],
    blocks: &Tensor<f32>,
    out: &mut Tensor<f32>,
    temperature: f32,
    #[define(F)] _dtype: ElemType,
) {
    let (choice, each) = (CUBE_POS, blocks.shape(1) / 2);
    if choice >= blocks.shape(0) {
        terminate!();
    }

    // 1. Every unit finds the block.
    let start = 2 * choice * each;
    let mut peak = f32::new(LOWEST);
    for block in 0..each {
        peak = max(peak, blocks[start + 2 * block]);
    }
    let mut total = 0.0f32;
    for block in 0..each {
        total +=
            blocks[start + 2 * block + 1] * weight(blocks[start + 2 * block], peak, temperature);
    }
    let mut blocked = search(f32::reinterpret(index[4 * choice + 3]) * total);
    for block in 0..each {
        let scale = weight(blocks[start + 2 * block], peak, temperature);
        pass(&mut blocked, block, blocks[start + 2 * block + 1] * scale);
    }

    // 2. Each weighs a run of its options.
    let first = blocked.found * BLOCK;
    let mut sums = Shared::<[f32]>::new_slice(UNITS);
    let mut sum = 0.0f32;
    #[unroll]
    for i in 0..RUN {
        let option = first + UNIT_POS as usize * RUN + i;
        sum += weight(logit(logits, index, choice, option), peak, temperature);
    }
    sums[UNIT_POS as usize] = sum;
    sync_cube();

    // 3. One finds the run, and then the option.
    if UNIT_POS == 0 {
        let mut run = search(blocked.within);
        for unit in 0..UNITS {
            pass(&mut run, unit, sums[unit]);
        }
        let mut chosen = search(run.within);
        for option in first + run.found * RUN..first + run.found * RUN + RUN {
            pass(
                &mut chosen,
                option,
                weight(logit(logits, index, choice, option), peak, temperature),
            );
        }
        out[2 * choice] = chosen.found as f32;
        out[2 * choice + 1] = (chosen.weight / total).ln();
    }
}
