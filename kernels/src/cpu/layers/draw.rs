//! Draws one option from the softmax of its logits.

use super::vectorised;
use crate::cpu::simd::{exp, load_or};

/// The draw first finds a block of this many options by the blocks' sums, and then looks inside it.
const BLOCK: usize = 256;

/// The option at which the cumulative probability passes `uniform`, and its log-probability. `None`
/// if the logits have a NaN or +∞, or are all −∞.
pub fn draw(logits: &[f32], temperature: f32, uniform: f64) -> Option<(usize, f32)> {
    let peak = peak(logits);
    let mut weights = [0.0; BLOCK];
    let sums: Vec<_> =
        logits.chunks(BLOCK).map(|block| weigh(block, peak, temperature, &mut weights)).collect();
    let total: f64 = sums.iter().copied().map(f64::from).sum();
    if total.is_nan() {
        return None;
    }
    let (block, left) = pass(&sums, uniform * total)?;
    let logits = logits.chunks(BLOCK).nth(block)?;
    weigh(logits, peak, temperature, &mut weights);
    let (index, _) = pass(&weights[..logits.len()], left)?;
    Some((block * BLOCK + index, (f64::from(weights[index]) / total).ln() as f32))
}

/// The weight at which the running sum passes `mark`, and how far into it the mark lies. If
/// rounding leaves the mark beyond the end, the last weight that is not zero.
fn pass(weights: &[f32], mut mark: f64) -> Option<(usize, f64)> {
    let mut found = None;
    for (index, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
        found = Some((index, mark));
        mark -= f64::from(weight);
        if mark < 0.0 {
            break;
        }
    }
    found
}

fn peak(logits: &[f32]) -> f32 {
    vectorised!(|simd, logits: &'a [f32]| -> f32 {
        let (whole, rest) = S::as_simd_f32s(logits);
        let mut peak = load_or(simd, rest, f32::NEG_INFINITY);
        for &x in whole {
            peak = simd.max_f32s(peak, x);
        }
        simd.reduce_max_f32s(peak)
    })
}

/// Sets `weights` to `e^((x − peak) / temperature)`, and returns their sum.
fn weigh(logits: &[f32], peak: f32, temperature: f32, weights: &mut [f32; BLOCK]) -> f32 {
    let end = logits.len().next_multiple_of(16);
    weights[..logits.len()].copy_from_slice(logits);
    weights[logits.len()..end].fill(f32::NEG_INFINITY);
    let weights = &mut weights[..end];
    vectorised!(|simd, weights: &'a mut [f32], peak: f32, temperature: f32| -> f32 {
        let (peak, temperature) = (simd.splat_f32s(peak), simd.splat_f32s(temperature));
        let mut sum = simd.splat_f32s(0.0);
        for x in S::as_mut_simd_f32s(weights).0 {
            *x = exp(simd, simd.div_f32s(simd.sub_f32s(*x, peak), temperature));
            sum = simd.add_f32s(sum, *x);
        }
        simd.reduce_sum_f32s(sum)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draw_follows_the_tempered_softmax() {
        // At temperature 0.5 the weights are 1, 0 and 9.
        let logits = [0.0, f32::NEG_INFINITY, 3.0_f32.ln()];
        for (uniform, choice, p) in [(0.0, 0, 0.1_f32), (0.099, 0, 0.1), (0.101, 2, 0.9)] {
            let (got, log_prob) = draw(&logits, 0.5, uniform).unwrap();
            assert_eq!(got, choice);
            assert!((log_prob - p.ln()).abs() < 1e-6);
        }
    }

    #[test]
    fn each_option_of_many_blocks_has_its_share_of_the_unit_interval() {
        let mut logits: Vec<_> = (0..700).map(|i| (i * 37 % 11) as f32 / 4.0).collect();
        logits.extend([f32::NEG_INFINITY; 300]);
        let weights: Vec<_> = logits[..700].iter().map(|&x| f64::from(x).exp()).collect();
        let (total, mut before) = (weights.iter().sum::<f64>(), 0.0);
        for (option, weight) in weights.iter().enumerate() {
            let (got, log_prob) = draw(&logits, 1.0, (before + weight / 2.0) / total).unwrap();
            assert_eq!(got, option);
            assert!((f64::from(log_prob) - (weight / total).ln()).abs() < 1e-5);
            before += weight;
        }
        assert_eq!(draw(&logits, 1.0, 1.0_f64.next_down()).unwrap().0, 699);
    }

    #[test]
    fn logits_that_are_not_finite_give_no_option() {
        for logits in [[0.0, f32::NAN], [f32::INFINITY, 0.0], [f32::NEG_INFINITY; 2]] {
            assert_eq!(draw(&logits, 1.0, 0.0), None);
        }
    }
}
