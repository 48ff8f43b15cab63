//! Runs a GPU kernel on burn's tensors, and puts its gradient on the tape.

use std::fmt;

use burn::tensor::{DType, Tensor};
use burn_autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn_autodiff::ops::{Backward, Ops, OpsKind};
use burn_autodiff::{Autodiff, grads::Gradients};
use burn_cubecl::Cube;
use cubecl::client::Client;
use kernels::gpu::Matrix as Bound;

use super::Matrix;
use super::host::{ELSEWHERE, is_host};
use crate::bound::{self, Place};

/// Whether `x` is on a GPU.
pub(super) fn holds(x: &Matrix) -> bool {
    !is_host(x)
}

/// The shape and type of a matrix that a kernel writes.
pub(super) type Output = ([usize; 2], DType);

pub(super) fn like(x: &Matrix) -> Output {
    (x.dims(), x.dtype())
}

/// The matrices that `kernel` writes. They are not on the tape.
pub(super) fn launch<const N: usize, const M: usize>(
    inputs: [&Matrix; N],
    outputs: [Output; M],
    kernel: impl FnOnce(&Client, &[Bound; N], &[Bound; M]),
) -> [Matrix; M] {
    let (place, inputs) = bound::bind(inputs.map(|x| primitive(x.clone())));
    let outputs = outputs.map(|(shape, dtype)| place.empty(shape, dtype));
    kernel(&place.client, &inputs, &outputs);
    outputs.map(|x| tensor(&place, x))
}

/// `x` as the kernels see it. It shares its memory with every clone of `x`.
pub(super) fn bind(x: &Matrix) -> (Place, Bound) {
    let (place, [x]) = bound::bind([primitive(x.clone())]);
    (place, x)
}

/// Lets `kernel` change the matrices where they lie. One that is shared is copied first.
pub(super) fn change<const N: usize>(
    all: [Matrix; N],
    kernel: impl FnOnce(&Client, &[Bound; N]),
) -> [Matrix; N] {
    let (place, all) = bound::own(all.map(primitive));
    kernel(&place.client, &all);
    all.map(|x| tensor(&place, x))
}

pub(super) fn tensor(place: &Place, x: Bound) -> Matrix {
    Tensor::from_primitive::<Cube>(place.tensor(x))
}

fn primitive(x: Matrix) -> bound::Primitive {
    x.without_autodiff().try_into_primitive::<Cube>().expect(ELSEWHERE)
}

/// `x` without its history.
fn plain(x: &Matrix) -> Matrix {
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
