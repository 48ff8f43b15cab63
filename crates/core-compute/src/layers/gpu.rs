//! The layers of a decoder as GPU kernels. Weights have the type of the activations.

use std::sync::Arc;

use burn::tensor::DType;
use cubecl::client::Client;
use kernels::gpu::layers::attention::Attention;
use kernels::gpu::layers::sight::Sight;
use kernels::gpu::layers::{adamw, draw, norm, quantised, rope, rows, swiglu};
use kernels::gpu::matmul::{Form, Product};
use kernels::gpu::{F32, Failure, fast};

use super::tape::{bind, change, launch, like, record, tensor};
use super::{AdamStep, Choice, Drawn, Matrix, Plan, Quantised, fetch, stock};
use crate::Error;

fn product(a: &Matrix, b: &Matrix, form: Form, dtype: DType) -> Matrix {
    let output = (form.shape(a.dims(), b.dims()), dtype);
    let [out] =
        launch([a, b], [output], |gpu, [a, b], [out]| Product::new(a, b, form).write(gpu, out));
    out
}

pub(super) fn linear(x: Matrix, weight: Matrix) -> Matrix {
    let y = product(&x, &weight, Form::RightTransposed, x.dtype());
    record([x, weight], y, |[x, w], dy, wanted| linear_gradients(&x, &w, &dy, wanted))
}

pub(super) fn unpack(packed: Matrix, Quantised { bits, shape, dtype }: Quantised) -> Matrix {
    let [weight] = launch([&packed], [(shape, dtype)], |gpu, [packed], [weight]| {
        quantised::unpack(gpu, packed, bits, weight);
    });
    weight
}

pub(super) fn quantised_linear(x: Matrix, packed: Matrix, form: Quantised) -> Matrix {
    let y = product(&x, &unpack(packed.clone(), form), Form::RightTransposed, x.dtype());
    record([x, packed], y, move |[x, packed], dy, _| {
        [Some(product(&dy, &unpack(packed, form), Form::Plain, x.dtype())), None]
    })
}

pub(super) fn logits(x: Matrix, weight: Matrix) -> Matrix {
    product(&x, &weight, Form::RightTransposed, DType::F32)
}

pub(super) fn affine(x: Matrix, weight: Matrix, bias: Matrix) -> Matrix {
    let output = ([x.dims()[0], weight.dims()[0]], x.dtype());
    let inputs = [x, weight, bias.cast(output.1)];
    let [y] = launch(inputs.each_ref(), [output], |gpu, [x, w, b], [y]| {
        Product { bias: Some(b), ..Product::new(x, w, Form::RightTransposed) }.write(gpu, y);
    });
    record(inputs, y, |[x, w, b], dy, [wants_x, wants_w, wants_b]| {
        let [dx, dw] = linear_gradients(&x, &w, &dy, [wants_x, wants_w]);
        [dx, dw, wants_b.then(|| sum_of_rows(&dy, b.dtype()))]
    })
}

fn linear_gradients(x: &Matrix, w: &Matrix, dy: &Matrix, wanted: [bool; 2]) -> [Option<Matrix>; 2] {
    [
        wanted[0].then(|| product(dy, w, Form::Plain, x.dtype())),
        wanted[1].then(|| product(dy, x, Form::LeftTransposed, w.dtype())),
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
    let (output, kept) = (([picks.len(), table.dims()[1]], table.dtype()), picks.to_vec());
    let [y] = launch([&table], [output], |gpu, [x], [y]| rows::gather(gpu, x, picks, y));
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
    let ([queries, width], [keys, kv_width]) = (q.dims(), k.dims());
    let (kv_heads, group) = (kv_width / head, width / kv_width);
    let layer = Attention { kv_heads, group, head, scale: plan.divisor(head).recip() };
    let per_head = ([queries, kv_heads * group], DType::F32);

    let [y, log_sums] = launch([&q, &k, &v], [like(&q), per_head], |gpu, qkv, outputs| {
        layer.forward(gpu, sight(gpu, plan, None), qkv, outputs);
    });
    let plan = Arc::clone(plan);
    record([q, k, v], y.clone(), move |[q, k, v], dy, _| {
        let outputs = [&q, &k, &v].map(like);
        let gradients = launch([&q, &k, &v, &y, &log_sums, &dy], outputs, |gpu, inputs, out| {
            layer.backward(
                gpu,
                [None, Some(keys)].map(|keys| sight(gpu, &plan, keys)),
                inputs,
                out,
            );
        });
        gradients.map(Some)
    })
}

/// The plan as its queries see it or, given their number, as its keys do.
fn sight<'a>(gpu: &Client, plan: &'a Plan, keys: Option<usize>) -> &'a Sight {
    plan.sights[usize::from(keys.is_some())].get_or_init(|| {
        let sight = match keys {
            None => Sight::of_queries(gpu, &plan.tiles),
            Some(keys) => Sight::of_keys(gpu, &plan.tiles, keys),
        };
        sight.biased(gpu, plan.bias.as_ref())
    })
}

