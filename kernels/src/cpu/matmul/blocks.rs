//! Cuts a product into blocks for threads, and blocks into tiles that fit the registers.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::instruction::{Instruction, Unit, Vector, Work};
use super::pack::Words;
use super::transpose::transpose;
use crate::cpu::simd::{prefetch, prefetch_next_page};

/// Up to this many rows would leave most of a tile's lanes empty.
pub(super) const FEW_ROWS: usize = 4;
/// A narrow tile has this many lines of the spread factor, and a wide one half as many.
pub(super) const TILE: usize = 12;
/// A block has this many lines, and meets this many panels.
const BLOCK: [usize; 2] = [8 * TILE, 4];
/// The widest panel of any instruction set.
const WIDEST: usize = 64;
/// Words of depth at a time: a panel of 384 KiB, which stays in L2.
const DEPTH: usize = 1536;
/// Multiply-adds that are worth handing to another thread.
const TASK: usize = 1 << 19;

/// Where a product goes. Threads write blocks of it that do not overlap.
#[derive(Clone, Copy)]
pub(super) struct Output {
    start: *mut f32,
    shape: [usize; 2],
    adds: bool,
    transposed: bool,
}

// SAFETY: `by_dots` and `by_tiles` give each element to one task.
unsafe impl Sync for Output {}

impl Output {
    /// # Safety
    /// `start` must be writable for `shape`, initialised if `adds` is set, and used by nothing else
    /// while this or a copy of it is.
    pub(super) unsafe fn new(start: *mut f32, shape: [usize; 2], adds: bool) -> Self {
        Self { start, shape, adds, transposed: false }
    }

    pub(super) fn transposed(self) -> Self {
        Self { transposed: true, ..self }
    }

    #[inline(always)]
    fn put(&self, [row, column]: [usize; 2], sums: &[f32]) {
        assert!(row < self.shape[0] && column + sums.len() <= self.shape[1]);
        // SAFETY: those elements lie within the shape, and are this task's.
        unsafe {
            let to = self.start.add(row * self.shape[1] + column);
            if self.adds {
                let total = std::slice::from_raw_parts_mut(to, sums.len());
                total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            } else {
                to.copy_from_nonoverlapping(sums.as_ptr(), sums.len());
            }
        }
    }
}

/// `out[i][j] = rows[i] · weights[j]`, reading the weights in one stream.
pub(super) fn by_dots(unit: Unit, rows: &Words, weights: &Words, out: Output) {
    struct Dots<'a>(&'a Words<'a>, &'a Words<'a>, Range<usize>, &'a Output);

    impl Work for Dots<'_> {
        #[inline(always)]
        fn run<I: Instruction>(self, instruction: I) {
            let (Self(rows, weights, lines, out), simd) = (self, instruction.simd());
            for line in lines {
                let weights = &weights.data[line * rows.depth..][..rows.depth];
                let (w, w_rest) = I::Simd::as_simd_f32s(weights);
                for (row, x) in rows.data.chunks_exact(rows.depth).enumerate() {
                    let (x, x_rest) = I::Simd::as_simd_f32s(x);
                    let mut sum = simd.splat_f32s(0.0);
                    for (w, &x) in w.iter().zip(x) {
                        prefetch_next_page(w);
                        sum = instruction.add(*w, x, sum);
                    }
                    if !w_rest.is_empty() {
                        let (w, x) =
                            (simd.partial_load_f32s(w_rest), simd.partial_load_f32s(x_rest));
                        sum = instruction.add(w, x, sum);
                    }
                    out.put([row, line], &[simd.reduce_sum_f32s(sum)]);
                }
            }
        }
    }

    // Memory is the limit here, so a thread's share is counted in words read.
    let (lines, task) = (weights.lines, (TASK / 16).div_ceil(weights.depth));
    (0..lines.div_ceil(task)).into_par_iter().for_each(|index| {
        unit.run(Dots(rows, weights, index * task..lines.min((index + 1) * task), &out));
    });
}

/// `out[i][j] = spread[i] · packed[j]`. Each is one chain of multiply-adds in order of depth, so it
/// does not depend on the other lines.
pub(super) fn by_tiles(unit: Unit, spread: &Words, packed: &Words, out: Output) {
    let width = unit.panel_width().min(packed.lines.next_multiple_of(WIDEST / 4)).max(1);
    let panels = packed.panels(width);
    // Across, each step in depth would touch another cache line, and often in the same set.
    let narrow = spread.across.then(|| spread.panels(TILE));
    let factors = Laid { spread, narrow: narrow.as_deref(), packed, panels: &panels, width, out };

    let sizes = [BLOCK[0], BLOCK[1] * width];
    let [down, along] = [spread.lines.div_ceil(sizes[0]), packed.lines.div_ceil(sizes[1])];
    let work = sizes[0] * sizes[1].min(panels.len() / spread.depth.max(1)) * spread.depth;
    let blocks = (0..down * along).into_par_iter().with_min_len(TASK.div_ceil(work.max(1)));
    blocks.for_each(|index| {
        let span = |i: usize, size: usize, end: usize| i * size..end.min((i + 1) * size);
        let lines = span(index % down, sizes[0], spread.lines);
        unit.run(Block(&factors, lines, span(index / down, sizes[1], packed.lines)));
    });
}

