//! Puts a GPU kernel in burn's queue of operations, and its gradient on the tape.

use std::fmt;

use burn::backend::fusion::custom::{
    CustomOpIr, HandleContainer, OperationFn, OperationIr, StreamId, TensorIr,
};
use burn::tensor::{DType, Tensor};
use burn_autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn_autodiff::ops::{Backward, Ops, OpsKind};
use burn_autodiff::{Autodiff, grads::Gradients};
use burn_cubecl::{Cube, CubeBackend};
use cubecl::client::Client;
use kernels::gpu::Matrix as Bound;

use super::Matrix;
use super::host::{ELSEWHERE, is_host};
use crate::bound::{bind, empty_beside};

/// Whether `x` is on a GPU.
pub(super) fn holds(x: &Matrix) -> bool {
    !is_host(x)
}

/// The shape and type of a matrix that a kernel writes.
pub(super) type Output = ([usize; 2], DType);

pub(super) fn like(x: &Matrix) -> Output {
    (x.dims(), x.dtype())
}

/// The matrices that `kernel` will write when its turn comes. They are not on the tape.
pub(super) fn launch<const N: usize, const M: usize>(
    inputs: [&Matrix; N],
    outputs: [Output; M],
    kernel: impl Fn(&Client, &[Bound; N], &[Bound; M]) + Send + Sync + 'static,
) -> [Matrix; M] {
    let inputs = inputs.map(|x| plain(x).try_into_primitive::<Cube>().expect(ELSEWHERE));
    let queue = inputs[0].client.clone();
    let inputs = inputs.map(|x| x.into_ir());
    let outputs = outputs
        .map(|(shape, dtype)| TensorIr::uninit(queue.create_empty_handle(), shape.into(), dtype));
    let description = OperationIr::Custom(CustomOpIr::new("layer", &inputs, &outputs));
    let run = OperationFn(move |handles: &mut HandleContainer<_>| {
        let read = inputs.each_ref().map(|x| handles.get_float_tensor::<CubeBackend>(x));
        let written = outputs.each_ref().map(|x| empty_beside(&read[0], x.shape.clone(), x.dtype));
        kernel(&written[0].client, &read.map(bind), &written.clone().map(bind));
        for (place, x) in outputs.iter().zip(written) {
            handles.register_float_tensor::<CubeBackend>(&place.id, x);
        }
        Ok(())
    });
    let mut pending = queue.register(StreamId::current(), description, run).into_iter();
    [(); M].map(|()| Tensor::from_primitive::<Cube>(pending.next().expect("one for each output")))
}

/// `x` without its history.
pub(super) fn plain(x: &Matrix) -> Matrix {
    x.clone().without_autodiff()
}

/// Makes `output` a function of the inputs on the tape.
///
/// `backward` gets the inputs again, the output's gradient, and which inputs are tracked. It returns
/// their gradients, and may leave out those of the others.
pub(super) fn record<const N: usize>(
    inputs: [Matrix; N],
    output: Matrix,
    backward: impl FnOnce([Matrix; N], Matrix, [bool; N]) -> [Option<Matrix>; N] + Send + 'static,
) -> Matrix {
    if !inputs.iter().any(Matrix::is_tracked) {
        return output;
    }
    let saved = inputs.each_ref().map(plain);
    let parents = inputs.map(|input| {
        input.autodiff().try_into_primitive::<Autodiff<Cube>>().expect(ELSEWHERE).into_parts().1
    });
    let output = output.try_into_primitive::<Cube>().expect(ELSEWHERE);
    let op = Recorded(backward).prepare::<NoCheckpointing>(parents);
    Tensor::from_primitive::<Autodiff<Cube>>(match op.compute_bound().stateful() {
        OpsKind::Tracked(node) => node.finish(saved, output),
        OpsKind::UnTracked(node) => node.finish(output),
    })
}

struct Recorded<F>(F);

impl<F> fmt::Debug for Recorded<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a GPU's layer")
    }
}

impl<F, const N: usize> Backward<Cube, N> for Recorded<F>
where
    F: FnOnce([Matrix; N], Matrix, [bool; N]) -> [Option<Matrix>; N] + Send + 'static,
{
    type State = [Matrix; N];

    fn backward(self, ops: Ops<Self::State, N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let dy = Tensor::from_primitive::<Cube>(grads.consume::<Cube>(&ops.node));
        let gradients = self.0(ops.state, dy, ops.parents.each_ref().map(Option::is_some));
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let Some((parent, gradient)) = parent.zip(gradient) {
                let gradient = gradient.try_into_primitive::<Cube>().expect(ELSEWHERE);
                grads.register::<Cube>(parent.id, gradient);
            }
        }
    }
}
