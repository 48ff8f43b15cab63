//! Hands burn's GPU tensors to the CubeCL kernels. The form on hidden states puts matrix
//! products around them, a chunk of rows at a time. Its logits are f32, as the sampler's are.

use std::ops::Range;

use burn_cubecl::Cube;
use cubecl::client::Client;
use kernels::gpu::layers::rows;
use kernels::gpu::matmul::{Form, Product};
use kernels::gpu::{F32, Matrix, log_prob};

use super::{CHUNK_LOGITS, Checked, LogProbOps, STATS};
use crate::bound::{Primitive, bind, bind_wide};

/// Each chunk passes over the output matrix and its gradient, so a few hundred rows are needed to
/// keep a GPU busy. More than this gain nothing.
const CHUNK_ROWS: usize = 4096;

impl LogProbOps for Cube {
    fn logit_stats(logits: Primitive, targets: Checked) -> Primitive {
        let (place, [logits]) = bind_wide([logits]);
        let stats = Matrix::empty(&place.client, [targets.rows(), STATS], F32);
        log_prob::forward(&place.client, &logits, &targets, &stats);
        place.tensor(stats)
    }

    fn logit_grad(
        logits: Primitive,
        targets: Checked,
        stats: Primitive,
        grad: Primitive,
    ) -> Primitive {
        let (place, inputs) = bind_wide([logits, stats, grad]);
        let out = Matrix::empty_wide(&place.client, inputs[0].shape, inputs[0].dtype);
        log_prob::backward(&place.client, &inputs, &targets, &out);
        place.tensor(out)
    }

    fn hidden_stats(hidden: Primitive, output: Primitive, targets: Checked) -> Primitive {
        let (place, [hidden, output]) = bind([hidden, output]);
        let (gpu, all) =
            (&place.client, Matrix::empty(&place.client, [targets.rows(), STATS], F32));
        for chunk in chunks(gpu, &hidden, &output) {
            let logits = logits(gpu, &part(gpu, &hidden, &chunk), &output);
            let stats = Matrix::empty(gpu, [chunk.len(), STATS], F32);
            log_prob::forward(gpu, &logits, &targets.slice(chunk.clone()), &stats);
            rows::place(gpu, &stats, chunk.start, &all);
        }
        place.tensor(all)
    }

    fn hidden_grad(
        hidden: Primitive,
        output: Primitive,
        targets: Checked,
        stats: Primitive,
        grad: Primitive,
    ) -> Primitive {
        let (place, inputs) = bind([hidden, output, stats, grad]);
        place.tensor(backward(&place.client, &inputs, &targets, None))
    }

    fn hidden_and_output_grads(
        hidden: Primitive,
        output: Primitive,
        targets: Checked,
        stats: Primitive,
        grad: Primitive,
    ) -> (Primitive, Primitive) {
        let (place, inputs) = bind([hidden, output, stats, grad]);
        let (gpu, Matrix { shape, dtype, .. }) = (&place.client, &inputs[1]);
        // A running sum in bf16 would drop the later chunks.
        let mut of_output = Matrix::empty(gpu, *shape, F32);
        let of_hidden = backward(gpu, &inputs, &targets, Some(&of_output));
        if *dtype != F32 {
            let sum = std::mem::replace(&mut of_output, Matrix::empty(gpu, *shape, *dtype));
            rows::place(gpu, &sum, 0, &of_output);
        }
        (place.tensor(of_hidden), place.tensor(of_output))
    }
}

/// Returns the gradient of `hidden`, and writes that of `output` if there is a place for it.
fn backward(
    gpu: &Client,
    [hidden, output, stats, grad]: &[Matrix; 4],
    targets: &Checked,
    of_output: Option<&Matrix>,
) -> Matrix {
    let of_hidden = Matrix::empty(gpu, hidden.shape, hidden.dtype);
    for chunk in chunks(gpu, hidden, output) {
        let [states, stats, grad] = [hidden, stats, grad].map(|all| part(gpu, all, &chunk));
        let logits = logits(gpu, &states, output);
        let of_logits = Matrix::empty(gpu, logits.shape, output.dtype);
        log_prob::backward(gpu, &[logits, stats, grad], &targets.slice(chunk.clone()), &of_logits);
        if let Some(sum) = of_output {
            let term = Product::new(&of_logits, &states, Form::LeftTransposed);
            Product { accumulates: chunk.start > 0, ..term }.write(gpu, sum);
        }
        let of_states = Matrix::empty(gpu, states.shape, states.dtype);
        Product::new(&of_logits, output, Form::Plain).write(gpu, &of_states);
        rows::place(gpu, &of_states, chunk.start, &of_hidden);
    }
    of_hidden
}

fn chunks(gpu: &Client, hidden: &Matrix, output: &Matrix) -> impl Iterator<Item = Range<usize>> {
    let largest = gpu.properties().memory.max_page_size as usize / size_of::<f32>();
    let size = (CHUNK_LOGITS.min(largest) / output.shape[0]).clamp(1, CHUNK_ROWS);
    // Products work in tiles of up to 128 rows.
    let (size, rows) = (if size > 128 { size / 128 * 128 } else { size }, hidden.shape[0]);
    (0..rows).step_by(size).map(move |start| start..rows.min(start + size))
}

fn logits(gpu: &Client, states: &Matrix, output: &Matrix) -> Matrix {
    let logits = Matrix::empty(gpu, [states.shape[0], output.shape[0]], F32);
    Product::new(states, output, Form::RightTransposed).write(gpu, &logits);
    logits
}

fn part(gpu: &Client, all: &Matrix, chunk: &Range<usize>) -> Matrix {
    let part = Matrix::empty(gpu, [chunk.len(), all.shape[1]], all.dtype);
    rows::gather(gpu, all, &Vec::from_iter(chunk.start as u32..chunk.end as u32), &part);
    part
}
