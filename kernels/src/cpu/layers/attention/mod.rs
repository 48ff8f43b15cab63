//! Grouped-query attention over a prefix tree, or over sequences packed end to end.
//!
//! Queries come in tiles. A tile lists every key that any of its queries sees, with a bit for each
//! query that does, so a prefix shared inside a tile is read once.
//!
//! A SIMD lane is one (query, head) pair. Scores are then a column of vectors, one for each key:
//! the softmax needs no sum across lanes, and keys and values are read where they lie, unpacked.

mod paired;

use std::sync::Arc;

use pulp::Simd;
use rayon::prelude::*;

use super::{load, store, vectorised};
use crate::batch::Tile;
use crate::cpu::matmul::Factors;
use crate::cpu::simd::{LINE, exp, prefetch};

/// Independent sums in flight, to cover the latency of a multiply-add. Divides a head's size.
pub const BLOCK: usize = 8;

/// What each head adds to a score, by how far the query lies after the key. It has no gradient.
#[derive(Clone, Debug)]
pub struct RelativeBias {
    /// `[heads, 2 · reach + 1]`, for distances from `-reach` to `reach`.
    pub table: Arc<[f32]>,
    /// No position is larger.
    pub reach: usize,
    /// The position of each row, as a query and as a key.
    pub positions: Vec<u32>,
}

impl RelativeBias {
    /// The bias of `head` between two rows.
    pub fn between(&self, head: usize, query: usize, key: usize) -> f32 {
        self.table[self.origin(head, query) - self.positions[key] as usize]
    }

    /// The place in `table` for a key at position 0.
    fn origin(&self, head: usize, query: usize) -> usize {
        head * (2 * self.reach + 1) + self.reach + self.positions[query] as usize
    }
}

/// The inputs of one attention layer. Rows hold their heads side by side.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    /// `[queries, kv_heads · group · head]`.
    pub q: &'a [f32],
    /// `[keys, kv_heads · head]`.
    pub k: &'a [f32],
    /// As `k`.
    pub v: &'a [f32],
    /// Covers the queries in order.
    pub tiles: &'a [Tile],
    /// Heads of `k` and `v`.
    pub kv_heads: usize,
    /// Query heads that share each of those.
    pub group: usize,
    /// A head's size.
    pub head: usize,
    /// Multiplies `q kᵀ`.
    pub scale: f32,
    /// Is added to that.
    pub bias: Option<&'a RelativeBias>,
    /// Of its products. There is no bias in bf16.
    pub factors: Factors,
}

