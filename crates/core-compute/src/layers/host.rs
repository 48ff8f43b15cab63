//! Turns a pair of functions on slices into a differentiable operation on CPU tensors.

use std::fmt;
use std::sync::Arc;

use burn::tensor::{DType, Device, Tensor};
use burn_autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn_autodiff::ops::{Backward, Ops, OpsKind};
use burn_autodiff::{Autodiff, grads::Gradients};
use burn_flex::Flex;
use kernels::cpu::matmul::Elements;

use super::Matrix;
use crate::stored::{self, Stored};

pub(super) const ELSEWHERE: &str = "the inputs of a layer are on one device";

/// Whether `x` is in main memory.
pub(super) fn is_host(x: &Matrix) -> bool {
    x.device().without_autodiff() == Device::flex()
}

/// Whether `x` is f32 in main memory.
pub(super) fn holds(x: &Matrix) -> bool {
    x.dtype() == DType::F32 && is_host(x)
}

pub(super) fn stored(x: Matrix) -> Stored {
    Stored::new(x.without_autodiff().try_into_primitive::<Flex>().expect(ELSEWHERE))
}

pub(super) fn matrix(elements: Vec<f32>, shape: [usize; 2]) -> Matrix {
    Tensor::from_primitive::<Flex>(stored::tensor(elements, shape))
}

/// As [`apply_to_stored`], for functions of f32. Small bf16 weights are widened for them.
pub(super) fn apply<const N: usize>(
    inputs: [Matrix; N],
    shape: [usize; 2],
    forward: impl FnOnce([&[f32]; N]) -> Vec<f32>,
    backward: impl Fn([&[f32]; N], &[f32]) -> [Vec<f32>; N] + Send + Sync + 'static,
) -> Matrix {
    apply_to_stored(
        inputs,
        shape,
        |x| forward(x.map(Elements::widened).each_ref().map(AsRef::as_ref)),
        move |x, dy, _| backward(x.map(Elements::widened).each_ref().map(AsRef::as_ref), dy),
    )
}

/// Applies `forward` to the inputs' elements, giving an f32 matrix of `shape`.
///
/// `backward` gets those elements again, the output's gradient, and which inputs are tracked. It
/// returns their gradients, and may leave those of the others empty.
pub(super) fn apply_to_stored<const N: usize>(
    inputs: [Matrix; N],
    shape: [usize; 2],
    forward: impl FnOnce([Elements; N]) -> Vec<f32>,
    backward: impl Fn([Elements; N], &[f32], [bool; N]) -> [Vec<f32>; N] + Send + Sync + 'static,
) -> Matrix {
    let saved = inputs.clone().map(stored);
    let output = stored::tensor(forward(saved.each_ref().map(Stored::elements)), shape);
    if !inputs.iter().any(Matrix::is_tracked) {
        return Tensor::from_primitive::<Flex>(output);
    }
    let parents = inputs.map(|input| {
        input.autodiff().try_into_primitive::<Autodiff<Flex>>().expect(ELSEWHERE).into_parts().1
    });
    let op = Recorded(Arc::new(backward)).prepare::<NoCheckpointing>(parents);
    Tensor::from_primitive::<Autodiff<Flex>>(match op.compute_bound().stateful() {
        OpsKind::Tracked(node) => node.finish(saved, output),
        OpsKind::UnTracked(node) => node.finish(output),
    })
}

type Pullback<const N: usize> =
    dyn Fn([Elements; N], &[f32], [bool; N]) -> [Vec<f32>; N] + Send + Sync;

struct Recorded<const N: usize>(Arc<Pullback<N>>);

impl<const N: usize> fmt::Debug for Recorded<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a fused layer")
    }
}

impl<const N: usize> Backward<Flex, N> for Recorded<N> {
    type State = [Stored; N];

    fn backward(self, ops: Ops<Self::State, N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let dy = Stored::new(grads.consume::<Flex>(&ops.node));
        let inputs = ops.state.each_ref().map(Stored::elements);
        let tracked = ops.parents.each_ref().map(Option::is_some);
        let gradients = self.0(inputs, &dy.elements().widened(), tracked);
        for ((parent, input), gradient) in ops.parents.iter().zip(&ops.state).zip(gradients) {
            if let Some(parent) = parent {
                grads.register::<Flex>(parent.id, input.like(gradient));
            }
        }
    }
}
