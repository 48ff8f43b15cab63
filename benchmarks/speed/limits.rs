//! What the device can do at best: its copy bandwidth, and its rate of matrix products.

use std::time::Instant;

use benchmarks::uniform;
use core_compute::Device;
use core_compute::layers::{Matrix, linear};
use core_compute::tensor::{DType, TensorData};
use lm::Precision;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::side::Round;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Limits {
    /// Bytes read and written in a second, far outside the caches.
    pub bandwidth: f64,
    /// Operations in a second on large square matrices, in f32 and in bf16.
    pub rates: [f64; 2],
}

impl Limits {
    /// Takes the best of several tries. `divisor` shrinks the work.
    pub(crate) fn measure(device: &Device, divisor: usize) -> Result<Self> {
        let tensors = device.tensors();
        let best = |amount: usize, work: &mut dyn FnMut()| {
            let mut rate = 0.0_f64;
            for _ in 0..8 {
                let start = Instant::now();
                work();
                tensors.sync()?;
                rate = rate.max(amount as f64 / start.elapsed().as_secs_f64());
            }
            Result::Ok(rate)
        };
        let len = (1 << 27) / divisor;
        let bandwidth = if device.is_cpu() {
            let (from, mut to) = (vec![1_f32; len], vec![0_f32; len]);
            best(8 * len, &mut || {
                let pieces = to.par_chunks_mut(len / 8).zip(from.par_chunks(len / 8));
                pieces.for_each(|(to, from)| std::hint::black_box(to).copy_from_slice(from));
            })?
        } else {
            let (from, mut kept) = (Matrix::ones([len / 1024, 1024], &tensors), None);
            best(8 * len, &mut || kept = Some(from.clone() + 1.0))?
        };

        let side = if device.is_cpu() { 1536 } else { 8192 } / divisor;
        let x = TensorData::new(uniform("square", side * side, 1.0), [side, side]);
        let x = Matrix::from_data(x, &tensors);
        let rate = |dtype| {
            let weight = x.clone().cast(dtype);
            let (input, mut kept) = (if device.is_cpu() { &x } else { &weight }, None);
            best(2 * side.pow(3), &mut || kept = Some(linear(input.clone(), weight.clone())))
        };
        let short = if has_bf16(device) { DType::BF16 } else { DType::F32 };
        Ok(Self { bandwidth, rates: [rate(DType::F32)?, rate(short)?] })
    }

    /// A round's share of the limit that it comes nearest to, and that limit's name.
    pub(crate) fn share(&self, round: &Round, precision: Precision) -> (f64, &'static str) {
        let copy = round.bytes / self.bandwidth / round.seconds;
        let rate = self.rates[usize::from(precision == Precision::Bf16)];
        let matmul = round.operations / rate / round.seconds;
        if copy > matmul { (copy, "copy") } else { (matmul, "matmul") }
    }
}

pub(crate) fn has_bf16(device: &Device) -> bool {
    device.is_cpu() || device.supports_bf16()
}
