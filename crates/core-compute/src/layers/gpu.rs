//! The layers of a decoder as GPU kernels. Weights have the type of the activations.

use std::sync::Arc;

use burn::tensor::DType;
use cubecl::client::Client;
use kernels::gpu::Matrix as Bound;
use kernels::gpu::layers::attention::{Attention, Of};
use kernels::gpu::layers::sight::Sight;
use kernels::gpu::layers::{draw, linear, norm, rope, rows, swiglu};
use kernels::gpu::matmul::{Form, product};

use super::queue::{launch, like, record};
use super::{Choice, Drawn, Matrix, Plan, stock};

pub(super) fn linear(x: Matrix, weight: Matrix) -> Matrix {
    let output = ([x.dims()[0], weight.dims()[0]], x.dtype());
    let [y] = launch([&x, &weight], [output], |gpu, xw, [y]| linear::forward(gpu, xw, None, y));
    record([x, weight], y, |[x, w], dy, wanted| linear_gradients(&x, &w, &dy, wanted))
}

pub(super) fn affine(x: Matrix, weight: Matrix, bias: Matrix) -> Matrix {
    let output = ([x.dims()[0], weight.dims()[0]], x.dtype());
    let inputs = [x, weight, bias.cast(output.1)];
    let [y] = launch(inputs.each_ref(), [output], |gpu, [x, w, b], [y]| {
        linear::forward(gpu, &[x.clone(), w.clone()], Some(b), y);
    });
    record(inputs, y, |[x, w, b], dy, [wants_x, wants_w, wants_b]| {
        let [dx, dw] = linear_gradients(&x, &w, &dy, [wants_x, wants_w]);
        [dx, dw, wants_b.then(|| sum_of_rows(&dy, b.dtype()))]
    })
}

fn linear_gradients(x: &Matrix, w: &Matrix, dy: &Matrix, wanted: [bool; 2]) -> [Option<Matrix>; 2] {
    let gradient = |of: &Matrix, factor, form| {
        let [gradient] =
            launch([dy, factor], [like(of)], move |gpu, ab, [out]| product(gpu, ab, form, out));
        gradient
    };
    [
        wanted[0].then(|| gradient(x, w, Form::Plain)),
        wanted[1].then(|| gradient(w, x, Form::LeftTransposed)),
    ]
}

/// A row for each `len` consecutive rows of `x`.
fn sum_of_runs(x: &Matrix, len: usize, dtype: DType) -> Matrix {
    let [count, width] = x.dims();
    let output = ([count.div_ceil(len), width], dtype);
    let [sums] = launch([x], [output], move |gpu, [x], [out]| rows::sum_runs(gpu, x, len, out));
    sums
}

/// In two stages, so that no unit adds more than the root of their number.
fn sum_of_rows(x: &Matrix, dtype: DType) -> Matrix {
    let parts = sum_of_runs(x, x.dims()[0].isqrt(), DType::F32);
    sum_of_runs(&parts, parts.dims()[0], dtype)
}

pub(super) fn rows(table: Matrix, picks: &[u32]) -> Matrix {
    let (output, picks) =
        (([picks.len(), table.dims()[1]], table.dtype()), Arc::<[u32]>::from(picks));
    let kept = Arc::clone(&picks);
    let [y] = launch([&table], [output], move |gpu, [x], [y]| rows::gather(gpu, x, &picks, y));
    record([table], y, |[table], dy, _| {
        launch([&dy], [like(&table)], move |gpu, [dy], [dx]| rows::scatter(gpu, dy, &kept, dx))
            .map(Some)
    })
}

pub(super) fn rms_norm(x: Matrix, weight: Matrix, epsilon: f32) -> Matrix {
    let [y] =
        launch([&x, &weight], [like(&x)], move |gpu, xw, [y]| norm::forward(gpu, xw, epsilon, y));
    record([x, weight], y, move |[x, w], dy, [_, wants_w]| {
        let ([count, columns], [_, width]) = (x.dims(), w.dims());
        let outputs = [like(&x), ([count * columns / width, width], DType::F32)];
        let [dx, terms] = launch([&x, &w, &dy], outputs, move |gpu, inputs, outputs| {
            norm::backward(gpu, inputs, epsilon, outputs);
        });
        [Some(dx), wants_w.then(|| sum_of_rows(&terms, w.dtype()))]
    })
}

