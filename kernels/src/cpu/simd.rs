//! Vector functions that pulp lacks.

use bytemuck::Pod;
use pulp::Simd;

/// The f32 in a cache line.
#[cfg(feature = "matmul")]
pub(super) const LINE: usize = 16;

/// Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
const ROUND: f32 = 12_582_912.0;

/// `e^x` within about 1 ulp. It is 0 below -86.9, so never subnormal, and NaN passes through.
///
/// With `x = n ln 2 + r` and `|r| ≤ ln 2 / 2`, this is `2^(n - 1)` times a polynomial for `2 e^r`.
/// The spare factor of two keeps the power finite up to the largest f32.
#[inline(always)]
#[allow(dead_code, reason = "it serves the layers, which are optional")]
pub(crate) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // ln 2 in two parts, the first so short that its product with `n` is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    // Moshier's minimax coefficients (Cephes `expf`), highest power first.
    const SERIES: [f32; 8] =
        [1.987_569_1e-4, 1.398_199_9e-3, 8.333_452e-3, 4.166_579_6e-2, 0.166_666_66, 0.5, 1.0, 1.0];

    let ceiling = simd.splat_f32s(89.0);
    let x = simd.select_f32s(simd.less_than_f32s(ceiling, x), ceiling, x);
    let round = simd.splat_f32s(ROUND + 126.0);
    let biased = simd.mul_add_e_f32s(x, simd.splat_f32s(std::f32::consts::LOG2_E), round);
    let n = simd.sub_f32s(biased, round);
    let r = simd.mul_add_e_f32s(n, simd.splat_f32s(-LN_2[0]), x);
    let r = simd.mul_add_e_f32s(n, simd.splat_f32s(-LN_2[1]), r);

    let mut series = simd.splat_f32s(2.0 * SERIES[0]);
    for coefficient in &SERIES[1..] {
        series = simd.mul_add_e_f32s(series, r, simd.splat_f32s(2.0 * coefficient));
    }
    let y = simd.mul_f32s(series, power_of_two(simd, biased));
    simd.select_f32s(simd.less_than_f32s(x, simd.splat_f32s(-86.9)), simd.splat_f32s(0.0), y)
}

/// `2^x` within 2 ulp for `x` from -126 to 127, in half the instructions of [`exp`]. NaN passes
/// through, and any other `x` gives nonsense.
#[inline(always)]
pub(super) fn exp2_in_range<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // The least relative error from `2^r` on `|r| ≤ 1/2` among quintics that are exact at 0.
    #[allow(clippy::approx_constant, reason = "the fit is near ln 2, and not equal to it")]
    const SERIES: [f32; 6] =
        [1.326_472_7e-3, 9.671_513e-3, 5.550_733_6e-2, 0.240_222_42, 0.693_147, 1.0];

    let round = simd.splat_f32s(ROUND + 127.0);
    let biased = simd.add_f32s(x, round);
    let r = simd.sub_f32s(x, simd.sub_f32s(biased, round));
    let mut series = simd.splat_f32s(SERIES[0]);
    for &coefficient in &SERIES[1..] {
        series = simd.mul_add_e_f32s(series, r, simd.splat_f32s(coefficient));
    }
    simd.mul_f32s(series, power_of_two(simd, biased))
}

/// Moves the low bits of `biased` into the exponent field.
#[inline(always)]
fn power_of_two<S: Simd>(simd: S, biased: S::f32s) -> S::f32s {
    let bits = simd.transmute_u32s_f32s(biased);
    simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(23)))
}

/// Asks for the memory 4 KiB past `at`. An x86 processor's own prefetcher stops at each page, and
/// a loop that is busy with arithmetic would wait there.
#[inline(always)]
pub(super) fn prefetch_next_page<T>(at: *const T) {
    prefetch(at.wrapping_byte_add(4096));
}

/// Asks for the cache line of `at`, which may be any address.
#[inline(always)]
pub(super) fn prefetch<T>(at: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(at.cast());
    }
    let _ = at;
}

/// A vector whose lanes are `narrow`, each converted to a `Lane`. It compiles to one load.
#[inline(always)]
pub(super) fn widen<T: Copy, Lane: From<T> + Pod, Vector: Pod>(narrow: &[T]) -> Vector {
    let mut wide = [Vector::zeroed()];
    for (lane, &x) in bytemuck::cast_slice_mut::<_, Lane>(&mut wide).iter_mut().zip(narrow) {
        *lane = x.into();
    }
    wide[0]
}

/// A vector that starts with `tail`, which must be shorter than one, and ends in `fill`.
#[inline(always)]
pub(crate) fn load_or<S: Simd>(simd: S, tail: &[f32], fill: f32) -> S::f32s {
    let loaded = simd.mask_between_m32s(0, tail.len() as u32).mask();
    simd.select_f32s(loaded, simd.partial_load_f32s(tail), simd.splat_f32s(fill))
}

/// Runs a fresh operation on this processor's widest vectors, and on the narrower ones of others.
#[cfg(test)]
macro_rules! on_every_width {
    ($operation:expr, $then:expr) => {{
        use pulp::Simd;

        $then(pulp::Arch::new().dispatch($operation));
        $then(pulp::Scalar.vectorize($operation));
        $then(pulp::Scalar128b.vectorize($operation));
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = pulp::x86::V3::try_new() {
            $then(Simd::vectorize(avx2, $operation));
        }
    }};
}
#[cfg(test)]
pub(super) use on_every_width;

#[cfg(test)]
mod tests {
    use pulp::{Arch, Scalar, WithSimd};

    use super::*;

    struct Exp(f32);

    impl WithSimd for Exp {
        type Output = f32;

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> f32 {
            bytemuck::cast_slice(&[exp(simd, simd.splat_f32s(self.0))])[0]
        }
    }

    fn on_each_instruction_set(x: f32) -> [f32; 2] {
        [Arch::new().dispatch(Exp(x)), Exp(x).with_simd(Scalar)]
    }

    #[test]
    fn exp_is_within_an_ulp_of_the_rounded_value() {
        for step in -868_000..887_200 {
            let x = step as f32 * 1e-4;
            let exact = f64::from(x).exp() as f32;
            for y in on_each_instruction_set(x) {
                assert!(y.to_bits().abs_diff(exact.to_bits()) <= 1, "exp({x}) = {y}, not {exact}");
            }
        }
    }

    #[test]
    fn exp2_is_within_two_ulp_of_the_rounded_value() {
        for step in -1_260_000..=1_270_000 {
            let x = step as f32 / 1e4;
            let (y, exact) = (exp2_in_range(Scalar, x), f64::from(x).exp2() as f32);
            assert!(y.to_bits().abs_diff(exact.to_bits()) <= 2, "exp2({x}) = {y}, not {exact}");
        }
    }

    #[test]
    fn exp_handles_the_ends_of_its_range() {
        for x in [-87.0, -1e4, f32::MIN, f32::NEG_INFINITY] {
            assert_eq!(on_each_instruction_set(x), [0.0; 2]);
        }
        for x in [88.73, 1e4, f32::MAX, f32::INFINITY] {
            assert_eq!(on_each_instruction_set(x), [f32::INFINITY; 2]);
        }
        assert_eq!(on_each_instruction_set(0.0), [1.0; 2]);
        assert!(on_each_instruction_set(f32::NAN).iter().all(|y| y.is_nan()));
    }
}
