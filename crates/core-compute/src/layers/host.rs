//! Turns a pair of functions on slices into a differentiable operation on CPU tensors.

use std::fmt;
use std::sync::Arc;

use burn::backend::TensorMetadata;
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn_autodiff::ops::{Backward, Ops, OpsKind};
use burn_autodiff::{Autodiff, grads::Gradients};
use burn_flex::{Flex, FlexTensor};

use super::Matrix;

const ELSEWHERE: &str = "the inputs of a layer are on one device";

/// Whether `x` is f32 in main memory.
pub(super) fn holds(x: &Matrix) -> bool {
    x.dtype() == DType::F32 && x.device().without_autodiff() == Device::flex()
}

/// The elements of `x` in row order, shared with it where they already lie so.
pub(super) fn dense(x: Matrix) -> FlexTensor {
    let x = x.without_autodiff().try_into_primitive::<Flex>().expect(ELSEWHERE);
    let whole = x.is_contiguous() && x.storage::<f32>().len() == x.shape().num_elements();
    if whole { x } else { FlexTensor::from_data(x.into_data()) }
}

pub(super) fn matrix(elements: Vec<f32>, shape: [usize; 2]) -> Matrix {
    Tensor::from_primitive::<Flex>(FlexTensor::from_data(TensorData::new(elements, shape)))
}

/// Applies `forward` to the inputs' elements, giving a matrix of `shape`.
///
/// `backward` gets those elements again, the output's gradient, and which inputs are tracked. It
/// returns their gradients, and may leave those of the others empty.
pub(super) fn apply<const N: usize>(
    inputs: [Matrix; N],
    shape: [usize; 2],
    forward: impl FnOnce([&[f32]; N]) -> Vec<f32>,
    backward: impl Fn([&[f32]; N], &[f32], [bool; N]) -> [Vec<f32>; N] + Send + Sync + 'static,
) -> Matrix {
    let saved = inputs.clone().map(dense);
    let output = matrix(forward(saved.each_ref().map(FlexTensor::storage)), shape);
    if !inputs.iter().any(Matrix::is_tracked) {
        return output;
    }
    let parents = inputs.map(|input| {
        input.autodiff().try_into_primitive::<Autodiff<Flex>>().expect(ELSEWHERE).into_parts().1
    });
    let op = Recorded(Arc::new(backward)).prepare::<NoCheckpointing>(parents);
    Tensor::from_primitive::<Autodiff<Flex>>(match op.compute_bound().stateful() {
        OpsKind::Tracked(node) => node.finish(saved, dense(output)),
        OpsKind::UnTracked(node) => node.finish(dense(output)),
    })
}

type Pullback<const N: usize> =
    dyn Fn([&[f32]; N], &[f32], [bool; N]) -> [Vec<f32>; N] + Send + Sync;

struct Recorded<const N: usize>(Arc<Pullback<N>>);

impl<const N: usize> fmt::Debug for Recorded<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a fused layer")
    }
}

impl<const N: usize> Backward<Flex, N> for Recorded<N> {
    type State = [FlexTensor; N];

    fn backward(self, ops: Ops<Self::State, N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let dy = dense(Tensor::from_primitive::<Flex>(grads.consume::<Flex>(&ops.node)));
        let inputs = ops.state.each_ref().map(FlexTensor::storage);
        let gradients = self.0(inputs, dy.storage(), ops.parents.each_ref().map(Option::is_some));
        for ((parent, input), gradient) in ops.parents.iter().zip(&ops.state).zip(gradients) {
            if let Some(parent) = parent {
                let gradient = FlexTensor::from_data(TensorData::new(gradient, input.shape()));
                grads.register::<Flex>(parent.id, gradient);
            }
        }
    }
}