pub(super) fn rope(x: Matrix, turns: Matrix) -> Matrix {
    let rotated = move |x: &Matrix, direction| {
        launch([x, &turns], [like(x)], move |gpu, inputs, [y]| {
            rope::rotate(gpu, inputs, direction, y)
        })
    };
    let [y] = rotated(&x, 1.0);
    record([x], y, move |_, dy, _| rotated(&dy, -1.0).map(Some))
}

pub(super) fn swiglu(gate: Matrix, up: Matrix) -> Matrix {
    let [y] =
        launch([&gate, &up], [like(&gate)], |gpu, inputs, [y]| swiglu::forward(gpu, inputs, y));
    record([gate, up], y, |[gate, up], dy, _| {
        launch([&gate, &up, &dy], [like(&gate); 2], swiglu::backward).map(Some)
    })
}

pub(super) fn attention(q: Matrix, k: Matrix, v: Matrix, head: usize, plan: &Arc<Plan>) -> Matrix {
    if plan.bias.is_some() {
        return stock::attention(q, k, v, head, plan);
    }
    let ([queries, width], [keys, kv_width]) = (q.dims(), k.dims());
    let (kv_heads, group) = (kv_width / head, width / kv_width);
    let layer = Attention { kv_heads, group, head, scale: plan.divisor(head).recip() };
    let per_head = ([queries, kv_heads * group], DType::F32);

    let (plan, kept) = (Arc::clone(plan), Arc::clone(plan));
    let [y, log_sums] = launch([&q, &k, &v], [like(&q), per_head], move |gpu, qkv, outputs| {
        layer.forward(gpu, sight(gpu, &plan, None), qkv, outputs);
    });
    record([q, k, v], y.clone(), move |[q, k, v], dy, _| {
        let [pulls] =
            launch([&y, &dy], [per_head], move |gpu, ys, [out]| layer.pulls(gpu, ys, out));
        let gradient = |of, output| {
            let (plan, keys) = (Arc::clone(&kept), (of != Of::Queries).then_some(keys));
            let kernel = move |gpu: &Client, inputs: &[Bound; 6], [out]: &[Bound; 1]| {
                layer.backward(gpu, sight(gpu, &plan, keys), of, inputs, out);
            };
            let [gradient] = launch([&q, &dy, &k, &v, &log_sums, &pulls], [output], kernel);
            gradient
        };
        let by_head = ([keys * group, kv_width], DType::F32);
        let [dk, dv] =
            [Of::Keys, Of::Values].map(|of| sum_of_runs(&gradient(of, by_head), group, k.dtype()));
        [gradient(Of::Queries, like(&q)), dk, dv].map(Some)
    })
}

/// The plan as its queries see it or, given their number, as its keys do.
fn sight<'a>(gpu: &Client, plan: &'a Plan, keys: Option<usize>) -> &'a Sight {
    match keys {
        None => plan.sights[0].get_or_init(|| Sight::of_queries(gpu, &plan.tiles)),
        Some(keys) => plan.sights[1].get_or_init(|| Sight::of_keys(gpu, &plan.tiles, keys)),
    }
}

pub(super) fn draw(logits: Matrix, choices: &[Choice], temperature: f32) -> Result<Drawn, String> {
    let (output, choices) = (([choices.len(), 2], DType::F32), choices.to_vec());
    let [drawn] = launch([&logits], [output], move |gpu, [logits], [out]| {
        draw::draw(gpu, logits, &choices, temperature, out);
    });
    let drawn =
        Vec::from_iter(drawn.try_into_data().map_err(|error| error.to_string())?.iter::<f32>());
    let sound = |&[option, log_prob]: &[f32; 2]| {
        log_prob.is_finite().then_some((option as usize, log_prob))
    };
    Ok(drawn.as_chunks().0.iter().map(sound).collect())
}
