//! Attention whose products have bf16 factors. The softmax and all sums stay in f32.
//!
//! Each tile and key head is a few small matrix products, whose columns are the tile's (query, head)
//! pairs. A word holds two factors that are summed over. They come from two rows, or from the two halves
//! of one, so packing never moves a number between lanes.

use std::f32::consts::LOG2_E;

use pulp::Simd;

use super::{Attention, BLOCK};
use crate::batch::Tile;
use crate::cpu::matmul::Factors;
use crate::cpu::matmul::instruction::{Instruction, Unit, Vector, Work};
use crate::cpu::matmul::transpose::transpose;
use crate::cpu::simd::{LINE, exp2_in_range, prefetch};

/// Writes the tile's rows of the output.
pub(super) fn forward(layer: Attention, tile: &Tile, out: &mut [f32]) {
    struct Forward<'a>(Attention<'a>, &'a Tile, &'a mut [f32]);

    impl Work for Forward<'_> {
        #[inline(always)]
        fn run<I: Instruction>(self, instruction: I) {
            let (Self(layer, tile, out), mut room) = (self, Room::default());
            let mut p = Vec::new();
            for kv_head in 0..layer.kv_heads {
                let part = Part { instruction, layer, tile, kv_head };
                part.probabilities(&mut room, &mut p);
                part.mix(layer.v, &p, &mut room);
                for (pair, mixed) in
                    room.turned.chunks_exact(layer.head).take(part.pairs()).enumerate()
                {
                    out[part.start(pair) - tile.queries.start * layer.q_width()..][..layer.head]
                        .copy_from_slice(mixed);
                }
            }
        }
    }
    Unit::best(Factors::Bf16).run(Forward(layer, tile, out));
}

/// As [`Attention::backward_part`].
pub(super) fn backward(
    layer: Attention,
    tiles: &[Tile],
    kv_head: usize,
    dy: &[f32],
) -> [Vec<f32>; 3] {
    struct Backward<'a>(Attention<'a>, &'a [Tile], usize, &'a [f32], &'a mut [Vec<f32>; 3]);

    impl Work for Backward<'_> {
        #[inline(always)]
        fn run<I: Instruction>(self, instruction: I) {
            let Self(layer, tiles, kv_head, dy, [dq, dk, dv]) = self;
            let (mut room, mut p, mut ds) = (Room::default(), Vec::new(), Vec::new());
            for tile in tiles {
                let part = Part { instruction, layer, tile, kv_head };
                part.probabilities(&mut room, &mut p);
                part.score(layer.v, dy, &mut room, &mut ds);
                part.softmax_backward(&p, &mut ds);
                part.scatter(&p, dy, &mut room, dv);
                part.scatter(&ds, layer.q, &mut room, dk);
                part.mix(layer.k, &ds, &mut room);
                dq.extend(&room.turned[..part.pairs() * layer.head]);
            }
        }
    }
    let zeros = || vec![0.0; layer.k.len() / layer.kv_heads];
    let mut gradients = [Vec::new(), zeros(), zeros()];
    Unit::best(Factors::Bf16).run(Backward(layer, tiles, kv_head, dy, &mut gradients));
    gradients
}

/// Buffers that one product after another uses: its factors, its result, and a transpose.
#[derive(Default)]
struct Room {
    left: Vec<f32>,
    right: Vec<f32>,
    product: Vec<f32>,
    turned: Vec<f32>,
}

/// One key head's part of a tile. Scores have a row for each key and a column for each pair, both
/// padded: the rows to a multiple of [`BLOCK`], and the columns to whole vectors.
#[derive(Clone, Copy)]
struct Part<'a, I> {
    instruction: I,
    layer: Attention<'a>,
    tile: &'a Tile,
    kv_head: usize,
}

