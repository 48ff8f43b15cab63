//! Hands burn's GPU tensors to the CubeCL kernels. The form on hidden states puts matrix
//! products around them, a chunk of rows at a time.

use std::ops::Range;

use burn::backend::ops::FloatTensorOps;
use burn::backend::{DType, Shape, TensorMetadata};
use burn::tensor::FloatDType;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::{CubeBackend as Cube, tensor::CubeTensor};
use kernels::batch::Targets;
use kernels::gpu::log_prob;
use kernels::gpu::matmul::{Form, product};

use super::{Checked, LogProbOps, STATS};
use crate::bound::{bind, empty_beside};

/// The most rows and the most logits in a chunk. Each chunk passes over the output matrix and its
/// gradient, so a few hundred rows are needed to keep a GPU busy.
const CHUNK: (usize, usize) = (4096, 1 << 27);

impl LogProbOps for Cube {
    fn logit_stats(logits: CubeTensor, targets: Checked) -> CubeTensor {
        forward(logits, &targets)
    }

    fn logit_grad(
        logits: CubeTensor,
        targets: Checked,
        stats: CubeTensor,
        grad: CubeTensor,
    ) -> CubeTensor {
        backward(logits, &targets, stats, grad)
    }

    fn hidden_stats(hidden: CubeTensor, output: CubeTensor, targets: Checked) -> CubeTensor {
        let score = |rows| forward(logits(&hidden, &output, &rows), &targets.slice(rows));
        stack(chunks(&hidden, &output).map(score).collect())
    }

    fn hidden_grad(
        hidden: CubeTensor,
        output: CubeTensor,
        targets: Checked,
        stats: CubeTensor,
        grad: CubeTensor,
    ) -> CubeTensor {
        backward_in_chunks([hidden, output, stats, grad], &targets, |_, _| ())
    }

    fn hidden_and_output_grads(
        hidden: CubeTensor,
        output: CubeTensor,
        targets: Checked,
        stats: CubeTensor,
        grad: CubeTensor,
    ) -> (CubeTensor, CubeTensor) {
        let (mut total, dtype) = (None, output.dtype);
        let of_hidden =
            backward_in_chunks([hidden, output, stats, grad], &targets, |dx, states| {
                // A running sum in bf16 would drop the later chunks.
                let part = multiply(dx, states, Form::LeftTransposed);
                let part = Cube::float_cast(part, FloatDType::F32);
                total = total.take().into_iter().chain([part]).reduce(Cube::float_add);
            });
        (of_hidden, Cube::float_cast(total.expect("a batch has a row"), dtype.into()))
    }
}

fn forward(logits: CubeTensor, targets: &Targets) -> CubeTensor {
    let stats = empty_beside(&logits, Shape::new([targets.rows(), STATS]), DType::F32);
    log_prob::forward(&stats.client, bind(logits), targets, stats.clone().into_buffer_arg());
    stats
}

fn backward(
    logits: CubeTensor,
    targets: &Targets,
    stats: CubeTensor,
    grad: CubeTensor,
) -> CubeTensor {
    let out = empty_beside(&logits, logits.shape(), logits.dtype);
    let [stats, grad, dx] =
        [stats, grad, out.clone()].map(|x| into_contiguous(x).into_buffer_arg());
    log_prob::backward(&out.client, bind(logits), targets, stats, grad, dx);
    out
}

/// Returns the gradient of `hidden`, and shows `visit` each chunk's gradient of the logits with
/// its hidden states.
fn backward_in_chunks(
    [hidden, output, stats, grad]: [CubeTensor; 4],
    targets: &Targets,
    mut visit: impl FnMut(CubeTensor, CubeTensor),
) -> CubeTensor {
    let parts = chunks(&hidden, &output).map(|rows| {
        let [states, stats, grad] = [&hidden, &stats, &grad].map(|all| part(all, &rows));
        let dx = backward(logits(&hidden, &output, &rows), &targets.slice(rows), stats, grad);
        visit(dx.clone(), states);
        multiply(dx, output.clone(), Form::Plain)
    });
    stack(parts.collect())
}

fn chunks(hidden: &CubeTensor, output: &CubeTensor) -> impl Iterator<Item = Range<usize>> {
    let largest = hidden.client.properties().memory.max_page_size as usize / size_of::<f32>();
    // Half the largest buffer leaves room for padded rows.
    let size = (CHUNK.1.min(largest / 2) / output.shape()[0]).clamp(1, CHUNK.0);
    let rows = hidden.shape()[0];
    (0..rows).step_by(size).map(move |start| start..rows.min(start + size))
}

fn logits(hidden: &CubeTensor, output: &CubeTensor, rows: &Range<usize>) -> CubeTensor {
    multiply(part(hidden, rows), output.clone(), Form::RightTransposed)
}

fn multiply(a: CubeTensor, b: CubeTensor, form: Form) -> CubeTensor {
    let out = empty_beside(&a, form.shape(a.shape().dims(), b.shape().dims()).into(), a.dtype);
    product(&out.client, &[a, b].map(bind), form, &bind(out.clone()));
    out
}

fn part(matrix: &CubeTensor, rows: &Range<usize>) -> CubeTensor {
    Cube::float_slice(matrix.clone(), &[rows.clone().into(), (0..matrix.shape()[1]).into()])
}

fn stack(mut parts: Vec<CubeTensor>) -> CubeTensor {
    if parts.len() == 1 { parts.remove(0) } else { Cube::float_cat(parts, 0) }
}
