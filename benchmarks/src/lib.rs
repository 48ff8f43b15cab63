//! Work that the criterion benchmarks and the comparisons with peers share.

use core_compute::log_prob::{LogProbs, Targets, from_logits};
use core_compute::tensor::{Tensor, TensorData};
use core_compute::{Device, Seed};
use rand::RngExt;

/// Seeded numbers, uniform in `-bound..bound`.
pub fn uniform(name: &str, len: usize, bound: f32) -> Vec<f32> {
    let mut rng = Seed::new(0).named(name).stream();
    (0..len).map(|_| rng.random_range(-bound..bound)).collect()
}

/// A seeded token for each row.
pub fn tokens(rows: usize, vocabulary: usize) -> Vec<u32> {
    let mut rng = Seed::new(0).named("tokens").stream();
    (0..rows).map(|_| rng.random_range(0..vocabulary as u32)).collect()
}

/// A matrix whose gradient is wanted.
pub fn leaf(device: &Device, values: Vec<f32>, shape: [usize; 2]) -> Tensor<2> {
    Tensor::from_data(TensorData::new(values, shape), &device.tensors().autodiff()).require_grad()
}

/// A loss that uses both results, as a policy loss with an entropy bonus does.
pub fn loss(out: &LogProbs) -> Tensor<1> {
    out.log_prob.clone().sum() + out.entropy.clone().sum() * 0.5
}

/// Log-probability and entropy, forward and backward: the results and the gradient of [`loss`].
pub fn log_prob_step(logits: &Tensor<2>, tokens: &[u32]) -> (LogProbs, Tensor<2>) {
    let out = from_logits(logits.clone(), &Targets::new(tokens)).expect("a token for each row");
    let grad = logits.grad_remove(&mut loss(&out).backward()).expect("the logits are a leaf");
    (out, grad)
}

/// CPU seconds so far, and the peak of resident memory in MiB. The programs that time with it need Unix.
#[cfg(unix)]
pub fn usage() -> (f64, f64) {
    // SAFETY: both structs are plain integers, for which zeros are valid, and each call only
    // writes to the struct that it is given.
    let (time, usage) = unsafe {
        let (mut time, mut usage): (libc::timespec, libc::rusage) = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        (time, usage)
    };
    let per_mib = if cfg!(target_os = "macos") { 1024.0 * 1024.0 } else { 1024.0 };
    (time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64, usage.ru_maxrss as f64 / per_mib)
}
