//! Each kernel against its f64 twin, on each backend.
//!
//! A GPU's tests exist under its feature and fail if its device is absent, so they are ignored by
//! default: `cargo test --release -p starmark-tests --features wgpu -- --ignored ::wgpu::`.

/// Makes a test for each backend of each function that takes a device.
macro_rules! on_every_backend {
    ($($name:ident),+ $(,)?) => {
        mod cpu {
            $(#[test]
            fn $name() {
                super::$name(&core_compute::Device::cpu());
            })+
        }

        on_every_gpu!($($name),+);
    };
}

macro_rules! on_every_gpu {
    ($($name:ident),+ $(,)?) => {
        #[cfg(feature = "wgpu")]
        mod wgpu {
            $(#[test]
            #[ignore = "needs a wgpu adapter"]
            fn $name() {
                super::$name(&core_compute::DeviceChoice::Wgpu.open().unwrap());
            })+
        }

        #[cfg(feature = "cuda")]
        mod cuda {
            $(#[test]
            #[ignore = "needs an NVIDIA GPU, or tests/cuda-stand-in/run"]
            fn $name() {
                super::$name(&core_compute::DeviceChoice::Cuda(0).open().unwrap());
            })+
        }
    };
}

mod advantage;
mod devices;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod layers;
mod log_prob;
mod marginals;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod models;

use std::fmt::Debug;

use core_compute::{Device, Error, Seed, Stream};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand::RngExt;

/// Runs `check` on seeded cases, each with a stream for its data. A failure shrinks the case.
fn for_all<S: Strategy>(device: &Device, cases: S, check: impl Fn(S::Value, &mut Stream)) {
    let config = Config {
        cases: if device.is_cpu() { 96 } else { 24 },
        max_shrink_iters: 64,
        failure_persistence: None,
        ..Config::default()
    };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let cases = (cases, any::<u64>().no_shrink());
    let outcome = TestRunner::new_with_rng(config, rng).run(&cases, |(case, seed)| {
        check(case, &mut Seed::new(seed).stream());
        Ok(())
    });
    outcome.unwrap();
}

fn uniform(rng: &mut Stream, len: usize, bound: f32) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-bound..bound)).collect()
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&x| x.into()).collect()
}

/// Each value is within `tolerance * (1 + |expected|)`, or is the same infinity. NaN always fails.
#[track_caller]
fn assert_close<T: Copy + Into<f64>>(what: &str, found: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len(), "length of {what}");
    for (at, (found, &expected)) in found.iter().map(|&x| x.into()).zip(expected).enumerate() {
        let error = (found - expected).abs() / (1.0 + expected.abs());
        assert!(found == expected || error <= tolerance, "{what}[{at}] is {found}, not {expected}");
    }
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, Error>, naming: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(naming), "{message:?} does not say {naming:?}");
}

#[track_caller]
fn assert_same_on_any_threads<T: PartialEq + Send>(work: impl Fn() -> T + Sync) {
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let alone = on(1).install(&work);
    for threads in [2, 7] {
        assert!(on(threads).install(&work) == alone, "{threads} threads differ from one");
    }
}