impl<I: Instruction> Part<'_, I> {
    fn pairs(self) -> usize {
        self.tile.queries.len() * self.layer.group
    }

    /// The rows and columns of the scores.
    fn shape(self) -> [usize; 2] {
        [self.tile.keys.len().next_multiple_of(BLOCK), self.pairs().next_multiple_of(LINE)]
    }

    /// Where a pair's head starts in `q`.
    fn start(self, pair: usize) -> usize {
        let Attention { group, head, .. } = self.layer;
        (self.tile.queries.start + pair / group) * self.layer.q_width()
            + (self.kv_head * group + pair % group) * head
    }

    /// A pair's head in a matrix shaped as `q`; nothing for padding.
    #[inline(always)]
    fn of_pair(self, rows: &[f32], pair: usize) -> Option<&[f32]> {
        (pair < self.pairs()).then(|| &rows[self.start(pair)..][..self.layer.head])
    }

    /// Likewise a key's, in one shaped as `k`.
    #[inline(always)]
    fn of_key(self, rows: &[f32], index: usize) -> Option<&[f32]> {
        let Attention { kv_heads, head, .. } = self.layer;
        let start = |key: u32| (key as usize * kv_heads + self.kv_head) * head;
        // When decoding, keys and values come from main memory, in no order.
        if let Some(&coming) = self.tile.keys.get(index + 2 * BLOCK) {
            (0..head)
                .step_by(LINE)
                .for_each(|at| prefetch(rows.as_ptr().wrapping_add(start(coming) + at)));
        }
        self.tile.keys.get(index).map(|&key| &rows[start(key)..][..head])
    }

    /// The product of each key's head in `keys` with each pair's in `queries`.
    #[inline(always)]
    fn score(self, keys: &[f32], queries: &[f32], room: &mut Room, scores: &mut Vec<f32>) {
        let ([rows, columns], half) = (self.shape(), self.layer.head / 2);
        pair_columns(
            self.instruction.simd(),
            &mut room.left,
            [rows, half],
            #[inline(always)]
            |key| self.of_key(keys, key),
        );
        pair_columns(
            self.instruction.simd(),
            &mut room.turned,
            [columns, half],
            #[inline(always)]
            |pair| self.of_pair(queries, pair),
        );
        room.right.resize(half * columns, 0.0);
        transpose((&room.turned, half), (&mut room.right, columns), [columns, half]);
        multiply(self.instruction, (&room.left, [half, 1]), &room.right, [rows, columns], scores);
    }

    /// Leaves in `room.turned` a head for each pair: the keys' heads in `keys`, under its `weights`.
    ///
    /// A word's high factor is added first, so the keys are summed in order. Those that a query cannot
    /// see then add zeros, and change no bit of its result.
    #[inline(always)]
    fn mix(self, keys: &[f32], weights: &[f32], room: &mut Room) {
        let ([rows, columns], head) = (self.shape(), self.layer.head);
        pair_rows(
            self.instruction.simd(),
            &mut room.left,
            [rows / 2, head],
            #[inline(always)]
            |row| [self.of_key(keys, 2 * row + 1), self.of_key(keys, 2 * row)],
        );
        pair_rows(self.instruction.simd(), &mut room.right, [rows / 2, columns], |row| {
            [2 * row + 1, 2 * row].map(|key| Some(&weights[key * columns..][..columns]))
        });
        multiply(
            self.instruction,
            (&room.left, [1, head]),
            &room.right,
            [head, columns],
            &mut room.product,
        );
        room.turned.resize(columns * head, 0.0);
        transpose((&room.product, columns), (&mut room.turned, head), [head, columns]);
    }

    /// Adds to each key's head in `total` the pairs' heads in `queries`, under its `weights`.
    #[inline(always)]
    fn scatter(self, weights: &[f32], queries: &[f32], room: &mut Room, total: &mut [f32]) {
        let ([rows, columns], head) = (self.shape(), self.layer.head);
        let (half, padded) = (columns / 2, head.next_multiple_of(LINE));
        pair_columns(self.instruction.simd(), &mut room.left, [rows, half], |key| {
            Some(&weights[key * columns..][..columns])
        });
        pair_rows(
            self.instruction.simd(),
            &mut room.right,
            [half, padded],
            #[inline(always)]
            |pair| [self.of_pair(queries, pair), self.of_pair(queries, half + pair)],
        );
        multiply(
            self.instruction,
            (&room.left, [half, 1]),
            &room.right,
            [rows, padded],
            &mut room.product,
        );
        for (&key, sums) in self.tile.keys.iter().zip(room.product.chunks_exact(padded)) {
            let (simd, (total, rest)) = (
                self.instruction.simd(),
                I::Simd::as_mut_simd_f32s(&mut total[key as usize * head..][..head]),
            );
            for (total, &sum) in total.iter_mut().zip(I::Simd::as_simd_f32s(sums).0) {
                *total = simd.add_f32s(*total, sum);
            }
            let done = head - rest.len();
            rest.iter_mut().zip(&sums[done..]).for_each(|(total, sum)| *total += sum);
        }
    }

    #[inline(always)]
    fn probabilities(self, room: &mut Room, p: &mut Vec<f32>) {
        self.score(self.layer.k, self.layer.q, room, p);
        let (simd, lanes, [_, columns]) =
            (self.instruction.simd(), I::Simd::F32_LANES, self.shape());
        let (p, padding) = p.split_at_mut(self.tile.keys.len() * columns);
        padding.fill(0.0);
        let (p, stride) = (I::Simd::as_mut_simd_f32s(p).0, columns / lanes);
        let (zero, hidden) = (simd.splat_f32s(0.0), simd.splat_f32s(f32::NEG_INFINITY));
        for vector in 0..stride {
            // Spare columns follow the last query's mask, so that they stay finite.
            let mut bits = [simd.splat_u32s(0)];
            for (pair, bit) in (vector * lanes..).zip(bytemuck::cast_slice_mut::<_, u32>(&mut bits))
            {
                *bit = 1 << (pair.min(self.pairs() - 1) / self.layer.group);
            }
            let (mut peak, mut sum) = (hidden, zero);
            for (row, &seen_by) in p.chunks_exact_mut(stride).zip(&self.tile.seen_by) {
                let seen =
                    simd.equal_u32s(simd.and_u32s(simd.splat_u32s(seen_by), bits[0]), bits[0]);
                row[vector] = simd.select_f32s(seen, row[vector], hidden);
                peak = simd.max_f32s(peak, row[vector]);
            }
            // A weight below 2^-60 adds nothing to an f32 sum.
            let (scale, least) =
                (simd.splat_f32s(self.layer.scale * LOG2_E), simd.splat_f32s(-60.0));
            for row in p.chunks_exact_mut(stride) {
                let power = simd.mul_f32s(simd.sub_f32s(row[vector], peak), scale);
                row[vector] = simd.select_f32s(
                    simd.less_than_f32s(power, least),
                    zero,
                    exp2_in_range(simd, power),
                );
                sum = simd.add_f32s(sum, row[vector]);
            }
            let share = simd.div_f32s(simd.splat_f32s(1.0), sum);
            for row in p.chunks_exact_mut(stride) {
                row[vector] = simd.mul_f32s(row[vector], share);
            }
        }
    }

    /// Turns `dp` into `scale · ds`.
    #[inline(always)]
    fn softmax_backward(self, p: &[f32], dp: &mut [f32]) {
        let (simd, stride) = (self.instruction.simd(), self.shape()[1] / I::Simd::F32_LANES);
        let (p, dp) = (I::Simd::as_simd_f32s(p).0, I::Simd::as_mut_simd_f32s(dp).0);
        let (mut means, scale) =
            (vec![simd.splat_f32s(0.0); stride], simd.splat_f32s(self.layer.scale));
        for (p, dp) in p.chunks_exact(stride).zip(dp.chunks_exact(stride)) {
            for ((mean, &p), &dp) in means.iter_mut().zip(p).zip(dp) {
                *mean = simd.mul_add_e_f32s(p, dp, *mean);
            }
        }
        for (p, dp) in p.chunks_exact(stride).zip(dp.chunks_exact_mut(stride)) {
            for ((&mean, &p), dp) in means.iter().zip(p).zip(dp) {
                *dp = simd.mul_f32s(simd.mul_f32s(p, scale), simd.sub_f32s(*dp, mean));
            }
        }
    }
}