impl Attention<'_> {
    /// Returns `softmax(scale · q kᵀ + bias) v`, shaped as `q`.
    pub fn forward(self) -> Vec<f32> {
        let mut out = vec![0.0; self.q.len()];
        let mut rest = out.as_mut_slice();
        let rows = |tile: &Tile| rest.split_off_mut(..tile.queries.len() * self.q_width());
        let outs: Vec<_> = self.tiles.iter().map_while(rows).collect();
        self.tiles.par_iter().zip(outs).for_each(|(tile, out)| {
            if self.factors == Factors::Bf16 {
                return paired::forward(self, tile, out);
            }
            let layer = self;
            vectorised!(|simd, layer: Attention<'a>, tile: &'a Tile, out: &'a mut [f32]| {
                let mut work = Lanes::new(simd, layer);
                let origin = tile.queries.start * layer.q_width();
                for kv_head in 0..layer.kv_heads {
                    for first in (0..tile.queries.len() * layer.group).step_by(S::F32_LANES) {
                        work.attend(tile, kv_head, first);
                        work.mix(layer.v, tile, kv_head, false);
                        work.put(|at| at - origin, 1.0, out);
                    }
                }
            });
        });
        out
    }

    /// Returns `[dq, dk, dv]`. The probabilities are computed again rather than kept.
    pub fn backward(self, dy: &[f32]) -> [Vec<f32>; 3] {
        // Tiles share keys, so each task sums into buffers of its own, added up in order below.
        let fewest = if self.factors == Factors::Bf16 { 16 } else { 128 };
        let part = self.tiles.len().div_ceil(4).max(fewest);
        let tasks = self.tiles.chunks(part).flat_map(|t| (0..self.kv_heads).map(move |h| (t, h)));
        let tasks: Vec<_> = tasks.collect();
        let parts: Vec<_> = tasks.par_iter().map(|&(t, h)| self.backward_part(t, h, dy)).collect();

        let mut totals = [Vec::new(), Vec::new(), Vec::new()];
        totals.par_iter_mut().enumerate().for_each(|(which, total)| {
            *total = vec![0.0; [self.q, self.k, self.v][which].len()];
            for (&(tiles, kv_head), part) in tasks.iter().zip(&parts) {
                let (first, group) = if which == 0 {
                    (tiles[0].queries.start * self.q_width(), self.group)
                } else {
                    (0, 1)
                };
                add_columns(
                    &mut total[first..],
                    &part[which],
                    kv_head,
                    self.kv_heads,
                    group * self.head,
                );
            }
        });
        totals
    }

    /// One key head's columns of the three gradients, from some consecutive tiles.
    ///
    /// With `p` the probabilities and `dp = dy vᵀ`: `ds = p · (dp − Σ p · dp)`, `dq = scale · ds k`,
    /// `dk = scale · dsᵀ q` and `dv = pᵀ dy`.
    fn backward_part(self, tiles: &[Tile], kv_head: usize, dy: &[f32]) -> [Vec<f32>; 3] {
        if self.factors == Factors::Bf16 {
            return paired::backward(self, tiles, kv_head, dy);
        }
        let layer = self;
        vectorised!(|simd,
                     layer: Attention<'a>,
                     tiles: &'a [Tile],
                     kv_head: usize,
                     dy: &'a [f32]|
         -> [Vec<f32>; 3] {
            let (start, end) = (tiles[0].queries.start, tiles[tiles.len() - 1].queries.end);
            let (width, columns) = (layer.q_width(), layer.group * layer.head);
            let mut dq = vec![0.0; (end - start) * columns];
            let [mut dk, mut dv] = [(); 2].map(|()| vec![0.0; layer.k.len() / layer.kv_heads]);
            let mut work = Lanes::new(simd, layer);
            for tile in tiles {
                for first in (0..tile.queries.len() * layer.group).step_by(S::F32_LANES) {
                    work.attend(tile, kv_head, first);
                    work.take(dy, 1.0);
                    work.score(layer.v, tile, kv_head, true);
                    work.softmax_backward();
                    work.scatter(dy, 1.0, tile, false, &mut dv);
                    work.scatter(layer.q, layer.scale, tile, true, &mut dk);
                    work.mix(layer.k, tile, kv_head, true);
                    work.put(
                        |at| (at / width - start) * columns + at % columns,
                        layer.scale,
                        &mut dq,
                    );
                }
            }
            [dq, dk, dv]
        })
    }

    fn q_width(self) -> usize {
        self.kv_heads * self.group * self.head
    }
}

/// Adds `part` to the `index`-th of `count` column blocks of `total`.
fn add_columns(total: &mut [f32], part: &[f32], index: usize, count: usize, width: usize) {
    for (total, part) in total.chunks_exact_mut(count * width).zip(part.chunks_exact(width)) {
        total[index * width..].iter_mut().zip(part).for_each(|(total, x)| *total += x);
    }
}

/// The working state for one vector's worth of (query, head) pairs.
struct Lanes<'a, S: Simd> {
    simd: S,
    layer: Attention<'a>,
    /// Where each lane's head starts in `q`.
    starts: Vec<usize>,
    /// A head's elements, one vector each.
    head: Vec<S::f32s>,
    /// A vector for each key: the probabilities, and in the backward pass `ds`.
    columns: [Vec<S::f32s>; 2],
}

impl<'a, S: Simd> Lanes<'a, S> {
    #[inline(always)]
    fn new(simd: S, layer: Attention<'a>) -> Self {
        let head = vec![simd.splat_f32s(0.0); layer.head];
        Self { simd, layer, starts: Vec::new(), head, columns: [Vec::new(), Vec::new()] }
    }

    /// Takes up the tile's pairs from `first` on, and computes their probabilities.
    #[inline(always)]
    fn attend(&mut self, tile: &Tile, kv_head: usize, first: usize) {
        let (simd, layer) = (self.simd, self.layer);
        // Spare lanes follow the first query's mask, so that they stay finite.
        let mut bits = simd.splat_u32s(1);
        let lane_bits: &mut [u32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut bits));
        self.starts.clear();
        for (pair, bit) in (first..tile.queries.len() * layer.group).zip(lane_bits) {
            let (query, head) = (pair / layer.group, kv_head * layer.group + pair % layer.group);
            *bit = 1 << query;
            self.starts.push((tile.queries.start + query) * layer.q_width() + head * layer.head);
        }
        self.take(layer.q, layer.scale);
        self.score(layer.k, tile, kv_head, false);
        if let Some(bias) = layer.bias {
            self.add_bias(bias, tile);
        }

