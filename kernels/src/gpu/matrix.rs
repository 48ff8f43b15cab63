//! A matrix that is already on a GPU.

use cubecl::bytes::Bytes;
use cubecl::ir::FloatKind;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::Failure;

/// The type of sums, gradients and logits.
pub const F32: ElemType = ElemType::Float(FloatKind::F32);
pub(super) const BF16: ElemType = ElemType::Float(FloatKind::BF16);

/// At least one row. Rows follow each other with no gap. A clone is the same memory.
#[derive(Clone)]
pub struct Matrix {
    /// Where it is.
    pub handle: Handle,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// Its float type.
    pub dtype: ElemType,
}

impl Matrix {
    /// A matrix for a kernel to write. If there is no room, reading any result that depends on it
    /// gives [`Failure::OutOfMemory`]. So does one whose places would overflow the kernels' 32 bits.
    pub fn empty(client: &Client, shape: [usize; 2], dtype: ElemType) -> Self {
        if is_narrow(shape) {
            return Self::empty_wide(client, shape, dtype);
        }
        Self {
            handle: client.empty(client.properties().memory.max_page_size as usize + 1),
            shape,
            dtype,
        }
    }

    /// As [`Self::empty`], for the log-prob kernels, which count in 64 bits where they must.
    pub fn empty_wide(client: &Client, shape: [usize; 2], dtype: ElemType) -> Self {
        Self { handle: client.empty(shape[0] * shape[1] * dtype.size()), shape, dtype }
    }

    /// This matrix or, if its places would overflow 32 bits, one that has failed.
    #[must_use]
    pub fn narrow(self, client: &Client) -> Self {
        if is_narrow(self.shape) { self } else { Self::empty(client, self.shape, self.dtype) }
    }

    /// Copies `numbers` to the device, as f32 or bf16.
    pub fn new(client: &Client, numbers: Vec<f32>, shape: [usize; 2], dtype: ElemType) -> Self {
        let bytes = match dtype {
            BF16 => Bytes::from_elems(numbers.into_iter().map(half::bf16::from_f32).collect()),
            _ => Bytes::from_elems(numbers),
        };
        Self { handle: client.create(bytes), shape, dtype }
    }

    /// Waits for the kernels that write this matrix of f32 or bf16.
    pub fn read(&self, client: &Client) -> Result<Vec<f32>, Failure> {
        Ok(self.numbers(&client.read_one(self.handle.clone())?))
    }

    pub(super) fn numbers(&self, bytes: &[u8]) -> Vec<f32> {
        let bytes = &bytes[..self.len() * self.dtype.size()];
        match self.dtype {
            BF16 => {
                bytes.as_chunks().0.iter().map(|&x| half::bf16::from_ne_bytes(x).into()).collect()
            }
            _ => bytes.as_chunks().0.iter().map(|&x| f32::from_ne_bytes(x)).collect(),
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.shape[0]
    }

    pub(super) fn width(&self) -> usize {
        self.shape[1]
    }

    pub(super) fn len(&self) -> usize {
        self.rows() * self.width()
    }

    /// A matrix that is not narrow has failed, so its kernel will not run. CubeCL would still panic
    /// at its size.
    pub(super) fn arg(&self) -> TensorArg {
        match is_narrow(self.shape) {
            true => self.wide_arg(),
            false => Self { shape: [1, 1], ..self.clone() }.wide_arg(),
        }
    }

    pub(super) fn wide_arg(&self) -> TensorArg {
        let strides = [self.width(), 1].into();
        // SAFETY: the handle has room for this shape.
        unsafe { TensorArg::from_raw_parts(self.handle.clone(), strides, self.shape.into()) }
    }

    /// Wide enough for every place in this matrix, which may be a caller's own.
    pub(super) fn address_type(&self) -> AddressType {
        AddressType::from_len(self.len())
    }
}

/// Up to 2³¹ entries, which leaves room for the spare units of a launch.
fn is_narrow([rows, width]: [usize; 2]) -> bool {
    rows.saturating_mul(width) <= 1 << 31
}

/// The longest vector that divides `run`, and the rows of all the matrices.
pub(super) fn lanes(client: &Client, run: usize, matrices: &[&Matrix]) -> VectorSize {
    let longest = |x: &&Matrix| {
        let fits = |&size: &usize| run.is_multiple_of(size) && x.width().is_multiple_of(size);
        client.io_optimized_vector_sizes(x.dtype.size()).filter(fits).max().unwrap_or(1)
    };
    matrices.iter().map(longest).min().unwrap_or(1)
}

/// The place among `x`'s vectors of the one that begins at this row and column.
#[cube]
pub(super) fn at<F: Float, N: Size>(x: &Tensor<Vector<F, N>>, row: usize, column: usize) -> usize {
    (row * x.shape(1) + column) / N::value()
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

/// A kernel that fills only a part of `x` must call this. CubeCL marks a buffer whose work failed, as
/// for lack of memory, and clears the mark when a kernel writes to it without reading it. This read
/// never runs, but it makes the mark stay.
#[cube]
pub(super) fn keep_failures<T: CubePrimitive>(x: &mut Tensor<T>) {
    if x.shape(0) == 0 {
        x[0] = x[1];
    }
}

/// The row and column of this unit's vector, where each unit takes one of a matrix so wide.
#[cube]
pub(super) fn own_vector<N: Size>(width: usize) -> (usize, usize) {
    let vectors = width / N::value();
    (ABSOLUTE_POS / vectors, ABSOLUTE_POS % vectors * N::value())
}
