//! The layers as fused CPU kernels.

use std::sync::Arc;

use burn::tensor::{Tensor, TensorData, bf16};
use burn_flex::{Flex, FlexTensor};
use kernels::cpu::layers::attention::Attention;
use kernels::cpu::layers::{adamw, draw, layer_norm, linear, norm, rope, swiglu};
use kernels::cpu::matmul::{Elements, Factors};
use rayon::prelude::*;

use super::host::{apply, apply_to_stored, matrix, stored};
use super::{Activation, AdamStep, Choice, Drawn, Matrix, Plan};
use crate::stored;

pub(super) fn linear(x: Matrix, weight: Matrix) -> Matrix {
    let ([rows, inputs], [outputs, _]) = (x.dims(), weight.dims());
    apply_to_stored(
        [x, weight],
        [rows, outputs],
        |[x, w]| linear::forward(x, w, inputs),
        move |[x, w], dy, [wants_x, wants_w]| {
            let dx = wants_x.then(|| linear::backward_input(dy, w, inputs));
            let dw =
                wants_w.then(|| linear::backward_weight(dy, x, [outputs, inputs], w.factors()));
            [dx, dw].map(Option::unwrap_or_default)
        },
    )
}

pub(super) fn affine(x: Matrix, weight: Matrix, bias: Matrix) -> Matrix {
    let ([rows, inputs], [outputs, _]) = (x.dims(), weight.dims());
    apply_to_stored(
        [x, weight, bias],
        [rows, outputs],
        |[x, w, b]| linear::forward_with_bias(x, w, &b.widened()),
        move |[x, w, _], dy, [wants_x, wants_w, wants_b]| {
            let dx = wants_x.then(|| linear::backward_input(dy, w, inputs));
            let dw =
                wants_w.then(|| linear::backward_weight(dy, x, [outputs, inputs], w.factors()));
            let db = wants_b.then(|| linear::backward_bias(dy, outputs));
            [dx, dw, db].map(Option::unwrap_or_default)
        },
    )
}

pub(super) fn rows(table: Matrix, rows: &[u32]) -> Matrix {
    let ([_, width], kept) = (table.dims(), rows.to_vec());
    let span = move |row: u32| row as usize * width..(row as usize + 1) * width;
    apply_to_stored(
        [table],
        [rows.len(), width],
        |[table]| {
            rows.iter().map(|&row| table.part(span(row)).widened()).collect::<Vec<_>>().concat()
        },
        move |[table], dy, _| {
            let mut total = vec![0.0; table.count()];
            for (&row, dy) in kept.iter().zip(dy.chunks_exact(width)) {
                total[span(row)].iter_mut().zip(dy).for_each(|(total, dy)| *total += dy);
            }
            [total]
        },
    )
}

pub(super) fn rms_norm(x: Matrix, weight: Matrix, epsilon: f32) -> Matrix {
    let shape = x.dims();
    apply(
        [x, weight],
        shape,
        |[x, w]| norm::forward(x, w, epsilon),
        move |[x, w], dy| norm::backward(x, w, epsilon, dy).into(),
    )
}

pub(super) fn layer_norm(x: Matrix, weight: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    let shape = x.dims();
    apply(
        [x, weight, bias],
        shape,
        |[x, w, b]| layer_norm::forward(x, w, b, epsilon),
        move |[x, w, _], dy| {
            let (dx, dw) = layer_norm::backward(x, w, epsilon, dy);
            [dx, dw, linear::backward_bias(dy, w.len())]
        },
    )
}

pub(super) fn rope(x: Matrix, turns: Matrix) -> Matrix {
    let (shape @ [_, width], [_, head]) = (x.dims(), turns.dims());
    apply(
        [x, turns.detach()],
        shape,
        |[x, turns]| rope::rotate(x, width, turns, head, 1.0),
        move |[_, turns], dy| [rope::rotate(dy, width, turns, head, -1.0), Vec::new()],
    )
}

pub(super) fn swiglu(gate: Matrix, up: Matrix) -> Matrix {
    let shape = gate.dims();
    apply(
        [gate, up],
        shape,
        |[gate, up]| swiglu::forward(gate, up),
        |[gate, up], dy| swiglu::backward(gate, up, dy).into(),
    )
}

