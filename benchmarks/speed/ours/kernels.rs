//! The kernels, through the calls that programs make.

use benchmarks::{log_prob_step, loss};
use core_compute::Device;
use core_compute::advantage::{self, Episodes};
use core_compute::log_prob::{self, Targets};
use core_compute::marginals::{Orders, from_orders};
use core_compute::tensor::{DType, Tensor, TensorData};
use lm::Precision;
use shapley::knn::{self, Rows};

use super::{answer, timed};
use crate::Result;
use crate::inputs::read;
use crate::side::{Order, Round};

/// A long result is checked at about this many evenly spaced places.
const PLACES: usize = 4096;

fn sampled<T: Copy + Into<f64>>(x: &[T]) -> Vec<f64> {
    x.iter().step_by((x.len() / PLACES) | 1).map(|&x| x.into()).collect()
}

fn sampled_tensor<const D: usize>(x: Tensor<D>) -> Vec<f64> {
    let data = x.into_data();
    data.iter::<f64>().step_by((data.num_elements() / PLACES) | 1).collect()
}

fn leaf(order: &Order, device: &Device, name: &str, shape: [usize; 2]) -> Result<Tensor<2>> {
    let data = TensorData::new(read::<f32>(&order.folder, name)?, shape);
    let dtype = if order.side.precision == Precision::Bf16 { DType::BF16 } else { DType::F32 };
    Ok(Tensor::<2>::from_data(data, &device.tensors()).cast(dtype).autodiff().require_grad())
}

pub(super) fn log_prob(order: &Order, device: &Device, shape: [usize; 2]) -> Result<()> {
    let (logits, tokens) = (leaf(order, device, "logits", shape)?, read(&order.folder, "tokens")?);
    let (out, grad) = log_prob_step(&logits, &tokens);
    let check = [sampled_tensor(out.log_prob), sampled_tensor(out.entropy), sampled_tensor(grad)];
    // The logits are read twice, and their gradient is written.
    let bytes = (3 * shape[0] * shape[1] * logits.dtype().size()) as f64;
    let needs = Round { bytes, ..Round::default() };
    answer(check.concat(), || timed(device, &needs, || Ok(log_prob_step(&logits, &tokens))))
}

pub(super) fn from_hidden(order: &Order, device: &Device, sizes: [usize; 3]) -> Result<()> {
    let [rows, vocabulary, width] = sizes;
    let hidden = leaf(order, device, "hidden", [rows, width])?;
    let output = leaf(order, device, "output", [vocabulary, width])?;
    let tokens = read(&order.folder, "tokens")?;
    let step = || {
        let out = log_prob::from_hidden(hidden.clone(), output.clone(), &Targets::new(&tokens))?;
        let mut found = loss(&out).backward();
        let grads = [&hidden, &output].map(|x| x.grad_remove(&mut found).expect("a leaf"));
        Ok((out, grads))
    };
    let check = step().map(|(out, grads)| {
        [[out.log_prob, out.entropy].map(sampled_tensor), grads.map(sampled_tensor)]
    });
    // Four products: the backward pass computes the logits again.
    let needs =
        Round { operations: (4 * 2 * rows * vocabulary * width) as f64, ..Round::default() };
    answer(check?.concat().concat(), || timed(device, &needs, step))
}

pub(super) fn gae(order: &Order, device: &Device, [rows, len]: [usize; 2]) -> Result<()> {
    let (rewards, values) = (read(&order.folder, "rewards")?, read(&order.folder, "values")?);
    let mask: Vec<_> = read::<u8>(&order.folder, "mask")?.iter().map(|&on| on == 1).collect();
    let offsets: Vec<_> = (0..=rows).map(|row| row * len).collect();
    let episodes = Episodes { rewards: &rewards, values: &values, mask: &mask, offsets: &offsets };
    let step = || Ok(advantage::gae(device, &episodes, 0.99, 0.95)?);
    let check = step().map(|out| [sampled(&out.advantages), sampled(&out.targets)].concat());
    // Two f32 and a mask are read, and two f32 are written.
    let needs = Round { bytes: (17 * rows * len) as f64, ..Round::default() };
    answer(check?, || timed(device, &needs, step))
}

pub(super) fn marginals(order: &Order, device: &Device, players: usize) -> Result<()> {
    let orders = read(&order.folder, "orders")?;
    let utilities: Vec<f64> =
        read::<f32>(&order.folder, "utilities")?.into_iter().map(f64::from).collect();
    let step = || Ok(from_orders(device, &Orders { players, orders: &orders }, &utilities)?);
    let check = step().map(|sums| [sums.sum, sums.squares].concat());
    let needs =
        Round { bytes: (4 * orders.len() + 8 * utilities.len()) as f64, ..Round::default() };
    answer(check?, || timed(device, &needs, step))
}

pub(super) fn knn(order: &Order, device: &Device, [rows, width]: [usize; 2]) -> Result<()> {
    let (features, labels) =
        (read::<f32>(&order.folder, "features")?, read::<u32>(&order.folder, "tokens")?);
    let train = Rows { features: &features[..rows * width], labels: &labels[..rows] };
    let valid = Rows { features: &features[rows * width..], labels: &labels[rows..] };
    let step = || Ok(knn::value(train, valid, 5)?);
    // A difference, a product and a sum for each feature of each pair. The sorts are not counted.
    let needs = Round { operations: (3 * rows * valid.features.len()) as f64, ..Round::default() };
    let check: Result<_> = step();
    answer(check?.values, || timed(device, &needs, step))
}
