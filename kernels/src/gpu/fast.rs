//! Which fast paths a device may take. Each is compared with its portable twin on that device before
//! its first use. One that differs is not used again, and a warning says so.
//!
//! The comparison uses a small problem. cuBLASLt picks a kernel for each shape, so that cannot cover
//! them all, and `ragen check-device` also tries the shapes of real models.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cubecl::prelude::*;

use super::{Failure, Matrix};

/// A runtime's name, and a device's kind and number in it.
type Identity = (&'static str, u16, u16);

fn identity(client: &Client) -> Identity {
    let device = client.service_id().device;
    (client.name(), device.type_id, device.index_id)
}

struct Verdict {
    device: Identity,
    path: &'static str,
    /// Tells apart the forms of a path that are checked one by one.
    form: [usize; 2],
    refusal: Option<String>,
}

fn verdicts() -> MutexGuard<'static, Vec<Verdict>> {
    static VERDICTS: Mutex<Vec<Verdict>> = Mutex::new(Vec::new());
    VERDICTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether this form of `path` passes `check`, which runs once for a device.
pub fn trusted(
    client: &Client,
    path: &'static str,
    form: [usize; 2],
    check: impl FnOnce() -> Result<(), Failure>,
) -> bool {
    let key = (identity(client), path, form);
    if let Some(verdict) = verdicts().iter().find(|v| (v.device, v.path, v.form) == key) {
        return verdict.refusal.is_none();
    }
    judge(client, path, form, check())
}

/// Records the outcome of a check. One that found no memory proves nothing, and is made again.
pub(super) fn judge(
    client: &Client,
    path: &'static str,
    form: [usize; 2],
    outcome: Result<(), Failure>,
) -> bool {
    let refusal = match outcome {
        Ok(()) => None,
        Err(Failure::OutOfMemory) => return false,
        Err(Failure::Other(reason)) => Some(format!("not using {path}: {reason}")),
    };
    if let Some(refusal) = refusal.as_ref().filter(|_| !is_refused(client, path)) {
        eprintln!("warning: {refusal}; a slower form runs in its place");
    }
    let passed = refusal.is_none();
    verdicts().push(Verdict { device: identity(client), path, form, refusal });
    passed
}

pub(super) fn is_refused(client: &Client, path: &str) -> bool {
    let device = identity(client);
    verdicts().iter().any(|v| (v.device, v.path) == (device, path) && v.refusal.is_some())
}

/// A sentence for each fast path that this device has been refused so far.
pub fn refusals(client: &Client) -> Vec<String> {
    let device = identity(client);
    verdicts().iter().filter(|v| v.device == device).filter_map(|v| v.refusal.clone()).collect()
}

/// Fails if an entry differs from the twin's by more than `share` of the twin's largest.
pub fn compare(found: &[f32], twin: &[f32], share: f32) -> Result<(), Failure> {
    let most = share * twin.iter().fold(0.0, |most, x| x.abs().max(most));
    match found.iter().zip(twin).find(|&(a, b)| (a - b).is_nan() || (a - b).abs() > most) {
        Some((a, b)) => Err(Failure::Other(format!("it gives {a} where its twin gives {b}"))),
        None => Ok(()),
    }
}

/// A matrix of numbers between −1 and 1 that follow no pattern, and differ with `seed`.
pub fn noise(client: &Client, seed: u32, shape: [usize; 2], dtype: ElemType) -> Matrix {
    let next = |x: &u32| Some(x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let states = std::iter::successors(Some(seed.wrapping_mul(0x9e37_79b9)), next);
    let numbers = states.map(|x| x as i32 as f32 / i32::MAX as f32).take(shape[0] * shape[1]);
    Matrix::new(client, numbers.collect(), shape, dtype)
}
