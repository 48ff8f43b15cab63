//! A target's log-probability and its row's entropy: one cube a row, vector loads, f32 arithmetic.
//!
//! Forward reads the logits once. Backward reads them once and writes their gradient once. The
//! formulas are those of [`crate::cpu::log_prob`].

use cubecl::prelude::*;

use super::buffer::Buffer;
use super::matrix::{Matrix, lanes};
use super::{LOWEST, grid, units_for};
use crate::batch::{NEGLIGIBLE, Targets};

/// An exponent whose power is 0 in f32. Holding exponents to it keeps out `0 * -inf`.
const VANISHING: f32 = -200.0;

/// A logit so far below every peak that it has no weight.
const FORBIDDEN: f32 = -3.4e38;

/// Writes each row's [`Stats`](crate::batch::Stats).
pub fn forward(client: &Client, logits: &Matrix, targets: &Targets, stats: &Matrix) {
    let lanes = lanes(client, logits.width(), &[logits]);
    let units = units_for(logits.width() / lanes);
    let (count, dim) = grid(client, targets.rows(), units);
    let (address, index) = (logits.address_type(), index(client, targets));
    let (scale, dtype) = (targets.temperature.recip(), logits.dtype);
    let (logits, index, stats) = (logits.wide_arg(), index.arg(), stats.arg());
    // SAFETY: the targets name only rows and columns of the logits.
    unsafe {
        row_stats::launch_unchecked(
            client, count, dim, address, lanes, logits, index, stats, scale, units, dtype,
        );
    }
}

/// Writes the gradient of the logits, given `[logits, stats, the stats' gradient]`.
pub fn backward(client: &Client, inputs: &[Matrix; 3], targets: &Targets, out: &Matrix) {
    let lanes = lanes(client, out.width(), &[&inputs[0], out]);
    let (count, dim) = grid(client, targets.rows(), units_for(out.width() / lanes));
    let (address, index) = (out.address_type(), index(client, targets));
    let (scale, dtypes) = (targets.temperature.recip(), [inputs[0].dtype, out.dtype]);
    let ([logits, stats, grad], index, out) =
        (inputs.each_ref().map(Matrix::wide_arg), index.arg(), out.wide_arg());
    // SAFETY: as in the forward pass.
    unsafe {
        row_grad::launch_unchecked(
            client, count, dim, address, lanes, logits, index, stats, grad, out, scale, dtypes,
        );
    }
}

/// One upload: each row's target and the span of its allowed tokens, then those tokens.
fn index(client: &Client, targets: &Targets) -> Buffer {
    let place = |offset: usize| (3 * targets.rows() + offset) as u32;
    let rows = targets.tokens.iter().zip(targets.offsets.array_windows());
    let heads = rows.flat_map(|(&token, &[start, end])| [token, place(start), place(end)]);
    Buffer::owning(client, heads.chain(targets.ids.iter().copied()).collect())
}

