//! The losses of one token, each with its derivative, and the weights that average them.

use serde::{Deserialize, Serialize};

use crate::settings::Loss;

/// A loss, and its derivative in the model's output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term {
    pub loss: f64,
    pub slope: f64,
}

/// PPO's clipped loss with a higher upper clip (DAPO) and the dual clip (Ye et al., 2020):
/// `max(−Aρ, −A·clamp(ρ, 1 − low, 1 + high))`, at most `−dual·A` where `A < 0`. The derivative is in
/// the log-probability, and is 0 exactly where a clip acts.
pub(crate) fn policy(log_ratio: f64, advantage: f64, settings: &Loss) -> Term {
    let ratio = log_ratio.exp();
    let bounded = if advantage >= 0.0 {
        ratio.min(1.0 + settings.clip_high)
    } else {
        ratio.clamp(1.0 - settings.clip_low, settings.dual_clip)
    };
    // A NaN counts as unclipped, so that it reaches the gradient and the step is skipped.
    let clipped = (bounded - ratio).abs() > 0.0;
    Term { loss: -advantage * bounded, slope: if clipped { 0.0 } else { -advantage * ratio } }
}

/// `½·max((V − G)², (clamp(V, V_old ± clip) − G)²)`, with the derivative in `V`.
pub(crate) fn value(value: f64, old: f64, target: f64, clip: f64) -> Term {
    let (error, moved) = (value - target, value - old);
    let held = old + clip.copysign(moved) - target;
    if moved.abs() > clip && held.abs() > error.abs() {
        return Term { loss: 0.5 * held * held, slope: 0.0 };
    }
    Term { loss: 0.5 * error * error, slope: error }
}

/// Estimators of the KL divergence from the reference model (Schulman, 2020), under their verl
/// names too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KlForm {
    #[serde(alias = "kl")]
    K1,
    Abs,
    #[serde(alias = "mse")]
    K2,
    #[serde(alias = "low_var_kl")]
    K3,
}

/// For `d = logp − logp_ref`, with the derivative in `d`.
pub(crate) fn kl(form: KlForm, d: f64) -> Term {
    let (loss, slope) = match form {
        KlForm::K1 => (d, 1.0),
        KlForm::Abs => (d.abs(), if d == 0.0 { 0.0 } else { d.signum() }),
        KlForm::K2 => (0.5 * d * d, d),
        KlForm::K3 if (-d).exp_m1() + d > 10.0 => (10.0, 0.0),
        KlForm::K3 => ((-d).exp_m1() + d, -(-d).exp_m1()),
    };
    Term { loss, slope }
}

/// The next KL coefficient, moved towards holding the divergence at `target` (Ziegler et al., 2019).
pub(crate) fn adapted_kl_coefficient(
    coefficient: f64,
    kl: f64,
    target: f64,
    episodes: usize,
) -> f64 {
    coefficient
        * (1.0 + (kl / target - 1.0).clamp(-0.2, 0.2) * (episodes as f64 / 10_000.0).min(1.0))
}

/// How the tokens of a mini-batch are averaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Aggregation {
    #[serde(alias = "token-mean")]
    TokenMean,
    #[serde(alias = "seq-mean-token-mean")]
    SeqMeanTokenMean,
    #[serde(alias = "seq-mean-token-sum")]
    SeqMeanTokenSum,
    /// The last, divided by the most tokens that an episode may have (Dr. GRPO).
    #[serde(alias = "seq-mean-token-sum-norm")]
    SeqMeanTokenSumNorm,
}

/// A weight for each token of episodes with these `lengths`. They are fixed for the whole
/// mini-batch, so its split into micro-batches cannot change the gradient.
pub(crate) fn weights(aggregation: Aggregation, lengths: &[usize], longest: usize) -> Vec<f64> {
    let (episodes, tokens) = (lengths.len(), lengths.iter().sum::<usize>());
    let divisor = |length| match aggregation {
        Aggregation::TokenMean => tokens,
        Aggregation::SeqMeanTokenMean => episodes * length,
        Aggregation::SeqMeanTokenSum => episodes,
        Aggregation::SeqMeanTokenSumNorm => episodes * longest,
    };
    lengths.iter().flat_map(|&n| std::iter::repeat_n(1.0 / divisor(n) as f64, n)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
}
