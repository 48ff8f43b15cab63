//! Packs and unpacks [quantised](crate::quantised) weights.

use half::bf16;
use pulp::Arch;
use rayon::prelude::*;

use super::TASK;
use crate::cpu::matmul::round;
use crate::cpu::pieces::written;
use crate::quantised::{BLOCK, Bits};

const HALF: usize = BLOCK / 2;

/// Rounds each weight to its nearest code. The lowest code has no opposite, so it goes to the
/// weight of the largest size, whichever sign that has.
pub fn pack(weights: &[f32], bits: Bits) -> Vec<u32> {
    let (words, middle) = (bits.words() - 1, (1 << (bits as u32 - 1)) as f32);
    let mut packed = vec![0; weights.len().div_ceil(BLOCK) * bits.words()];
    packed.par_chunks_mut(bits.words()).zip(weights.par_chunks(BLOCK)).for_each(|(out, block)| {
        for (half, weights) in block.chunks(HALF).enumerate() {
            // A NaN counts as the largest, so that damaged weights stay so.
            let extreme = weights.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs()));
            let scale = bf16::from_f32(extreme.unwrap_or_default() / -middle);
            out[0] |= u32::from(scale.to_bits()) << (16 * half);
            for (i, weight) in (half * HALF..).zip(weights) {
                let code = (weight / scale.to_f32() + middle + 0.5).min(2.0 * middle - 1.0);
                out[1 + i % words] |= (code as u32) << (bits as usize * (i / words));
            }
        }
    });
    packed
}

/// The first `len` weights.
pub fn unpack(packed: &[u32], bits: Bits, len: usize) -> Vec<f32> {
    unpack_as(packed, bits, len, |weight| weight)
}

/// The same, as the bits of brain floats.
pub fn unpack_bf16(packed: &[u32], bits: Bits, len: usize) -> Vec<u16> {
    unpack_as(packed, bits, len, round)
}

fn unpack_as<T: bytemuck::Pod + Send>(
    packed: &[u32],
    bits: Bits,
    len: usize,
    convert: impl Fn(f32) -> T + Sync,
) -> Vec<T> {
    let mut weights = written(len.next_multiple_of(BLOCK), TASK, |span, out| {
        let blocks = packed[span.start / BLOCK * bits.words()..].chunks_exact(bits.words());
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for (out, block) in out.as_chunks_mut().0.iter_mut().zip(blocks) {
                    match bits {
                        Bits::Four => unpack_block::<T, 8>(block, out, &convert),
                        Bits::Eight => unpack_block::<T, 16>(block, out, &convert),
                    }
                }
            },
        );
    });
    weights.truncate(len);
    weights
}

#[inline(always)]
fn unpack_block<T, const WORDS: usize>(
    block: &[u32],
    out: &mut [T; BLOCK],
    convert: impl Fn(f32) -> T,
) {
    let (bits, scales) = (WORDS / 2, [block[0] << 16, block[0] & 0xffff_0000].map(f32::from_bits));
    let words: &[u32; WORDS] = block[1..].try_into().expect("a whole block");
    for (place, out) in out.as_chunks_mut::<WORDS>().0.iter_mut().enumerate() {
        for (out, word) in out.iter_mut().zip(words) {
            let code = (word >> (bits * place) & ((1 << bits) - 1)) as i32 - (1 << (bits - 1));
            *out = convert(code as f32 * scales[place * WORDS / HALF]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_weight_comes_back_within_half_a_step_of_its_own_block() {
        // The halves differ in size a hundredfold, one is all zeros, and the last is cut short.
        let size = |i: usize| [1.0, 0.01, 0.0, 100.0, 3.0][i / HALF];
        let weights = Vec::from_iter((0..150).map(|i| size(i) * (i as f32 * 1.7).sin()));
        for (bits, steps) in [(Bits::Four, 8.0), (Bits::Eight, 128.0)] {
            let packed = pack(&weights, bits);
            let unpacked = unpack(&packed, bits, weights.len());
            assert_eq!(packed.len(), 3 * bits.words());
            let errors = weights.iter().zip(&unpacked).map(|(weight, back)| (weight - back).abs());
            let errors =
                Vec::from_iter(errors.enumerate().map(|(i, error)| (error, size(i) / steps)));
            // Only the side that lacks a code for the extreme can be a whole step off.
            assert!(errors.iter().all(|&(error, step)| error <= 1.5 * step));
            assert!(errors.iter().filter(|&&(error, step)| error > 0.51 * step).count() < 25);
            let halved = unpack_bf16(&packed, bits, weights.len());
            assert_eq!(halved, crate::cpu::matmul::to_bf16(&unpacked));
        }
        assert!(unpack(&pack(&[1.0, f32::NAN], Bits::Four), Bits::Four, 2)[1].is_nan());
    }
}