pub(super) fn activate(x: Matrix, f: Activation) -> Matrix {
    let shape = x.dims();
    apply([x], shape, |[x]| f.forward(x, None), move |[x], dy| [f.backward(x, None, dy)])
}

pub(super) fn gated(gate: Matrix, up: Matrix, f: Activation) -> Matrix {
    let shape = gate.dims();
    apply(
        [gate, up],
        shape,
        |[gate, up]| f.forward(gate, Some(up)),
        move |[gate, up], dy| [f.backward(gate, Some(up), dy), f.forward(gate, Some(dy))],
    )
}

pub(super) fn attention(q: Matrix, k: Matrix, v: Matrix, head: usize, plan: &Arc<Plan>) -> Matrix {
    fn layer<'a>([q, k, v]: [&'a [f32]; 3], plan: &'a Plan, sizes: [usize; 3]) -> Attention<'a> {
        let [kv_heads, group, head] = sizes;
        let (scale, bias) = (plan.divisor(head).recip(), plan.bias.as_ref());
        let factors = if plan.in_bf16 { Factors::Bf16 } else { Factors::F32 };
        Attention { q, k, v, tiles: &plan.tiles, kv_heads, group, head, scale, bias, factors }
    }
    let (shape @ [_, width], [_, kv_width]) = (q.dims(), k.dims());
    let (sizes, kept) = ([kv_width / head, width / kv_width, head], Arc::clone(plan));
    apply(
        [q, k, v],
        shape,
        |inputs| layer(inputs, plan, sizes).forward(),
        move |inputs, dy| layer(inputs, &kept, sizes).backward(dy),
    )
}

pub(super) fn draw(logits: Matrix, choices: &[Choice], temperature: f32) -> Drawn {
    let ([_, width], logits) = (logits.dims(), stored(logits));
    let logits = logits.elements().widened();
    let drawn = choices.par_iter().map(|Choice { row, among, uniform }| {
        let row = &logits[row * width..][..width];
        let options =
            among.as_ref().map(|among| Vec::from_iter(among.iter().map(|&i| row[i as usize])));
        draw::draw(options.as_deref().unwrap_or(row), temperature, *uniform)
    });
    drawn.collect()
}

pub(super) fn adamw(gradient: Matrix, state: [Matrix; 3], step: AdamStep) -> [Matrix; 3] {
    let mut state = state.map(|x| stored(x).tensor);
    let [w, m, v] = state.each_mut().map(FlexTensor::storage_mut);
    adamw::update(w, m, v, &stored(gradient).elements().widened(), step);
    state.map(Tensor::from_primitive::<Flex>)
}

/// Each weight rounds up past a threshold of its own, and the thresholds are spread evenly. So the
/// bf16 copies follow their masters on average, even through changes far below bf16's spacing, which
/// rounding to the nearest would hide until they had added up. What bf16 can hold stays exact.
pub(super) fn rounded(x: Matrix) -> Matrix {
    let (shape, x) = (x.dims(), stored(x));
    let dithered = |(index, x): (usize, &f32)| {
        let threshold = (index as u32).wrapping_mul(0x9e37_79b9) >> 16;
        let bits = if x.is_nan() { f32::NAN.to_bits() } else { x.to_bits() + threshold };
        bf16::from_bits((bits >> 16) as u16)
    };
    let all: Vec<_> =
        x.elements().widened().par_iter().enumerate().with_min_len(1 << 15).map(dithered).collect();
    Tensor::from_primitive::<Flex>(FlexTensor::from_data(TensorData::new(all, shape)))
}

pub(super) fn accumulate(sum: Option<Matrix>, part: Matrix) -> Matrix {
    let (shape, part) = (part.dims(), stored(part));
    let mut sum = match (sum, part.elements()) {
        (Some(sum), _) => stored(sum).tensor,
        (None, Elements::F32(_)) => return Tensor::from_primitive::<Flex>(part.tensor),
        (None, _) => stored::tensor(vec![0.0; shape[0] * shape[1]], shape),
    };
    adamw::accumulate(sum.storage_mut(), part.elements());
    Tensor::from_primitive::<Flex>(sum)
}

pub(super) fn sum_of_squares(x: Matrix) -> Matrix {
    matrix(vec![adamw::sum_of_squares(&stored(x).elements().widened()) as f32], [1, 1])
}
