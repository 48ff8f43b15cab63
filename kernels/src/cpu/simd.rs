//! Vector functions that pulp lacks.

use pulp::Simd;

/// `e^x` within about 1 ulp. It is 0 below -86.9, so never subnormal, and NaN passes through.
///
/// With `x = n ln 2 + r` and `|r| ≤ ln 2 / 2`, this is `2^(n - 1)` times a polynomial for `2 e^r`.
/// The spare factor of two keeps the power finite up to the largest f32.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits; 126 is the bias.
    const ROUND: f32 = 12_582_912.0 + 126.0;
    // ln 2 in two parts, the first so short that its product with `n` is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    // Moshier's minimax coefficients (Cephes `expf`), highest power first.
    const SERIES: [f32; 8] =
        [1.987_569_1e-4, 1.398_199_9e-3, 8.333_452e-3, 4.166_579_6e-2, 0.166_666_66, 0.5, 1.0, 1.0];

    let ceiling = simd.splat_f32s(89.0);
    let x = simd.select_f32s(simd.less_than_f32s(ceiling, x), ceiling, x);
    let round = simd.splat_f32s(ROUND);
    let biased = simd.mul_add_e_f32s(x, simd.splat_f32s(std::f32::consts::LOG2_E), round);
    let n = simd.sub_f32s(biased, round);
    let r = simd.mul_add_e_f32s(n, simd.splat_f32s(-LN_2[0]), x);
    let r = simd.mul_add_e_f32s(n, simd.splat_f32s(-LN_2[1]), r);

    let mut series = simd.splat_f32s(2.0 * SERIES[0]);
    for coefficient in &SERIES[1..] {
        series = simd.mul_add_e_f32s(series, r, simd.splat_f32s(2.0 * coefficient));
    }
    let power = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(biased), simd.splat_u32s(23));
    let y = simd.mul_f32s(series, simd.transmute_f32s_u32s(power));
    simd.select_f32s(simd.less_than_f32s(x, simd.splat_f32s(-86.9)), simd.splat_f32s(0.0), y)
}

/// A vector that starts with `tail`, which must be shorter than one, and ends in `fill`.
#[inline(always)]
pub(crate) fn load_or<S: Simd>(simd: S, tail: &[f32], fill: f32) -> S::f32s {
    let loaded = simd.mask_between_m32s(0, tail.len() as u32).mask();
    simd.select_f32s(loaded, simd.partial_load_f32s(tail), simd.splat_f32s(fill))
}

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