/// Makes `[rows, width]` words, each row from the two halves of `row(i)`.
#[inline(always)]
fn pair_columns<'a>(
    simd: impl Simd,
    words: &mut Vec<f32>,
    [rows, width]: [usize; 2],
    row: impl Fn(usize) -> Option<&'a [f32]>,
) {
    words.resize(rows * width, 0.0);
    for (index, words) in words.chunks_exact_mut(width).enumerate() {
        match row(index) {
            Some(row) => pair(simd, words, &row[..width], &row[width..]),
            None => words.fill(0.0),
        }
    }
}

/// Makes `[rows, width]` words, each row from the low and the high factors that `halves` gives for it.
/// Where those are shorter than `width`, the rest is left as it was, and so is never of use.
#[inline(always)]
fn pair_rows<'a>(
    simd: impl Simd,
    words: &mut Vec<f32>,
    [rows, width]: [usize; 2],
    halves: impl Fn(usize) -> [Option<&'a [f32]>; 2],
) {
    words.resize(rows * width, 0.0);
    for (index, words) in words.chunks_exact_mut(width).enumerate() {
        match halves(index) {
            [Some(low), Some(high)] => pair(simd, &mut words[..low.len()], low, high),
            [Some(low), None] => pair(simd, &mut words[..low.len()], low, &vec![0.0; low.len()]),
            [None, Some(high)] => {
                pair(simd, &mut words[..high.len()], &vec![0.0; high.len()], high)
            }
            [None, None] => words.fill(0.0),
        }
    }
}