/// The factors of a product as tiles read them.
struct Laid<'a> {
    spread: &'a Words<'a>,
    /// The spread factor in panels of a tile's lines, unless it is read where it lies.
    narrow: Option<&'a [f32]>,
    packed: &'a Words<'a>,
    panels: &'a [f32],
    width: usize,
    out: Output,
}

/// Lines of the spread factor, and of the packed one.
struct Block<'a>(&'a Laid<'a>, Range<usize>, Range<usize>);

#[repr(align(64))]
struct Sums([f32; BLOCK[0] * WIDEST]);

impl Work for Block<'_> {
    #[inline(always)]
    fn run<I: Instruction>(self, instruction: I) {
        let (Self(laid, lines, columns), mut sums) = (self, Sums([0.0; _]));
        let (sums, depth, mut turned) = (&mut sums.0, laid.packed.depth, Sums([0.0; _]));
        for first in columns.clone().step_by(laid.width) {
            let count = laid.width.min(columns.end - first);
            for from in (0..depth).step_by(DEPTH) {
                let panel = &laid.panels[first * depth + from * laid.width..];
                let part = Part { laid, panel, steps: from..depth.min(from + DEPTH) };
                let roomy = I::Simd::REGISTER_COUNT >= 32;
                match count.div_ceil(I::Simd::F32_LANES) {
                    1 => part.tiles::<I, TILE, 1>(instruction, &lines, sums),
                    2 if roomy => part.tiles::<I, TILE, 2>(instruction, &lines, sums),
                    3 if roomy => part.tiles::<I, { TILE / 2 }, 3>(instruction, &lines, sums),
                    _ if roomy => part.tiles::<I, { TILE / 2 }, 4>(instruction, &lines, sums),
                    _ => part.tiles::<I, { TILE / 2 }, 2>(instruction, &lines, sums),
                }
            }
            if laid.out.transposed {
                transpose((sums, WIDEST), (&mut turned.0, BLOCK[0]), [lines.len(), count]);
                for (column, sums) in (first..first + count).zip(turned.0.chunks_exact(BLOCK[0])) {
                    laid.out.put([column, lines.start], &sums[..lines.len()]);
                }
            } else {
                for (line, sums) in lines.clone().zip(sums.chunks_exact(WIDEST)) {
                    laid.out.put([line, first], &sums[..count]);
                }
            }
        }
    }
}

/// Some steps in depth of one panel, which `panel` starts with.
struct Part<'a> {
    laid: &'a Laid<'a>,
    panel: &'a [f32],
    steps: Range<usize>,
}

impl Part<'_> {
    /// Takes these steps for all of `lines`, `L` lines by `V` vectors at a time. The first step
    /// overwrites `sums`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn tiles<I: Instruction, const L: usize, const V: usize>(
        &self,
        instruction: I,
        lines: &Range<usize>,
        sums: &mut [f32],
    ) {
        let (&Laid { spread, narrow, width, .. }, simd) = (self.laid, instruction.simd());
        let (depth, steps) = (spread.depth, self.steps.len());
        assert!(V * I::Simd::F32_LANES <= width && self.panel.len() >= steps * width);
        let (data, stride) = narrow.map_or((&*spread.data, 1), |narrow| (narrow, TILE));
        for (first, sums) in lines.clone().step_by(L).zip(sums.chunks_exact_mut(L * WIDEST)) {
            // Every loop over `tile` has a constant length. Otherwise it would not stay in
            // registers, and each multiply-add would also be a store.
            let sums = I::Simd::as_mut_simd_f32s(sums).0;
            let row = WIDEST / I::Simd::F32_LANES;
            let mut starts = [data.as_ptr(); L];
            let mut tile = [[simd.splat_f32s(0.0); V]; L];
            for i in 0..L {
                // Spare lines repeat the last one.
                let line = (first + i).min(lines.end - 1);
                let at = (line - line % stride) * depth + line % stride + self.steps.start * stride;
                starts[i] = data[at..=at + (steps - 1) * stride].as_ptr();
            }
            if self.steps.start > 0 {
                for i in 0..L {
                    for v in 0..V {
                        tile[i][v] = sums[i * row + v];
                    }
                }
            }
            let mut panel = self.panel.as_ptr();
            for from in (0..steps).step_by(16) {
                // The next tile's weights, which may be far away in memory.
                for start in starts {
                    prefetch(start.wrapping_add(L * depth + from * stride));
                }
                for step in from..steps.min(from + 16) {
                    // SAFETY: the assertion and the slices above cover every step.
                    unsafe {
                        let b = panel.cast::<[Vector<I>; V]>().read_unaligned();
                        for i in 0..L {
                            let a = simd.splat_f32s(*starts[i].add(step * stride));
                            for v in 0..V {
                                tile[i][v] = instruction.add(a, b[v], tile[i][v]);
                            }
                        }
                        panel = panel.add(width);
                    }
                }
            }
            for i in 0..L {
                for v in 0..V {
                    sums[i * row + v] = tile[i][v];
                }
            }
        }
    }
}
