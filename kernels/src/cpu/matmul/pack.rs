//! Lays a factor out for the tiles: as 32-bit words, then in panels.

use std::borrow::Cow;

use pulp::Arch;
use rayon::prelude::*;

use super::blocks::TILE;
use super::transpose::transpose;
use super::{Elements, Factors, Matrix};
use crate::cpu::pieces::written;
use crate::cpu::rows_per_task;
use crate::cpu::simd::{LINE, prefetch};

/// A factor as `lines` of `depth` words, where the sum runs over the depth. A word is an f32, or the
/// bits of two bf16 that are neighbours in depth.
pub(super) struct Words<'a> {
    pub data: Cow<'a, [f32]>,
    pub lines: usize,
    pub depth: usize,
    /// Whether `data` is `[depth, lines]`, and not `[lines, depth]`.
    pub across: bool,
}

impl<'a> Words<'a> {
    /// The rows of `matrix`. Nothing is copied if they are stored as words already.
    pub(super) fn new(matrix: Matrix<'a>, factors: Factors) -> Self {
        let ([lines, depth], across) = (matrix.shape(), matrix.transposed);
        if factors == Factors::F32 {
            return Self { data: matrix.elements.widened(), lines, depth, across };
        }
        let data = match matrix.elements {
            Elements::Bf16(x) => match bytemuck::try_cast_slice(x) {
                Ok(words) if !across && depth.is_multiple_of(2) => Cow::Borrowed(words),
                _ => paired(x, matrix.width, across, |bits| bits).into(),
            },
            Elements::F32(x) => paired(x, matrix.width, across, round).into(),
        };
        Self { data, lines, depth: depth.div_ceil(2), across }
    }

    /// `[panels, depth, width]`, where a panel holds `width` lines. Missing lines are zeros.
    pub(super) fn panels(&self, width: usize) -> Vec<f32> {
        let (lines, depth) = (self.lines, self.depth);
        // Several panels at a time, so that a stored row is read in whole cache lines.
        let group = width * rows_per_task(width * depth).max(64_usize.div_ceil(width));
        written(lines.next_multiple_of(width) * depth, group * depth, |span, packed| {
            let panels = packed.chunks_exact_mut(width * depth);
            let panels = panels.zip((span.start / depth..lines).step_by(width));
            if self.across {
                self.copy_across(&mut panels.collect::<Vec<_>>(), width);
            } else {
                for (panel, first) in panels {
                    let shape = [width.min(lines - first), depth];
                    transpose((&self.data[first * depth..], depth), (panel, width), shape);
                }
            }
        })
    }

    /// Fills neighbouring `panels`, each of which comes with its first line.
    fn copy_across(&self, panels: &mut [(&mut [f32], usize)], width: usize) {
        for (step, row) in self.data.chunks_exact(self.lines).enumerate() {
            for (panel, first) in &mut *panels {
                let from = &row[*first..self.lines.min(*first + width)];
                // Rows lie too far apart for the processor to see the next ones coming.
                from.chunks(LINE)
                    .for_each(|line| prefetch(line.as_ptr().wrapping_add(8 * self.lines)));
                let to = &mut panel[step * width..][..from.len()];
                match (from.as_array::<TILE>(), to.as_mut_array()) {
                    // A known length is a few moves, where any other is a call.
                    (Some(from), Some(to)) => *to = *from,
                    _ => to.copy_from_slice(from),
                }
            }
        }
    }
}

/// To the nearest bf16, and to the even one of two.
#[inline(always)]
pub(crate) fn round(x: f32) -> u16 {
    let bits = x.to_bits();
    let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if x.is_nan() { bits | 1 << 22 } else { nearest } >> 16) as u16
}

pub(super) fn rounded(x: &[f32]) -> Vec<u16> {
    let (mut out, task) = (vec![0; x.len()], rows_per_task(1));
    out.par_chunks_mut(task).zip(x.par_chunks(task)).for_each(|(out, x)| {
        Arch::new().dispatch(
            #[inline(always)]
            || out.iter_mut().zip(x).for_each(|(out, &x)| *out = round(x)),
        );
    });
    out
}

/// Joins neighbours within each row of `width` or, if `across`, in each two rows. An odd one out is
/// joined to zero.
fn paired<T: Copy + Sync>(
    x: &[T],
    width: usize,
    across: bool,
    bits: impl Fn(T) -> u16 + Sync,
) -> Vec<f32> {
    let (read, made) = if across { (2 * width, width) } else { (width, width.div_ceil(2)) };
    written(x.len().div_ceil(read) * made, rows_per_task(read) * made, |span, words| {
        let rows = x[span.start / made * read..].chunks(read);
        let words: &mut [u32] = bytemuck::cast_slice_mut(words);
        Arch::new().dispatch(
            #[inline(always)]
            || {
                let word = |low, high| u32::from(bits(low)) | u32::from(bits(high)) << 16;
                for (words, x) in words.chunks_exact_mut(made).zip(rows) {
                    if !across {
                        let (pairs, odd) = x.as_chunks();
                        words
                            .iter_mut()
                            .zip(pairs)
                            .for_each(|(w, &[low, high])| *w = word(low, high));
                        odd.iter().for_each(|&last| words[pairs.len()] = bits(last).into());
                    } else if x.len() == read {
                        let pairs = x[..width].iter().zip(&x[width..]);
                        words
                            .iter_mut()
                            .zip(pairs)
                            .for_each(|(w, (&low, &high))| *w = word(low, high));
                    } else {
                        words.iter_mut().zip(x).for_each(|(w, &last)| *w = bits(last).into());
                    }
                }
            },
        );
    })
}