/// Rounds to the nearest bf16, with halves away from zero, which takes the fewest instructions.
#[inline(always)]
fn pair<S: Simd>(simd: S, words: &mut [f32], low: &[f32], high: &[f32]) {
    const HALF: u32 = 0x8000;
    const UPPER: u32 = 0xffff_0000;
    let (words, rest) = S::as_mut_simd_u32s(bytemuck::cast_slice_mut(words));
    let (low, high) =
        (S::as_simd_u32s(bytemuck::cast_slice(low)), S::as_simd_u32s(bytemuck::cast_slice(high)));
    for ((word, &low), &high) in words.iter_mut().zip(low.0).zip(high.0) {
        let low = simd
            .wrapping_dyn_shr_u32s(simd.add_u32s(low, simd.splat_u32s(HALF)), simd.splat_u32s(16));
        let high =
            simd.and_u32s(simd.add_u32s(high, simd.splat_u32s(HALF)), simd.splat_u32s(UPPER));
        *word = simd.or_u32s(low, high);
    }
    for ((word, low), high) in rest.iter_mut().zip(low.1).zip(high.1) {
        *word = low.wrapping_add(HALF) >> 16 | high.wrapping_add(HALF) & UPPER;
    }
}

/// `out[i][j] = Σ a[i · line + t · step] · b[t][j]`, for `[lines, width]` results.
#[inline(always)]
fn multiply<I: Instruction>(
    instruction: I,
    a: (&[f32], [usize; 2]),
    b: &[f32],
    [lines, width]: [usize; 2],
    out: &mut Vec<f32>,
) {
    out.resize(lines * width, 0.0);
    let (b, out) = (I::Simd::as_simd_f32s(b).0, I::Simd::as_mut_simd_f32s(out).0);
    let (stride, mut first) = (width / I::Simd::F32_LANES, 0);
    while first < stride {
        let columns = [first, stride];
        first += match (stride - first, I::Simd::REGISTER_COUNT >= 32) {
            (1, _) => strip::<I, BLOCK, 1>(instruction, a, b, columns, out),
            (_, false) => strip::<I, { BLOCK / 2 }, 2>(instruction, a, b, columns, out),
            (2 | 4, _) => strip::<I, BLOCK, 2>(instruction, a, b, columns, out),
            _ => strip::<I, BLOCK, 3>(instruction, a, b, columns, out),
        };
    }
}

/// The `V` vectors of each row from the `first` on, `L` rows at a time. Returns `V`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant lengths keep the sums in registers")]
fn strip<I: Instruction, const L: usize, const V: usize>(
    instruction: I,
    (a, [line, step]): (&[f32], [usize; 2]),
    b: &[Vector<I>],
    [first, stride]: [usize; 2],
    out: &mut [Vector<I>],
) -> usize {
    let (simd, depth) = (instruction.simd(), b.len() / stride);
    for (block, out) in out.chunks_exact_mut(L * stride).enumerate() {
        let a = &a[block * L * line..][..=(L - 1) * line + (depth - 1) * step];
        let mut sums = [[simd.splat_f32s(0.0); V]; L];
        for (t, b) in b.chunks_exact(stride).enumerate() {
            let b: &[Vector<I>; V] = b[first..].first_chunk().expect("the strip lies within a row");
            for i in 0..L {
                // SAFETY: the slice above covers every line and step.
                let x = simd.splat_f32s(unsafe { *a.get_unchecked(i * line + t * step) });
                for v in 0..V {
                    sums[i][v] = instruction.add(x, b[v], sums[i][v]);
                }
            }
        }
        for i in 0..L {
            out[i * stride + first..][..V].copy_from_slice(&sums[i]);
        }
    }
    V
}
