//! The keys and values of a prefix tree's nodes, kept between passes.

use core_compute::layers::Matrix;

/// One layer's keys and values. Row `i` belongs to node `i`; rows past `len` are spare.
#[derive(Default)]
pub(crate) struct LayerCache {
    buffers: [Option<Matrix>; 2],
    len: usize,
}

impl LayerCache {
    /// Adds the new nodes' `[keys, values]` in place, and returns the whole buffers.
    pub(crate) fn append(&mut self, new: [Matrix; 2]) -> [Matrix; 2] {
        let [rows, width] = new[0].dims();
        let span = self.len..self.len + rows;
        self.len = span.end;
        std::array::from_fn(|i| {
            let buffer = match self.buffers[i].take() {
                None => new[i].clone(),
                Some(buffer) if buffer.dims()[0] >= span.end => {
                    buffer.slice_assign([span.clone(), 0..width], new[i].clone())
                }
                // Growing by half keeps the copying linear in the number of nodes.
                Some(buffer) => {
                    let spare = [span.end.div_ceil(2), width];
                    let spare = Matrix::zeros(spare, (&buffer.device(), buffer.dtype()));
                    Matrix::cat(vec![buffer.narrow(0, 0, span.start), new[i].clone(), spare], 0)
                }
            };
            self.buffers[i].insert(buffer).clone()
        })
    }
}
