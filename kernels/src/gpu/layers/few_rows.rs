//! `x Wᵀ` for the few rows of a decoding step, on NVIDIA's tensor cores.
//!
//! A general product gives such a result too few cubes to fill a GPU. Here a cube has a tile of
//! 32 × 32, and its warps divide the inputs among them. A sum does not care about the order of its
//! terms, so each unit hands the instruction whichever eight inputs it read with one load.

use cubecl::cmma::MmaDefinition;
use cubecl::features::MmaConfig;
use cubecl::prelude::*;

use crate::gpu::matrix::{Matrix, at, lanes};

const TILE: usize = 32;
const WARPS: usize = 8;

/// Beyond this many tiles, a general product is faster.
const MOST_TILES: usize = 2048;

type Eight<F> = Vector<F, Const<8>>;
type Pairs<F> = Array<Vector<F, Const<2>>>;

/// Whether [`product`] can do this one, and is the better way.
pub(super) fn suits(client: &Client, [x, weight]: &[Matrix; 2]) -> bool {
    let (a_type, b_type, cd_type) = (x.dtype, weight.dtype, f32::cube_type());
    let instruction = MmaConfig { a_type, b_type, cd_type, m: 16, n: 8, k: 16 };
    x.rows().div_ceil(TILE) * weight.rows().div_ceil(TILE) <= MOST_TILES
        && x.width().is_multiple_of(32)
        && lanes(client, 8, &[x, weight]) == 8
        && client.features().matmul.mma.contains(&instruction)
}

/// Writes `x Wᵀ + b`.
pub(super) fn product(
    client: &Client,
    [x, weight]: &[Matrix; 2],
    bias: Option<&Matrix>,
    y: &Matrix,
) {
    let count = CubeCount::new_2d(y.rows().div_ceil(TILE) as u32, y.width().div_ceil(TILE) as u32);
    let dim = CubeDim::new_2d(32, WARPS as u32);
    let (biased, dtype) = (bias.is_some(), y.dtype);
    let [x, weight, bias, y] = [x, weight, bias.unwrap_or(weight), y].map(Matrix::arg);
    few_rows::launch(client, count, dim, x, weight, bias, y, biased, dtype);
}

/// This unit's eight inputs from each of its four rows of the tile. Rows past the end repeat the last.
#[cube]
fn fetch<F: Float>(x: &Tensor<Eight<F>>, first_row: usize, first_input: usize) -> Array<Eight<F>> {
    let lane = UNIT_POS_X as usize;
    let mut rows = Array::new(4usize);
    #[unroll]
    for i in 0..4usize {
        let row = min(first_row + 8 * i + lane / 4, x.shape(0) - 1);
        rows[i] = x[at(x, row, first_input + 8 * (lane % 4))];
    }
    rows
}

/// The registers of one instruction: half of the inputs of `rows` rows, from `first` on.
#[cube]
fn operand<F: Float>(
    fetched: &Array<Eight<F>>,
    #[comptime] first: usize,
    #[comptime] rows: usize,
    #[comptime] half: usize,
) -> Pairs<F> {
    let mut registers = Pairs::<F>::new(comptime!(2 * rows));
    #[unroll]
    for i in 0..comptime!(2 * rows) {
        let eight = fetched[comptime!(first + i % rows)];
        let mut pair = Vector::empty();
        pair.insert(0usize, eight.extract(comptime!(4 * half + 2 * (i / rows))));
        pair.insert(1usize, eight.extract(comptime!(4 * half + 2 * (i / rows) + 1)));
        registers[i] = pair;
    }
    registers
}

#[cube(launch)]
fn few_rows<F: Float>(
    x: &Tensor<Vector<F, Const<8>>>,
    weight: &Tensor<Vector<F, Const<8>>>,
    bias: &Tensor<F>,
    y: &mut Tensor<F>,
    #[comptime] biased: bool,
    #[define(F)] _dtype: ElemType,
) {
    let (top, left) = (CUBE_POS_X as usize * TILE, CUBE_POS_Y as usize * TILE);
    let (lane, warp) = (UNIT_POS_X as usize, UNIT_POS_Y as usize);

    // 1. The tile is 2 × 4 blocks of 16 × 8, which is what one instruction computes.
    let instruction = MmaDefinition::<F, F, f32>::new(16usize, 8usize, 16usize);
    let mut blocks = Sequence::<Pairs<f32>>::new();
    #[unroll]
    for _ in 0..8usize {
        let mut block = Pairs::<f32>::new(2usize);
        block[0] = Vector::zeroed();
        block[1] = Vector::zeroed();
        blocks.push(block);
    }
    for input in range_stepped(32 * warp, x.shape(1), 32 * WARPS) {
        let (rows, columns) = (fetch(x, top, input), fetch(weight, left, input));
        #[unroll]
        for step in 0..16usize {
            let (block, half) = (comptime!(step % 8), comptime!(step / 8));
            let a = operand(&rows, comptime!(block / 4 * 2), 2usize, half);
            let b = operand(&columns, comptime!(block % 4), 1usize, half);
            instruction.execute_inplace(&a, &b, blocks.index_mut(block));
        }
    }

    // 2. The warps' tiles are added.
    let mut tiles = Shared::<[f32]>::new_slice(WARPS * TILE * TILE);
    #[unroll]
    for i in 0..16usize {
        let pair = blocks[comptime!(i / 2)][comptime!(i % 2)];
        let row = comptime!(i / 8 * 16 + i % 2 * 8) + lane / 4;
        let place = (warp * TILE + row) * TILE + comptime!(i / 2 % 4 * 8) + 2 * (lane % 4);
        tiles[place] = pair.extract(0usize);
        tiles[place + 1] = pair.extract(1usize);
    }
    sync_cube();
    for row in range_stepped(warp, TILE, WARPS) {
        if top + row < y.shape(0) && left + lane < y.shape(1) {
            let mut sum = 0.0f32;
            if biased {
                sum = f32::cast_from(bias[left + lane]);
            }
            #[unroll]
            for other in 0..WARPS {
                sum += tiles[(other * TILE + row) * TILE + lane];
            }
            let place = (top + row) * y.stride(0) + left + lane;
            y[place] = F::cast_from(sum);
        }
    }
}
