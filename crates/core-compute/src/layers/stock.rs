//! The layers from burn's own operations. Norms and softmaxes are taken in f32 whatever the
//! activations' type, as transformers does.
#![allow(missing_docs, reason = "each is described where `layers` offers it")]

use std::sync::Arc;

use burn::tensor::activation::{gelu, gelu_approximate, relu, silu, softmax};
use burn::tensor::{DType, Tensor};

use super::{Activation, AdamStep, Matrix, Plan, indices};

pub fn linear(x: Matrix, weight: Matrix) -> Matrix {
    x.matmul(weight.transpose())
}

pub fn affine(x: Matrix, weight: Matrix, bias: Matrix) -> Matrix {
    let y = linear(x, weight);
    bias.cast(y.dtype()) + y
}

pub fn rows(table: Matrix, rows: &[u32]) -> Matrix {
    let rows = indices(rows.iter().copied(), &table.device().without_autodiff());
    table.select(0, rows)
}

pub fn rms_norm(x: Matrix, weight: Matrix, epsilon: f32) -> Matrix {
    let (shape @ [rows, columns], [_, width], dtype) = (x.dims(), weight.dims(), x.dtype());
    let x = x.reshape([rows * columns / width, width]).cast(DType::F32);
    let rms = (x.clone().square().mean_dim(1) + epsilon).sqrt();
    ((x / rms).cast(dtype) * weight).reshape(shape)
}

pub fn layer_norm(x: Matrix, weight: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    rms_norm(x.clone() - x.mean_dim(1), weight, epsilon) + bias
}

pub fn rope(x: Matrix, turns: Matrix) -> Matrix {
    let ([rows, width], [_, head]) = (x.dims(), turns.dims());
    let halves = |x: Tensor<3>| [0, head / 2].map(|start| x.clone().narrow(2, start, head / 2));
    let [cos, sin] = halves(turns.cast(x.dtype()).reshape([rows, 1, head]));
    let [a, b] = halves(x.reshape([rows, width / head, head]));
    let first = a.clone() * cos.clone() - b.clone() * sin.clone();
    Tensor::cat(vec![first, b * cos + a * sin], 2).reshape([rows, width])
}

pub fn swiglu(gate: Matrix, up: Matrix) -> Matrix {
    silu(gate) * up
}

pub fn activate(x: Matrix, f: Activation) -> Matrix {
    match f {
        Activation::Relu => relu(x),
        Activation::Gelu => gelu(x),
        Activation::GeluTanh => gelu_approximate(x),
    }
}

pub fn gated(gate: Matrix, up: Matrix, f: Activation) -> Matrix {
    activate(gate, f) * up
}

/// The query heads that share a key head become extra rows, so keys are never repeated.
pub fn attention(q: Matrix, k: Matrix, v: Matrix, head: usize, plan: &Arc<Plan>) -> Matrix {
    let padded = plan.padded(&q.device().without_autodiff());
    let ([_, width], [_, kv_width], dtype) = (q.dims(), k.dims(), q.dtype());
    let [tiles, _, _, queries, keys] = padded.hidden.dims();
    let (kv_heads, group) = (kv_width / head, width / kv_width);
    let [k, v] = [k, v].map(|x| {
        x.select(0, padded.keys.clone()).reshape([tiles, keys, kv_heads, head]).swap_dims(1, 2)
    });
    let q = q.select(0, padded.queries.clone()).reshape([tiles, queries, kv_heads, group, head]);
    let q = q.permute([0, 2, 3, 1, 4]).reshape([tiles, kv_heads, group * queries, head]);

    let shape = [tiles, kv_heads, group, queries, keys];
    let mut scores = q.matmul(k.transpose()).reshape(shape).cast(DType::F32) / plan.divisor(head);
    if let Some(bias) = &padded.bias {
        scores = scores + bias.clone().reshape(shape);
    }
    let weights = softmax(scores.mask_fill(padded.hidden.clone().expand(shape), -1e30), 4);
    let mixed = weights.cast(dtype).reshape([tiles, kv_heads, group * queries, keys]).matmul(v);
    let mixed = mixed.reshape([tiles, kv_heads, group, queries, head]).permute([0, 3, 1, 2, 4]);
    mixed.reshape([tiles * queries, width]).select(0, padded.real.clone())
}

pub fn adamw(gradient: Matrix, [w, m, v]: [Matrix; 3], step: AdamStep) -> [Matrix; 3] {
    let (g, [b1, b2]) = (gradient * step.clip, step.betas);
    let m = m * b1 + g.clone() * (1.0 - b1);
    let v = v * b2 + g.square() * (1.0 - b2);
    let change = m.clone() * step.rate / (v.clone().sqrt() * step.unbias + step.epsilon);
    [w * step.shrink - change, m, v]
}
