//! A matrix that is already on a GPU.

use cubecl::prelude::*;
use cubecl::tensor_vector_size_parallel;

/// At least one row. Rows are dense, but may be padded, as CUDA pads them.
#[derive(Clone)]
pub struct Matrix {
    /// Where it is.
    pub binding: TensorBinding,
    /// Its float type.
    pub dtype: ElemType,
}

impl Matrix {
    pub(super) fn rows(&self) -> usize {
        self.binding.shape[0]
    }

    pub(super) fn width(&self) -> usize {
        self.binding.shape[1]
    }

    pub(super) fn arg(&self) -> TensorArg {
        self.binding.clone().into_tensor_arg()
    }
}

/// The longest vector that divides `run`, and the rows and strides of all the matrices.
pub(super) fn lanes(client: &Client, run: usize, matrices: &[&Matrix]) -> VectorSize {
    let longest = |Matrix { binding, dtype }: &&Matrix| {
        let sizes = client.io_optimized_vector_sizes(dtype.size());
        let sizes = sizes.filter(|&size| run.is_multiple_of(size));
        tensor_vector_size_parallel(sizes, &binding.shape, &binding.strides, 1)
    };
    matrices.iter().map(longest).min().unwrap_or(1)
}

/// The place among `x`'s vectors of the one that begins at this row and column.
#[cube]
pub(super) fn at<F: Float, N: Size>(x: &Tensor<Vector<F, N>>, row: usize, column: usize) -> usize {
    (row * x.stride(0) + column) / N::value()
}

/// That vector, in f32.
#[cube]
pub(super) fn read<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    row: usize,
    column: usize,
) -> Vector<f32, N> {
    Vector::cast_from(x[at(x, row, column)])
}

#[cube]
pub(super) fn write<F: Float, N: Size>(
    x: &mut Tensor<Vector<F, N>>,
    row: usize,
    column: usize,
    value: Vector<f32, N>,
) {
    let place = at(&*x, row, column);
    x[place] = Vector::cast_from(value);
}

/// The row and column of this unit's vector, where each unit takes one of a matrix so wide.
#[cube]
pub(super) fn own_vector<N: Size>(width: usize) -> (usize, usize) {
    let vectors = width / N::value();
    (ABSOLUTE_POS / vectors, ABSOLUTE_POS % vectors * N::value())
}
