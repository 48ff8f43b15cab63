//! burn's GPU tensors as the kernels read and write them.

use burn::backend::cubecl::dtype_to_storage_type;
use burn::backend::{DType, Shape};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::tensor::CubeTensor;
use kernels::gpu::Matrix;

/// CUDA pads rows, so a fresh matrix is often not contiguous. The kernels follow the row stride, and
/// only a matrix whose rows are not dense is copied.
pub(crate) fn bind(x: CubeTensor) -> Matrix {
    let dense_rows = !x.meta.is_tiled() && x.meta.strides()[1] == 1;
    let x = if dense_rows { x } else { into_contiguous(x) };
    Matrix { dtype: dtype_to_storage_type(x.dtype), binding: x.binding() }
}

pub(crate) fn empty_beside(other: &CubeTensor, shape: Shape, dtype: DType) -> CubeTensor {
    empty_device_contiguous_dtype(other.client.clone(), other.device.clone(), shape, dtype)
}
