//! Log-probabilities straight from hidden states and the output matrix.
//!
//! Logits exist one tile to a thread, and the backward pass computes them again. A row with a set
//! of allowed tokens skips the matrix product and meets only those rows of the output matrix.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::log_prob::{Slope, Softmax};
use super::matmul::{Elements, Matrix, add_product, product};
use super::rows_per_task;
use crate::batch::{Stats, Targets};

/// A tile of logits is this many rows by this many tokens: 512 KiB, which stays in L2.
const TILE: (usize, usize) = (256, 512);

/// The backward pass gives threads at most this many stripes of the vocabulary. Each keeps its own
/// share of the gradient of one tile's hidden states.
const STRIPES: usize = 32;

/// The two factors of the logits.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    /// `[rows, width]`.
    pub hidden: &'a [f32],
    /// `[vocabulary, width]`. If it is bf16, so are the factors of every product.
    pub output: Elements<'a>,
    /// The size of a hidden state.
    pub width: usize,
}

/// The statistics of each row of `hidden · outputᵀ`.
pub fn forward(head: Head, targets: &Targets) -> Vec<Stats> {
    let (free, limited) = partition(targets);
    let of_free = free.par_chunks(TILE.0).flat_map_iter(|rows| head.free_stats(rows, targets));
    let of_limited = limited.par_iter().with_min_len(rows_per_task(8 * head.width)).map(|&row| {
        let (logits, target) = head.allowed_logits(row, targets);
        Softmax::of(&logits, targets.temperature).stats(logits[target])
    });
    let mut stats = vec![Stats::default(); targets.rows()];
    for (rows, found) in [(&free, of_free.collect::<Vec<_>>()), (&limited, of_limited.collect())] {
        rows.iter().zip(found).for_each(|(&row, found)| stats[row] = found);
    }
    stats
}

/// Returns the gradient of the hidden states, given that of the first two of each row's `stats`,
/// and adds that of the output matrix to `output_grad`.
pub fn backward(
    head: Head,
    targets: &Targets,
    stats: &[Stats],
    grad: &[Stats],
    mut output_grad: Option<&mut [f32]>,
) -> Vec<f32> {
    let slope = |row: usize| Slope::new(stats[row], grad[row], targets.temperature);
    let span = |row: usize| row * head.width..(row + 1) * head.width;
    let (free, limited) = partition(targets);
    let mut hidden_grad = vec![0.0; head.hidden.len()];

    for rows in free.chunks(TILE.0) {
        let slopes: Vec<_> = rows.iter().map(|&row| (slope(row), targets.tokens[row])).collect();
        for share in head.free_grads(rows, &slopes, output_grad.as_deref_mut()) {
            for (&row, share) in rows.iter().zip(share.chunks_exact(head.width)) {
                add_scaled(&mut hidden_grad[span(row)], 1.0, share);
            }
        }
    }
    for row in limited {
        let (mut logits, target) = head.allowed_logits(row, targets);
        slope(row).replace(&mut logits);
        logits[target] += slope(row).at_target;
        for (&id, dx) in targets.allowed(row).unwrap_or_default().iter().zip(logits) {
            add_scaled(&mut hidden_grad[span(row)], dx, &head.weights(id as usize, 1).widened());
            if let Some(output_grad) = &mut output_grad {
                add_scaled(&mut output_grad[span(id as usize)], dx, &head.hidden[span(row)]);
            }
        }
    }
    hidden_grad
}

/// The rows that allow every token, and the rest.
fn partition(targets: &Targets) -> (Vec<usize>, Vec<usize>) {
    (0..targets.rows()).partition(|&row| targets.allowed(row).is_none())
}

