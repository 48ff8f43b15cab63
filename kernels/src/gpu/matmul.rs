//! The matrix product. cuBLASLt computes it where there is one, and this kernel elsewhere.

use cubecl::prelude::*;

use super::{Matrix, UNITS, grid};

/// A cube computes a square of the result with this side, and each of its units 4 × 4 entries.
const SIDE: usize = 64;
/// The terms of each sum that a cube holds in shared memory at a time.
const DEPTH: usize = 16;

/// Which factor of `a b` is transposed first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// `a b`.
    Plain,
    /// `aᵀ b`.
    LeftTransposed,
    /// `a bᵀ`.
    RightTransposed,
}

impl Form {
    /// Of the result, given those of the factors.
    pub fn shape(self, a: [usize; 2], b: [usize; 2]) -> [usize; 2] {
        [
            a[usize::from(self == Self::LeftTransposed)],
            b[usize::from(self != Self::RightTransposed)],
        ]
    }
}

/// A product of two factors of one type. Its sums are f32, and its result is f32 or of their type.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// `a` and `b`.
    pub factors: [&'a Matrix; 2],
    /// Which is transposed.
    pub form: Form,
    /// A row of the result's type, added to each of its rows.
    pub bias: Option<&'a Matrix>,
    /// Whether to add to what the result holds.
    pub accumulates: bool,
}

impl<'a> Product<'a> {
    /// With nothing added.
    pub fn new(a: &'a Matrix, b: &'a Matrix, form: Form) -> Self {
        Self { factors: [a, b], form, bias: None, accumulates: false }
    }

    /// Writes the result.
    pub fn write(self, client: &Client, out: &Matrix) {
        #[cfg(feature = "cuda")]
        if super::cuda::blas::serves(client, self) {
            return super::cuda::blas::product(client, self, out);
        }
        self.portable(client, out);
    }

    pub(super) fn portable(self, client: &Client, out: &Matrix) {
        let Self { factors: [a, b], form, bias, accumulates } = self;
        let squares = out.rows().div_ceil(SIDE) * out.width().div_ceil(SIDE);
        let (count, dim) = grid(client, squares, UNITS);
        let [a_flipped, b_flipped, biased, accumulates] = [
            form == Form::LeftTransposed,
            form != Form::RightTransposed,
            bias.is_some(),
            accumulates,
        ]
        .map(u32::from);
        let (depth, dtypes) =
            (a.shape[usize::from(form != Form::LeftTransposed)], [a.dtype, out.dtype]);
        let [a, b, bias, out] = [a, b, bias.unwrap_or(b), out].map(Matrix::arg);
        product::launch(
            client,
            count,
            dim,
            a,
            b,
            bias,
            out,
            depth,
            a_flipped,
            b_flipped,
            biased,
            accumulates,
            dtypes,
        );
    }
}

/// Copies `DEPTH` terms of `SIDE` lines of a factor, with zeros past its edges. A line is a row of
/// `x`, or a column if `flipped`. Neighbouring units read neighbouring entries either way.
#[cube]
fn stage<F: Float>(
    x: &Tensor<F>,
    flipped: bool,
    first_line: usize,
    first_term: usize,
    staged: &mut [f32],
) {
    #[unroll]
    for round in 0..SIDE * DEPTH / UNITS {
        let place = round * UNITS + UNIT_POS as usize;
        let line = select(flipped, place % SIDE, place / DEPTH);
        let term = select(flipped, place / SIDE, place % DEPTH);
        let row = select(flipped, first_term + term, first_line + line);
        let column = select(flipped, first_line + line, first_term + term);
        let mut value = 0.0f32;
        if row < x.shape(0) && column < x.shape(1) {
            value = f32::cast_from(x[row * x.shape(1) + column]);
        }
        staged[term * (SIDE + 1) + line] = value;
    }
}

#[cube(launch)]
fn product<F: Float, G: Float>(
    a: &Tensor<F>,
    b: &Tensor<F>,
    bias: &Tensor<G>,
    out: &mut Tensor<G>,
    depth: usize,
    a_flipped: u32,
    b_flipped: u32,
    biased: u32,
    accumulates: u32,
    #[define(F, G)] _dtypes: [ElemType; 2],
) {
    let across = out.shape(1).div_ceil(SIDE);
    let (top, left) = (CUBE_POS / across * SIDE, CUBE_POS % across * SIDE);
    let (down, along) = (UNIT_POS as usize / 16, UNIT_POS as usize % 16);
    let mut rows = Shared::<[f32]>::new_slice(DEPTH * (SIDE + 1));
    let mut columns = Shared::<[f32]>::new_slice(DEPTH * (SIDE + 1));
    let mut sums = Array::<f32>::new(16usize);
    #[unroll]
    for i in 0..16usize {
        sums[i] = 0.0;
    }
    for first in range_stepped(0usize, depth, DEPTH) {
        stage(a, a_flipped != 0, top, first, &mut rows);
        stage(b, b_flipped != 0, left, first, &mut columns);
        sync_cube();
        for term in 0..DEPTH {
            let start = term * (SIDE + 1);
            #[unroll]
            for i in 0..16usize {
                let row = rows[start + down + comptime!(i / 4 * 16)];
                sums[i] += row * columns[start + along + comptime!(i % 4 * 16)];
            }
        }
        sync_cube();
    }
    #[unroll]
    for i in 0..16usize {
        let (row, column) =
            (top + down + comptime!(i / 4 * 16), left + along + comptime!(i % 4 * 16));
        if row < out.shape(0) && column < out.shape(1) {
            let place = row * out.shape(1) + column;
            let mut sum = sums[i];
            if biased != 0 {
                sum += f32::cast_from(bias[column]);
            }
            if accumulates != 0 {
                sum += f32::cast_from(out[place]);
            }
            out[place] = G::cast_from(sum);
        }
    }
}
