//! A GPU's layers against the CPU's, which have twins of their own, in values and gradients.

use std::sync::Arc;

use core_compute::layers::{self, Choice, Matrix, Plan, Tile};
use core_compute::tensor::{DType, TensorData, bf16};
use core_compute::{Device, Seed, Stream};
use rand::RngExt;

use super::uniform;

on_every_gpu!(
    products_match_the_cpu,
    row_layers_match_the_cpu,
    attention_matches_the_cpu,
    a_row_picked_often_keeps_all_of_its_gradient,
    draws_match_the_cpu,
);

/// The types that models compute in here, each with the error allowed as a share of the largest
/// entry. A step of bf16 is 1/256, and a gradient may round twice.
fn types(device: &Device) -> Vec<(DType, f32)> {
    let short = device.supports_bf16().then_some((DType::BF16, 1.0 / 100.0));
    [(DType::F32, 2e-5)].into_iter().chain(short).collect()
}

/// Numbers that bf16 holds exactly, so that all types get the same input.
fn random(rng: &mut Stream, shape: [usize; 2]) -> TensorData {
    let numbers = uniform(rng, shape[0] * shape[1], 2.0).into_iter();
    TensorData::new(numbers.map(|x| bf16::from_f32(x).to_f32()).collect(), shape)
}

fn read(x: Matrix) -> Vec<f32> {
    x.into_data().iter().collect()
}

#[track_caller]
fn assert_as_on_the_cpu<const N: usize>(
    device: &Device,
    shapes: [[usize; 2]; N],
    layer: impl Fn([Matrix; N]) -> Matrix,
) {
    let rng = &mut Seed::new(0).stream();
    let inputs = shapes.map(|shape| random(rng, shape));
    let results = |device: &Device, dtype| {
        let matrix = |data| Matrix::from_data(data, &device.tensors()).cast(dtype);
        let leaves = inputs.clone().map(|data| matrix(data).autodiff().require_grad());
        let y = layer(leaves.clone());
        let slope = matrix(random(&mut Seed::new(1).stream(), y.dims()));
        let found = (y.clone() * slope).sum().backward();
        let gradients = leaves.map(|x| x.grad(&found).expect("every input matters"));
        assert!(gradients.iter().chain([&y]).all(|x| x.dtype() == dtype));
        Vec::from_iter([y].into_iter().chain(gradients).map(read))
    };
    let expected = results(&Device::cpu(), DType::F32);
    for (dtype, tolerance) in types(device) {
        for (which, (found, expected)) in results(device, dtype).iter().zip(&expected).enumerate() {
            let most = tolerance * expected.iter().fold(1.0, |most, x| x.abs().max(most));
            let wrong =
                found.iter().zip(expected).find(|&(a, b)| a.is_nan() || (a - b).abs() > most);
            assert_eq!(
                (found.len(), wrong),
                (expected.len(), None),
                "result {which} of {shapes:?}, {dtype:?}"
            );
        }
    }
}

fn products_match_the_cpu(device: &Device) {
    // Odd sizes; a decoding step's few rows; and too many rows for that kernel.
    let large = (!device.is_software()).then_some([1100, 96, 2048]);
    for [rows, inputs, outputs] in [[3, 7, 5], [37, 352, 70]].into_iter().chain(large) {
        let (x, w) = ([rows, inputs], [outputs, inputs]);
        assert_as_on_the_cpu(device, [x, w], |[x, w]| layers::linear(x, w));
        assert_as_on_the_cpu(device, [x, w, [1, outputs]], |[x, w, b]| layers::affine(x, w, b));
    }
}

fn row_layers_match_the_cpu(device: &Device) {
    let rng = &mut Seed::new(2).stream();
    for [rows, heads, head] in [[1, 3, 6], [70, 2, 48], [5, 1, 2400]] {
        let x = [rows, heads * head];
        assert_as_on_the_cpu(device, [x, x], |[g, u]| layers::swiglu(g * 64, u));
        assert_as_on_the_cpu(device, [x, x], |[g, u]| layers::swiglu(g, u));
        assert_as_on_the_cpu(device, [x, [1, head]], |[x, w]| layers::rms_norm(x, w, 0.01));
        let picks = Vec::from_iter((0..40).map(|_| rng.random_range(0..rows as u32)));
        assert_as_on_the_cpu(device, [x], |[x]| layers::rows(x, &picks));
        let turns = random(rng, [rows, head]);
        assert_as_on_the_cpu(device, [x], |[x]| {
            let turns = Matrix::from_data(turns.clone(), &x.device().without_autodiff());
            layers::rope(x, turns)
        });
    }
}

fn attention_matches_the_cpu(device: &Device) {
    let rng = &mut Seed::new(3).stream();
    // Tiles of one query are a decoding step's. Nobody sees the last key.
    for [tile, kv_heads, group, head] in
        [[32, 2, 3, 8], [1, 2, 3, 8], [32, 1, 1, 64], [1, 1, 40, 16]]
    {
        let (queries, keys) = (70, 101);
        let tiles = Vec::from_iter((0..queries).step_by(tile).map(|start| {
            let keys = Vec::from_iter((0..keys as u32 - 1).filter(|&key| key == 0 || rng.random()));
            let seen_by =
                keys.iter().map(|&key| if key == 0 { !0 } else { rng.random() }).collect();
            Tile { queries: start..queries.min(start + tile), keys, seen_by }
        }));
        let (q, kv) = ([queries, kv_heads * group * head], [keys, kv_heads * head]);
        assert_as_on_the_cpu(device, [q, kv, kv], |[q, k, v]| {
            layers::attention(q, k, v, head, &Arc::new(Plan::new(tiles.clone())))
        });
    }
}

/// In bf16, a running sum of ones stops at 256.
fn a_row_picked_often_keeps_all_of_its_gradient(device: &Device) {
    for (dtype, _) in types(device) {
        let table = Matrix::ones([2, 1], (&device.tensors(), dtype)).autodiff().require_grad();
        let found = layers::rows(table.clone(), &[1; 1024]).sum().backward();
        assert_eq!(read(table.grad(&found).unwrap()), [0.0, 1024.0]);
    }
}

fn draws_match_the_cpu(device: &Device) {
    let rng = &mut Seed::new(4).stream();
    let width = 700;
    let mut logits = Vec::from_iter(random(rng, [3, width]).iter::<f32>());
    logits[width + 600..2 * width].fill(f32::NEG_INFINITY);
    logits[2 * width + 5] = f32::NAN;
    let uniforms = (0..40).map(|_| rng.random()).chain([0.0, 1.0_f64.next_down()]);
    let choices = Vec::from_iter(uniforms.flat_map(|uniform| {
        let among = [None, Some(vec![5, 650, 17])];
        (0..6).map(move |i| Choice { row: i / 2, among: among[i % 2].clone(), uniform })
    }));
    let draw = |device: &Device, dtype| {
        let logits =
            Matrix::from_data(TensorData::new(logits.clone(), [3, width]), &device.tensors());
        layers::draw(logits.cast(dtype), &choices, 0.7).unwrap()
    };
    let expected = draw(&Device::cpu(), DType::F32);
    for (dtype, _) in types(device) {
        for (found, expected) in draw(device, dtype).into_iter().zip(&expected) {
            assert_eq!(found.map(|(option, _)| option), expected.map(|(option, _)| option));
            assert!(found.zip(*expected).is_none_or(|(a, b)| (a.1 - b.1).abs() < 1e-5));
        }
    }
}