impl Head<'_> {
    fn state(&self, row: usize) -> &[f32] {
        &self.hidden[row * self.width..][..self.width]
    }

    fn states(&self, rows: &[usize]) -> Vec<f32> {
        rows.iter().map(|&row| self.state(row)).collect::<Vec<_>>().concat()
    }

    /// The logits of a row's allowed tokens, and the target's place among them.
    fn allowed_logits(&self, row: usize, targets: &Targets) -> (Vec<f32>, usize) {
        let ids = targets.allowed(row).unwrap_or_default();
        let logit = |&id: &u32| {
            Arch::new().dispatch(Dot(self.state(row), &self.weights(id as usize, 1).widened()))
        };
        (ids.iter().map(logit).collect(), ids.partition_point(|&id| id < targets.tokens[row]))
    }

    fn vocabulary(&self) -> usize {
        self.output.count() / self.width
    }

    /// The output matrix's rows for at most `count` tokens from `first` on.
    fn weights(&self, first: usize, count: usize) -> Elements<'_> {
        self.output.part(first * self.width..self.vocabulary().min(first + count) * self.width)
    }

    /// The logits of `states` for a tile's tokens from `first` on, and how many tokens that is.
    fn tile(&self, states: &[f32], first: usize) -> (Vec<f32>, usize) {
        let weights = self.weights(first, TILE.1);
        let (left, right) = (Matrix::new(states, self.width), Matrix::new(weights, self.width));
        (product(left, right.transposed(), weights.factors()), weights.count() / self.width)
    }

    fn free_stats(&self, rows: &[usize], targets: &Targets) -> Vec<Stats> {
        let states = self.states(rows);
        // The target's logit comes from its tile. A separate dot product would round otherwise,
        // and a certain token could get a log-probability above 0.
        let tiles = (0..self.vocabulary().div_ceil(TILE.1)).into_par_iter();
        let tiles: Vec<Vec<(Softmax, f32)>> = tiles
            .map(|index| {
                let (tile, tokens) = self.tile(&states, index * TILE.1);
                let summarise = |(logits, &row): (&[f32], &usize)| {
                    let target = (targets.tokens[row] as usize).wrapping_sub(index * TILE.1);
                    let logit = logits.get(target).copied().unwrap_or_default();
                    (Softmax::of(logits, targets.temperature), logit)
                };
                tile.chunks_exact(tokens).zip(rows).map(summarise).collect()
            })
            .collect();
        let merge = |(i, &row): (usize, &usize)| {
            let softmax = tiles[1..].iter().fold(tiles[0][i].0, |all, tile| all.merge(tile[i].0));
            softmax.stats(tiles[targets.tokens[row] as usize / TILE.1][i].1)
        };
        rows.iter().enumerate().map(merge).collect()
    }

    /// Each stripe's share of the gradient of these rows' hidden states.
    fn free_grads(
        &self,
        rows: &[usize],
        slopes: &[(Slope, u32)],
        output_grad: Option<&mut [f32]>,
    ) -> Vec<Vec<f32>> {
        let (states, width, factors) = (self.states(rows), self.width, self.output.factors());
        let vocabulary = self.vocabulary();
        let stripe = vocabulary.div_ceil(STRIPES).next_multiple_of(TILE.1);
        let stripe_grads: Vec<_> = match output_grad {
            Some(grad) => grad.chunks_mut(stripe * width).map(Some).collect(),
            None => (0..vocabulary.div_ceil(stripe)).map(|_| None).collect(),
        };
        let share = |(index, mut stripe_grad): (usize, Option<&mut [f32]>)| {
            let mut share = vec![0.0; states.len()];
            for first in (index * stripe..vocabulary.min((index + 1) * stripe)).step_by(TILE.1) {
                let (mut tile, tokens) = self.tile(&states, first);
                for (logits, &(slope, target)) in tile.chunks_exact_mut(tokens).zip(slopes) {
                    slope.replace(logits);
                    if let Some(dx) = logits.get_mut((target as usize).wrapping_sub(first)) {
                        *dx += slope.at_target;
                    }
                }
                let (tile, weights) = (Matrix::new(&tile[..], tokens), self.weights(first, tokens));
                add_product(&mut share, tile, Matrix::new(weights, width), factors);
                if let Some(grad) = &mut stripe_grad {
                    let grad = &mut grad[first % stripe * width..][..tokens * width];
                    add_product(grad, tile.transposed(), Matrix::new(&states[..], width), factors);
                }
            }
            share
        };
        stripe_grads.into_par_iter().enumerate().map(share).collect()
    }
}

fn add_scaled(total: &mut [f32], scale: f32, part: &[f32]) {
    total.iter_mut().zip(part).for_each(|(total, part)| *total += scale * part);
}

struct Dot<'a>(&'a [f32], &'a [f32]);

impl WithSimd for Dot<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let ((a, a_tail), (b, b_tail)) = (S::as_simd_f32s(self.0), S::as_simd_f32s(self.1));
        let mut sum = simd.mul_f32s(simd.partial_load_f32s(a_tail), simd.partial_load_f32s(b_tail));
        for (&a, &b) in a.iter().zip(b) {
            sum = simd.mul_add_e_f32s(a, b, sum);
        }
        simd.reduce_sum_f32s(sum)
    }
}
