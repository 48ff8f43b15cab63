//! Each loss against its printed form, and each slope against the loss.

use proptest::prelude::*;

use super::*;

fn policy(log_prob: f64, advantage: f64, settings: &Loss) -> Term {
    settings.terms(&[Token { log_prob, advantage, ..Token::default() }])[0]
}

/// Away from a kink, the slopes on the two sides agree with each other and with the term's.
fn slope_is_right(term: impl Fn(f64) -> Term, x: f64) -> bool {
    let [left, right] = [-1e-7, 1e-7].map(|step| (term(x + step).loss - term(x).loss) / step);
    (left - right).abs() > 1e-4 || (term(x).slope - right).abs() < 1e-4
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn losses_equal_their_printed_forms_and_slopes_their_derivatives(
        x in -3.0..3.0_f64,
        a in -2.0..2.0_f64,
        b in -2.0..2.0_f64,
    ) {
        let (settings, ratio) = (Loss::default(), x.exp());
        let printed = (-a * ratio).max(-a * ratio.clamp(0.8, 1.28));
        let printed = if a < 0.0 { printed.min(-3.0 * a) } else { printed };
        prop_assert!((policy(x, a, &settings).loss - printed).abs() < 1e-12);
        prop_assert!(slope_is_right(|x| policy(x, a, &settings), x));

        let printed = 0.5 * (x - b).powi(2).max((x.clamp(a - 0.5, a + 0.5) - b).powi(2));
        prop_assert!((value(x, a, b, 0.5).loss - printed).abs() < 1e-12);
        prop_assert!(slope_is_right(|x| value(x, a, b, 0.5), x));
        prop_assert_eq!(value(x, a, b, f64::INFINITY).slope, x - b);

        let k3 = ((-x).exp() + x - 1.0).clamp(-10.0, 10.0);
        for (form, printed) in [(KlForm::K1, x), (KlForm::Abs, x.abs()), (KlForm::K2, x * x / 2.0), (KlForm::K3, k3)] {
            prop_assert!((kl(form, x).loss - printed).abs() < 1e-12);
            prop_assert!(slope_is_right(|x| kl(form, x), x));
        }
    }
}

#[test]
fn a_nan_is_not_clipped_away() {
    assert!([1.0, -1.0].iter().all(|&a| policy(f64::NAN, a, &Loss::default()).slope.is_nan()));
}

#[test]
fn each_aggregation_weighs_a_ragged_batch_as_named() {
    let of = |aggregation| {
        weights(aggregation, &[1, 3], 10).iter().map(|w| w.recip().round()).collect::<Vec<_>>()
    };
    assert_eq!(of(Aggregation::TokenMean), [4.0; 4]);
    assert_eq!(of(Aggregation::SeqMeanTokenMean), [2.0, 6.0, 6.0, 6.0]);
    assert_eq!(of(Aggregation::SeqMeanTokenSum), [2.0; 4]);
    assert_eq!(of(Aggregation::SeqMeanTokenSumNorm), [20.0; 4]);
}

#[test]
fn the_kl_coefficient_moves_towards_its_target_by_a_bounded_step() {
    assert!((adapted_kl_coefficient(1.0, 5.0, 0.1, 1000) - 1.02).abs() < 1e-12);
    assert!((adapted_kl_coefficient(1.0, 0.09, 0.1, 1000) - 0.99).abs() < 1e-12);
}
