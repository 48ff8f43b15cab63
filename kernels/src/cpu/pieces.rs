//! Fresh results, written in parallel.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::Pod;
use rayon::prelude::*;

/// Makes `N` vectors of `len` elements. `write` gets each span of `piece` elements, as zeros, and
/// what it returns is collected in order.
///
/// `vec![0.0; len]` would take one thread through all the memory first, while the others wait. Here
/// a piece is zeroed by the thread that writes it, and is still in that thread's cache.
pub(super) fn in_pieces<T: Pod + Send, const N: usize, R: Send>(
    len: usize,
    piece: usize,
    write: impl Fn(Range<usize>, [&mut [T]; N]) -> R + Sync,
) -> ([Vec<T>; N], Vec<R>) {
    assert!(piece > 0 || len == 0);
    let mut outs = [(); N].map(|()| Vec::with_capacity(len));
    let mut rests = outs.each_mut().map(Vec::spare_capacity_mut);
    let cut = |start: usize| {
        let span = start..len.min(start + piece);
        let pieces = rests.each_mut().map(|rest| rest.split_off_mut(..span.len()).expect("room"));
        (span, pieces)
    };
    let tasks: Vec<_> = (0..len).step_by(piece.max(1)).map(cut).collect();
    let found = tasks.into_par_iter().map(|(span, pieces)| write(span, pieces.map(zeroed)));
    let found = found.collect();
    // SAFETY: the pieces cover `..len` of each vector, and all were zeroed.
    outs.iter_mut().for_each(|out| unsafe { out.set_len(len) });
    (outs, found)
}

/// As [`in_pieces`], for one vector.
pub(super) fn written<T: Pod + Send>(
    len: usize,
    piece: usize,
    write: impl Fn(Range<usize>, &mut [T]) + Sync,
) -> Vec<T> {
    let ([out], _) = in_pieces(len, piece, |span, [out]| write(span, out));
    out
}

fn zeroed<T: Pod>(piece: &mut [MaybeUninit<T>]) -> &mut [T] {
    piece.fill(MaybeUninit::new(T::zeroed()));
    // SAFETY: just filled.
    unsafe { piece.assume_init_mut() }
}