pub(super) fn draw(logits: Matrix, choices: &[Choice], temperature: f32) -> Result<Drawn, Error> {
    let [rows] = launch([&logits], [([choices.len(), 2], DType::F32)], |gpu, [logits], [out]| {
        draw::draw(gpu, logits, choices, temperature, out);
    });
    Ok(drawn(&fetch(rows)?))
}

/// From the rows that the kernel writes.
pub(super) fn drawn(rows: &[f32]) -> Drawn {
    let sound = |&[option, log_prob]: &[f32; 2]| {
        log_prob.is_finite().then_some((option as usize, log_prob))
    };
    rows.as_chunks().0.iter().map(sound).collect()
}

pub(super) fn write_rows(buffer: Matrix, first: usize, new: Matrix) -> Matrix {
    launch([&new, &buffer], [], |gpu, [new, buffer], []| rows::place(gpu, new, first, buffer));
    buffer
}

pub(super) fn pulled(y: Matrix, dy: Matrix) -> Matrix {
    let [unused] = launch([&y], [([1, 1], DType::F32)], |_, _, _| ());
    record([y], unused, |_, _, _| [Some(dy)])
}

pub(super) fn adamw(gradient: Matrix, state: [Matrix; 3], step: AdamStep) -> [Matrix; 3] {
    let fused = |gradient: &Matrix, state, step| {
        change(state, |gpu, state| adamw::update(gpu, &bind(gradient).1, state, step))
    };
    let (place, _) = bind(&gradient);
    let check = || {
        let noise = |seed| tensor(&place, fast::noise(&place.client, seed, [3, 128], F32));
        let state = || [noise(1), noise(2), noise(3).square()];
        let step = AdamStep {
            clip: 0.5,
            betas: [0.9, 0.8],
            shrink: 0.7,
            rate: 0.3,
            unbias: 2.0,
            epsilon: 0.1,
        };
        let read = |x: &Matrix| bind(x).1.read(&place.client);
        let (found, twin) =
            (fused(&noise(4), state(), step), stock::adamw(noise(4), state(), step));
        found.iter().zip(&twin).try_for_each(|(a, b)| fast::compare(&read(a)?, &read(b)?, 1e-5))
    };
    match fast::trusted(&place.client, "the fused AdamW", [0; 2], check) {
        true => fused(&gradient, state, step),
        false => stock::adamw(gradient, state, step),
    }
}

pub(super) fn cast(x: Matrix, dtype: DType) -> Matrix {
    if x.dtype() == dtype {
        return x;
    }
    let [y] = launch([&x], [(x.dims(), dtype)], |gpu, [x], [y]| rows::place(gpu, x, 0, y));
    y
}

pub(super) fn accumulate(part: Matrix, sum: Option<Matrix>) -> Matrix {
    let Some(sum) = sum else { return cast(part, DType::F32) };
    let [sum] = change([sum], |gpu, [sum]| rows::add(gpu, &bind(&part).1, sum));
    sum
}

pub(super) fn squares(first: Matrix, all: &[Matrix]) -> Matrix {
    let [parts] = launch([&first], [([all.len(), adamw::PARTS], DType::F32)], |gpu, _, [parts]| {
        all.iter().enumerate().for_each(|(row, x)| adamw::squares(gpu, &bind(x).1, row, parts));
    });
    parts
}

pub(super) fn check(first: Matrix, all: &[Matrix]) -> Result<(), Error> {
    let handles = Vec::from_iter(all.iter().map(|x| bind(x).1.handle));
    Ok(bind(&first).0.client.check(&handles).map_err(Failure::from)?)
}
