//! burn's CPU tensors as the kernels read and write them.

use burn::backend::TensorMetadata;
use burn::backend::ops::FloatTensorOps;
use burn::tensor::{DType, FloatDType, Shape, TensorData, bf16};
use burn_flex::{Flex, FlexTensor};
use kernels::cpu::matmul::{Elements, to_bf16};

/// A tensor of f32 or bf16 whose storage is its elements in row order.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub tensor: FlexTensor,
    original: DType,
}

impl Stored {
    /// Copies only a view, or a tensor of another type.
    pub(crate) fn new(x: FlexTensor) -> Self {
        let original = x.dtype();
        let x = if original == DType::BF16 { x } else { Flex::float_cast(x, FloatDType::F32) };
        let size = x.shape().num_elements() * x.dtype().size();
        let whole = x.is_contiguous() && x.bytes().len() == size;
        Self { tensor: if whole { x } else { FlexTensor::from_data(x.into_data()) }, original }
    }

    pub(crate) fn elements(&self) -> Elements<'_> {
        match self.tensor.dtype() {
            DType::BF16 => Elements::Bf16(bytemuck::cast_slice(self.tensor.storage::<bf16>())),
            _ => Elements::F32(self.tensor.storage()),
        }
    }

    pub(crate) fn width(&self) -> usize {
        self.tensor.layout().shape()[1]
    }

    /// A tensor of this one's shape and original type.
    pub(crate) fn like(&self, values: Vec<f32>) -> FlexTensor {
        match self.original {
            DType::BF16 => rounded(&values, self.tensor.shape()),
            other => Flex::float_cast(tensor(values, self.tensor.shape()), other.into()),
        }
    }
}

pub(crate) fn tensor(values: Vec<f32>, shape: impl Into<Shape>) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, shape))
}

/// The nearest bf16 tensor.
fn rounded(values: &[f32], shape: Shape) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(bytemuck::cast_vec::<_, bf16>(to_bf16(values)), shape))
}
