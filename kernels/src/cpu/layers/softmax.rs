//! The weights that a sampler draws from.

use super::{load, store, vectorised};
use crate::cpu::simd::exp;

/// Replaces each logit by `e^((x − max) / temperature)`: its probability, up to a common factor.
pub fn weights(logits: &mut [f32], temperature: f32) {
    let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    vectorised!(|simd, logits: &'a mut [f32], peak: f32, temperature: f32| {
        let (peak, temperature) = (simd.splat_f32s(peak), simd.splat_f32s(temperature));
        for chunk in logits.chunks_mut(S::F32_LANES) {
            let shifted = simd.sub_f32s(load(simd, chunk), peak);
            store(simd, chunk, exp(simd, simd.div_f32s(shifted, temperature)));
        }
    });
}
