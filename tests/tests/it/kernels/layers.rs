//! The corners of a GPU's layers. `ragen check-device` compares their values and gradients.

use core_compute::layers::{self, Choice, Matrix};
use core_compute::tensor::{DType, TensorData, bf16};
use core_compute::{Device, Error, Seed, Stream};
use rand::RngExt;

use super::uniform;

on_every_gpu!(
    a_row_picked_often_keeps_all_of_its_gradient,
    a_part_that_found_no_memory_fails_the_whole,
    draws_match_the_cpu,
    logits_are_not_rounded_to_bf16
);

/// The types that models compute in here.
fn types(device: &Device) -> Vec<DType> {
    [DType::F32].into_iter().chain(device.supports_bf16().then_some(DType::BF16)).collect()
}

/// Numbers that bf16 holds exactly, so that all types get the same input.
fn random(rng: &mut Stream, shape: [usize; 2]) -> TensorData {
    let numbers = uniform(rng, shape[0] * shape[1], 2.0).into_iter();
    TensorData::new(numbers.map(|x| bf16::from_f32(x).to_f32()).collect(), shape)
}

fn read(x: Matrix) -> Vec<f32> {
    x.into_data().iter().collect()
}

fn logits_are_not_rounded_to_bf16(device: &Device) {
    for dtype in types(device) {
        let [x, w] = [[[16.0, 1.0]], [[16.0, 0.25]]]
            .map(|row| Matrix::from_floats(row, &device.tensors()).cast(dtype));
        assert_eq!(read(layers::logits(x, w)), [256.25]);
    }
}

/// Each whole here is written a part at a time, and its last part succeeds.
fn a_part_that_found_no_memory_fails_the_whole(device: &Device) {
    let ones = |shape| Matrix::ones(shape, &device.tensors());
    // Its places would overflow 32 bits.
    let huge = layers::linear(ones([70_000, 1]), ones([70_000, 1]));
    let (failed, sound) = (layers::rows(huge, &[0]), ones([1, 70_000]));

    let begun = layers::write_rows(ones([2, 70_000]), 0, failed.clone());
    assert_eq!(
        layers::fetch(layers::write_rows(begun, 1, sound.clone())).err(),
        Some(Error::OutOfMemory)
    );
    assert_eq!(layers::norm(&[failed.clone(), sound.clone()]), Err(Error::OutOfMemory));
    assert_eq!(layers::concatenated(vec![failed, sound], 1).err(), Some(Error::OutOfMemory));
}

/// In bf16, a running sum of ones stops at 256.
fn a_row_picked_often_keeps_all_of_its_gradient(device: &Device) {
    for dtype in types(device) {
        let table = Matrix::ones([2, 1], (&device.tensors(), dtype)).autodiff().require_grad();
        let found = layers::rows(table.clone(), &[1; 1024]).sum().backward();
        assert_eq!(read(table.grad(&found).unwrap()), [0.0, 1024.0]);
    }
}

fn draws_match_the_cpu(device: &Device) {
    let rng = &mut Seed::new(4).stream();
    // Three blocks of options, and in one row the last is all −∞.
    let width = 8700;
    let mut logits = Vec::from_iter(random(rng, [3, width]).iter::<f32>());
    // Few have any weight, so that rounding moves no draw to a neighbour.
    let unlikely = (0..3 * width).filter(|at| at % width % 43 != 5 && at % width != 17);
    unlikely.for_each(|at| logits[at] = f32::NEG_INFINITY);
    logits[width + 8000..2 * width].fill(f32::NEG_INFINITY);
    logits[2 * width + 5] = f32::NAN;
    let uniforms = (0..8).map(|_| rng.random()).chain([0.0, 1.0_f64.next_down()]);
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
    for dtype in types(device) {
        for (found, expected) in draw(device, dtype).into_iter().zip(&expected) {
            assert_eq!(found.map(|(option, _)| option), expected.map(|(option, _)| option));
            assert!(found.zip(*expected).is_none_or(|(a, b)| (a.1 - b.1).abs() < 1e-5));
        }
    }
}