        let hidden = simd.splat_f32s(f32::NEG_INFINITY);
        let (mut peak, mut sum) = (hidden, simd.splat_f32s(0.0));
        for (score, &seen_by) in self.columns[0].iter_mut().zip(&tile.seen_by) {
            let seen = simd.equal_u32s(simd.and_u32s(simd.splat_u32s(seen_by), bits), bits);
            *score = simd.select_f32s(seen, *score, hidden);
            peak = simd.max_f32s(peak, *score);
        }
        // A weight below e^-40 adds nothing to an f32 sum, and its products would be subnormal.
        let least = simd.splat_f32s(-40.0);
        for score in &mut self.columns[0] {
            let shifted = simd.sub_f32s(*score, peak);
            *score =
                exp(simd, simd.select_f32s(simd.less_than_f32s(shifted, least), hidden, shifted));
            sum = simd.add_f32s(sum, *score);
        }
        let share = simd.div_f32s(simd.splat_f32s(1.0), sum);
        for weight in &mut self.columns[0] {
            *weight = simd.mul_f32s(*weight, share);
        }
    }

    #[inline(always)]
    fn add_bias(&mut self, bias: &RelativeBias, tile: &Tile) {
        let (simd, width, head) = (self.simd, self.layer.q_width(), self.layer.head);
        let origin = |start: &usize| bias.origin(start % width / head, start / width);
        let origins: Vec<_> = self.starts.iter().map(origin).collect();
        // Neighbouring queries of one head read neighbouring entries, which is one load.
        let adjacent = origins.windows(2).all(|pair| pair[1] == pair[0] + 1);
        for (score, &key) in self.columns[0].iter_mut().zip(&tile.keys) {
            let position = bias.positions[key as usize] as usize;
            if adjacent {
                *score = simd.add_f32s(*score, load(simd, &bias.table[origins[0] - position..]));
            } else {
                let lanes: &mut [f32] = bytemuck::cast_slice_mut(std::slice::from_mut(score));
                for (lane, origin) in lanes.iter_mut().zip(&origins) {
                    *lane += bias.table[origin - position];
                }
            }
        }
    }

    /// Transposes each lane's head of `rows` into `self.head`.
    #[inline(always)]
    fn take(&mut self, rows: &[f32], scale: f32) {
        self.head.fill(self.simd.splat_f32s(0.0));
        let flat: &mut [f32] = bytemuck::cast_slice_mut(&mut self.head);
        for (lane, &start) in self.starts.iter().enumerate() {
            for (vector, x) in flat.chunks_exact_mut(S::F32_LANES).zip(&rows[start..]) {
                vector[lane] = x * scale;
            }
        }
    }

    /// The reverse of `take`. `place` maps an offset in `q` to one in `rows`.
    #[inline(always)]
    fn put(&self, place: impl Fn(usize) -> usize, scale: f32, rows: &mut [f32]) {
        let flat: &[f32] = bytemuck::cast_slice(&self.head);
        for (lane, &start) in self.starts.iter().enumerate() {
            for (vector, x) in flat.chunks_exact(S::F32_LANES).zip(&mut rows[place(start)..]) {
                *x = vector[lane] * scale;
            }
        }
    }

    /// Fills a column with the product of `self.head` and each key's row of `matrix`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant lengths keep the sums in registers")]
    fn score(&mut self, matrix: &[f32], tile: &Tile, kv_head: usize, gradient: bool) {
        let (simd, Attention { kv_heads, head, v, .. }) = (self.simd, self.layer);
        let (xs, last) = (self.head.as_chunks::<BLOCK>().0, tile.keys.len() - 1);
        // Spare places repeat the last key.
        let start =
            |index: usize| (tile.keys[index.min(last)] as usize * kv_heads + kv_head) * head;
        let column = &mut self.columns[usize::from(gradient)];
        column.resize(tile.keys.len().next_multiple_of(BLOCK), simd.splat_f32s(0.0));
        for (index, out) in column.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
            let mut rows: [&[[f32; BLOCK]]; BLOCK] = [&[]; BLOCK];
            for i in 0..BLOCK {
                rows[i] = &matrix[start(index * BLOCK + i)..].as_chunks().0[..xs.len()];
            }
            let mut sums = [simd.splat_f32s(0.0); BLOCK];
            for block in 0..xs.len() {
                // When decoding, keys and values come from main memory, in no order.
                let coming = start((index + 2) * BLOCK + block % BLOCK);
                for at in (coming..coming + head).step_by(LINE) {
                    prefetch(matrix.as_ptr().wrapping_add(at));
                    prefetch(v.as_ptr().wrapping_add(at));
                }
                for step in 0..BLOCK {
                    for i in 0..BLOCK {
                        let y = simd.splat_f32s(rows[i][block][step]);
                        sums[i] = simd.mul_add_e_f32s(xs[block][step], y, sums[i]);
                    }
                }
            }
            *out = sums;
        }
        column.truncate(tile.keys.len());
    }

    /// Sets `self.head` to the keys' rows of `matrix`, weighted by a column.
    #[inline(always)]
    fn mix(&mut self, matrix: &[f32], tile: &Tile, kv_head: usize, gradient: bool) {
        if S::REGISTER_COUNT > LINE && self.layer.head.is_multiple_of(LINE) {
            self.mix_by::<LINE>(matrix, tile, kv_head, gradient);
        } else {
            self.mix_by::<BLOCK>(matrix, tile, kv_head, gradient);
        }
    }

    /// Goes through the keys once for each `N` elements of a head.
    #[inline(always)]
    fn mix_by<const N: usize>(
        &mut self,
        matrix: &[f32],
        tile: &Tile,
        kv_head: usize,
        gradient: bool,
    ) {
        let (simd, Attention { kv_heads, head, .. }) = (self.simd, self.layer);
        let (blocks, per_head) = (matrix.as_chunks::<N>().0, head / N);
        for (block, out) in self.head.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            let mut sums = [simd.splat_f32s(0.0); N];
            let place = |key: u32| (key as usize * kv_heads + kv_head) * per_head + block;
            let mut coming = tile.keys.get(2 * BLOCK..).unwrap_or_default().iter();
            for (&key, &weight) in tile.keys.iter().zip(&self.columns[usize::from(gradient)]) {
                if let Some(&key) = coming.next() {
                    prefetch(blocks.as_ptr().wrapping_add(place(key)));
                }
                for (sum, &x) in sums.iter_mut().zip(&blocks[place(key)]) {
                    *sum = simd.mul_add_e_f32s(weight, simd.splat_f32s(x), *sum);
                }
            }
            *out = sums;
        }
    }

    /// Turns `dp` into `ds`.
    #[inline(always)]
    fn softmax_backward(&mut self) {
        let (simd, [p, dp]) = (self.simd, &mut self.columns);
        let mut mean = simd.splat_f32s(0.0);
        for (&p, &dp) in p.iter().zip(dp.iter()) {
            mean = simd.mul_add_e_f32s(p, dp, mean);
        }
        for (&p, dp) in p.iter().zip(dp) {
            *dp = simd.mul_f32s(p, simd.sub_f32s(*dp, mean));
        }
    }

    /// Adds to each key's row of `total` the lanes' heads of `rows`, weighted by a column. Here
    /// vectors run along the head.
    #[inline(always)]
    fn scatter(&self, rows: &[f32], scale: f32, tile: &Tile, gradient: bool, total: &mut [f32]) {
        /// No instruction set that `pulp` knows has more.
        const MOST_LANES: usize = 16;
        let (simd, head) = (self.simd, self.layer.head);
        let weights: &[f32] = bytemuck::cast_slice(&self.columns[usize::from(gradient)]);
        for from in (0..head).step_by(S::F32_LANES) {
            let to = head.min(from + S::F32_LANES);
            let mut heads = [simd.splat_f32s(0.0); MOST_LANES];
            for (x, &start) in heads.iter_mut().zip(&self.starts) {
                let piece = load(simd, &rows[start + from..start + to]);
                *x = simd.mul_f32s(piece, simd.splat_f32s(scale));
            }
            for (&key, weights) in tile.keys.iter().zip(weights.chunks_exact(S::F32_LANES)) {
                let row = &mut total[key as usize * head..][from..to];
                let mut sums = [load(simd, row), simd.splat_f32s(0.0)];
                for (lane, (&weight, &x)) in weights.iter().zip(&heads).enumerate() {
                    sums[lane % 2] =
                        simd.mul_add_e_f32s(simd.splat_f32s(weight), x, sums[lane % 2]);
                }
                store(simd, row, simd.add_f32s(sums[0], sums[1]));
            }
        }
    }
}
