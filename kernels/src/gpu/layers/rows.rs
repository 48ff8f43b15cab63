//! Copies and sums of rows. Sums are taken in f32 and in a fixed order. A running sum in bf16 would drop its later terms.

use cubecl::prelude::*;

use super::each_vector;
use crate::gpu::buffer::Buffer;
use crate::gpu::matrix::{Matrix, keep_failures, lanes, own_vector, read, write};

/// Makes each row of `out` the sum of `len` consecutive rows of `x`. The last may get fewer.
pub fn sum_runs(client: &Client, x: &Matrix, len: usize, out: &Matrix) {
    let lanes = lanes(client, x.width(), &[x, out]);
    let (count, dim) = each_vector(client, out, lanes);
    run_sums::launch(client, count, dim, lanes, x.arg(), out.arg(), len, [x.dtype, out.dtype]);
}

/// Copies `x` into `out`, from row `first` on.
pub fn place(client: &Client, x: &Matrix, first: usize, out: &Matrix) {
    let lanes = lanes(client, x.width(), &[x, out]);
    let (count, dim) = each_vector(client, x, lanes);
    placed::launch(client, count, dim, lanes, x.arg(), out.arg(), first, [x.dtype, out.dtype]);
}

/// Adds `x` to the f32 matrix `sum`.
pub fn add(client: &Client, x: &Matrix, sum: &Matrix) {
    let lanes = lanes(client, x.width(), &[x, sum]);
    let (count, dim) = each_vector(client, x, lanes);
    added::launch(client, count, dim, lanes, x.arg(), sum.arg(), x.dtype);
}

/// Makes row `i` of `out` the row `picks[i]` of `x`.
pub fn gather(client: &Client, x: &Matrix, picks: &[u32], out: &Matrix) {
    let starts = (0..=picks.len()).map(|row| (picks.len() + 1 + row) as u32);
    sum_lists(client, x, starts.chain(picks.iter().copied()).collect(), out);
}

/// Adds row `i` of `x` to row `picks[i]` of zeros: the gradient of [`gather`].
pub fn scatter(client: &Client, x: &Matrix, picks: &[u32], out: &Matrix) {
    let mut order = Vec::from_iter(0..picks.len() as u32);
    order.sort_by_key(|&row| picks[row as usize]);
    let mut lists = vec![0; out.rows() + 1];
    picks.iter().for_each(|&pick| lists[pick as usize + 1] += 1);
    let mut end = lists.len() as u32;
    for start in &mut lists {
        end += *start;
        *start = end;
    }
    lists.extend(order);
    sum_lists(client, x, lists, out);
}

/// `lists` holds where each row's list starts in it and where the last ends, and then the lists.
fn sum_lists(client: &Client, x: &Matrix, lists: Vec<u32>, out: &Matrix) {
    let lanes = lanes(client, x.width(), &[x]);
    let (count, dim) = each_vector(client, out, lanes);
    let lists = Buffer::owning(client, lists).arg();
    list_sums::launch(client, count, dim, lanes, x.arg(), lists, out.arg(), x.dtype);
}

#[cube(launch)]
fn placed<F: Float, G: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    out: &mut Tensor<Vector<G, N>>,
    first: usize,
    #[define(F, G)] _dtypes: [ElemType; 2],
) {
    keep_failures(out);
    let (row, column) = own_vector::<N>(x.shape(1));
    if row < x.shape(0) {
        write(out, first + row, column, read(x, row, column));
    }
}

#[cube(launch)]
fn added<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    sum: &mut Tensor<Vector<f32, N>>,
    #[define(F)] _dtype: ElemType,
) {
    let (row, column) = own_vector::<N>(x.shape(1));
    if row < x.shape(0) {
        sum[ABSOLUTE_POS] += read(x, row, column);
    }
}

#[cube(launch)]
fn run_sums<F: Float, G: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    out: &mut Tensor<Vector<G, N>>,
    len: usize,
    #[define(F, G)] _dtypes: [ElemType; 2],
) {
    let (row, column) = own_vector::<N>(out.shape(1));
    if row < out.shape(0) {
        let mut sum = Vector::<f32, N>::zeroed();
        for source in row * len..min(row * len + len, x.shape(0)) {
            sum += read(x, source, column);
        }
        write(out, row, column, sum);
    }
}

#[cube(launch)]
fn list_sums<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    lists: &[u32],
    out: &mut Tensor<Vector<F, N>>,
    #[define(F)] _dtype: ElemType,
) {
    let (row, column) = own_vector::<N>(out.shape(1));
    if row < out.shape(0) {
        let mut sum = Vector::<f32, N>::zeroed();
        for entry in lists[row]..lists[row + 1] {
            sum += read(x, lists[entry as usize] as usize, column);
        }
        write(out, row, column, sum);
    }
}
