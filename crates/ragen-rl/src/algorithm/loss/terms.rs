//! The other terms of the loss, and the weights that average them all.

use serde::{Deserialize, Serialize};

use super::Term;

/// `½·max((V − G)², (clamp(V, V_old ± clip) − G)²)`, with the derivative in `V`.
pub(crate) fn value(value: f64, old: f64, target: f64, clip: f64) -> Term {
    let (error, moved) = (value - target, value - old);
    let held = old + clip.copysign(moved) - target;
    if moved.abs() > clip && held.abs() > error.abs() {
        return Term::new(0.5 * held * held, 0.0);
    }
    Term::new(0.5 * error * error, error)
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
    Term::new(loss, slope)
}

/// The weight of a token that an earlier policy sampled, for `d = logp − logp_sampled`: the importance
/// ratio, cut off at 2 so that no one token swamps a step.
pub(crate) fn importance(d: f64) -> f64 {
    d.exp().min(2.0)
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
    /// Divides `seq_mean_token_sum` by `turns × reply_tokens` (Dr. GRPO).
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