/// Whether `token` is in the sorted `index[start..end]`.
#[cube]
fn lists(index: &[u32], start: usize, end: usize, token: usize) -> bool {
    let mut found = false;
    let mut low = start;
    let mut high = end;
    while low < high {
        let middle = (low + high) / 2;
        let id = index[middle] as usize;
        if id == token {
            found = true;
        }
        if id < token {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    found
}

/// The logits of the tokens from `first` on, in f32, with `FORBIDDEN` for those not allowed.
#[cube]
fn allowed<F: Float, N: Size>(
    logits: Vector<F, N>,
    index: &[u32],
    start: usize,
    end: usize,
    first: usize,
) -> Vector<f32, N> {
    let mut vector = Vector::<f32, N>::cast_from(logits);
    if start < end {
        #[unroll]
        for lane in 0..N::value() {
            let x = select(lists(index, start, end, first + lane), vector.extract(lane), FORBIDDEN);
            vector.insert(lane, x);
        }
    }
    vector
}

/// `(x - peak) * scale`, no lower than `VANISHING`. Unlike `max`, this lets a NaN through.
#[cube]
fn exponent(x: f32, peak: f32, scale: f32) -> f32 {
    let z = (x - peak) * scale;
    select(z < VANISHING, VANISHING, z)
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn row_stats<F: Float, N: Size>(
    logits: &Tensor<Vector<F, N>>,
    index: &[u32],
    stats: &mut Tensor<f32>,
    scale: f32,
    #[comptime] units: usize,
    #[define(F)] _dtype: ElemType,
) {
    let row = CUBE_POS;
    if row >= logits.shape(0) {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let lanes = logits.vector_size();
    let start = row * logits.shape(1) / lanes;
    let set_start = index[3 * row + 1] as usize;
    let set_end = index[3 * row + 2] as usize;

    // 1. Each unit folds every `units`-th vector of the row into an online softmax.
    let mut peak = f32::new(LOWEST);
    let mut sum = 0.0f32;
    let mut moment = 0.0f32;
    for i in range_stepped(unit, logits.shape(1) / lanes, units) {
        let vector = allowed(logits[start + i], index, set_start, set_end, i * lanes);
        let mut top = peak;
        #[unroll]
        for lane in 0..N::value() {
            top = max(top, vector.extract(lane));
        }
        if top > peak {
            let d = exponent(peak, top, scale);
            moment = d.exp() * (moment + d * sum);
            sum *= d.exp();
            peak = top;
        }
        #[unroll]
        for lane in 0..N::value() {
            let z = exponent(vector.extract(lane), peak, scale);
            let weight = z.exp();
            sum += weight;
            moment += weight * z;
        }
    }

    // 2. The units merge in pairs.
    let mut peaks = Shared::<[f32]>::new_slice(units);
    let mut sums = Shared::<[f32]>::new_slice(units);
    let mut moments = Shared::<[f32]>::new_slice(units);
    #[unroll]
    for round in 1..comptime!(units.ilog2() as usize + 1) {
        let half = comptime!(units >> round);
        if unit >= half && unit < 2 * half {
            peaks[unit] = peak;
            sums[unit] = sum;
            moments[unit] = moment;
        }
        sync_cube();
        if unit < half {
            let other = unit + half;
            let top = max(peak, peaks[other]);
            let mine = exponent(peak, top, scale);
            let theirs = exponent(peaks[other], top, scale);
            moment = mine.exp() * (moment + mine * sum)
                + theirs.exp() * (moments[other] + theirs * sums[other]);
            sum = mine.exp() * sum + theirs.exp() * sums[other];
            peak = top;
        }
    }

    // 3. One unit writes the row's statistics.
    if unit == 0 {
        let target = index[3 * row] as usize;
        let around = Vector::<f32, N>::cast_from(logits[start + target / lanes]);
        let log_sum = sum.ln();
        #[unroll]
        for lane in 0..N::value() {
            if target % lanes == lane {
                stats[4 * row] = (around.extract(lane) - peak) * scale - log_sum;
            }
        }
        stats[4 * row + 1] = log_sum - moment / sum;
        stats[4 * row + 2] = peak;
        stats[4 * row + 3] = log_sum;
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn row_grad<F: Float, G: Float, N: Size>(
    logits: &Tensor<Vector<F, N>>,
    index: &[u32],
    stats: &Tensor<f32>,
    grad: &Tensor<f32>,
    out: &mut Tensor<Vector<G, N>>,
    scale: f32,
    #[define(F, G)] _dtypes: [ElemType; 2],
) {
    let row = CUBE_POS;
    if row >= logits.shape(0) {
        terminate!();
    }
    let lanes = logits.vector_size();
    let width = logits.shape(1) / lanes;
    let start = row * logits.shape(1) / lanes;
    let target = index[3 * row] as usize;
    let set_start = index[3 * row + 1] as usize;
    let set_end = index[3 * row + 2] as usize;
    let entropy = stats[4 * row + 1];
    let peak = stats[4 * row + 2];
    let log_sum = stats[4 * row + 3];
    let a = grad[4 * row] * scale;
    let b = grad[4 * row + 1] * scale;

    for i in range_stepped(UNIT_POS as usize, width, CUBE_DIM as usize) {
        let vector = allowed(logits[start + i], index, set_start, set_end, i * lanes);
        let mut dx = Vector::<f32, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            let token = i * lanes + lane;
            let log_p = exponent(vector.extract(lane), peak, scale) - log_sum;
            let slope = log_p.exp() * (a + b * (log_p + entropy));
            let slope = select(log_p < NEGLIGIBLE, 0.0f32, slope);
            dx.insert(lane, select(token == target, a, 0.0f32) - slope);
        }
        out[row * width + i] = Vector::cast_from(dx);
    }
}
