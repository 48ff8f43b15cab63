//! The keys and values of a prefix tree's nodes, kept between passes.
//!
//! Every token is kept, so a sliding window saves arithmetic but no memory.

use core_compute::layers::{Matrix, rows, write_rows};

/// One layer's keys and values. Row `i` belongs to node `i`; rows past the last node are spare.
#[derive(Default)]
pub(crate) struct LayerCache(Option<[Matrix; 2]>);

impl LayerCache {
    /// Adds the `[keys, values]` of the nodes from `first` on, and returns the whole buffers.
    pub(crate) fn append(&mut self, first: usize, new: [Matrix; 2]) -> [Matrix; 2] {
        self.reserve(first + new[0].dims()[0]);
        let buffers = match (self.0.take(), new) {
            (Some([keys, values]), [k, v]) => {
                [write_rows(keys, first, k), write_rows(values, first, v)]
            }
            (None, new) => new,
        };
        self.0.insert(buffers).clone()
    }

    /// Keeps only the rows of `nodes`, in that order.
    pub(crate) fn keep(&mut self, nodes: &[u32]) {
        let buffers = self.0.take().filter(|_| !nodes.is_empty());
        self.0 = buffers.map(|buffers| buffers.map(|buffer| rows(buffer, nodes)));
    }

    /// Makes room for so many nodes in all, and returns the buffers, if a pass has made them.
    pub(crate) fn reserve(&mut self, nodes: usize) -> Option<&[Matrix; 2]> {
        // Growing by half keeps the copying linear in the number of nodes.
        let grown = |old: Matrix| match old.dims() {
            [rows, _] if rows >= nodes => old,
            [_, width] => {
                let new = Matrix::empty([nodes + nodes / 2, width], (&old.device(), old.dtype()));
                write_rows(new, 0, old)
            }
        };
        self.0 = self.0.take().map(|buffers| buffers.map(grown));
        self.0.as_ref()
    }
}
